# The targets are built by clang in a directory of their own. Each run starts from the seeds alone,
# and an input that fails is left beside its target.
FUZZ_TARGETS := snapshot chrome execution csv
FUZZ_LIMIT ?= -runs=8000
FUZZ_SEED ?= 1

.PHONY: fuzz fuzzing need-fuzz

need-fuzz: need-build
	@flock scripts scripts/need fuzz

fuzz: need-fuzz ## Fuzz the readers briefly; FUZZ_LIMIT=-max_total_time=600 goes on for longer
	@$(MAKE) --no-print-directory fuzzing BUILD=$(BUILD)/fuzz CC=clang \
	    CFLAGS='-O1 -gline-tables-only -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all'

$(FUZZ_TARGETS:%=$(BUILD)/fuzzers/%): $(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o \
        $(BUILD)/obj/tests/fuzz/fuzz.o $(SHARED) \
        $(call under,tool/trace tool/steps tool/plan tool/allocators tool/store tool/import)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $^ -o $@ $(LIBS)

$(filter-out %/snapshot,$(FUZZ_TARGETS:%=$(BUILD)/fuzzers/%)): $(BUILD)/obj/tests/fuzz/numbers.o

fuzzing: $(FUZZ_TARGETS:%=fuzzing/%)

fuzzing/seeds:
	@rm -rf $(BUILD)/corpus
	@PYTHONPATH=tests/support $(PYTHON) tests/fuzz/seeds.py $(BUILD)/corpus

$(FUZZ_TARGETS:%=fuzzing/%): fuzzing/%: $(BUILD)/fuzzers/% fuzzing/seeds
	@$< $(FUZZ_LIMIT) -seed=$(FUZZ_SEED) -timeout=20 -reload=0 -dict=$(BUILD)/corpus/words \
	    -artifact_prefix=$<- $(BUILD)/corpus/$* >$<.log 2>&1 || { tail -n 60 $<.log; exit 1; }
	@echo "fuzz $*: $$(tail -n 1 $<.log)"
