# `make help` lists the targets.

BUILD ?= build
PYTHON ?= python3
CFLAGS ?= -O2 -g
export BUILD CC CPPFLAGS PYTHON

WARNINGS := -Wall -Wextra -Wconversion -Wno-sign-conversion -Wshadow -Wstrict-prototypes
DIALECT := -std=c11 -D_GNU_SOURCE -Isrc -Iinclude
LIBS := -lsqlite3 -lz -lyajl -lcsv -lm -ldl -pthread
COMPILE = $(CC) $(DIALECT) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -MMD -MP -c $< -o $@
LINK = $(CC) $(CFLAGS) $(LDFLAGS)
VENV := .venv/bin
CORES := $(shell nproc)
# One more, since tests also wait for the disk and for each other's processes.
WORKERS ?= $(shell expr $(CORES) + 1)

# CUDA 13's headers are the toolkit's, or those that came with torch. Its libraries are only ever
# loaded at run time, and may be those of CUDA 12.
CUDA_HOME ?= /usr/local/cuda
CUDA_INCLUDE ?= $(shell PYTHON=$(PYTHON) BUILD=$(BUILD) scripts/cuda-headers $(CUDA_HOME))
CUDA_INCLUDE := $(CUDA_INCLUDE)
DIALECT += $(addprefix -isystem ,$(CUDA_INCLUDE))

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(addsuffix /*.c,$1)))
under = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(shell find $(addprefix src/,$1) -name '*.c')))

# The two programs share src/base and src/protocol, and nothing else.
SHARED := $(call under,base protocol)
TOOL := $(call under,tool)
ANALYSIS := $(filter-out $(call under,tool/cli),$(TOOL))
LIB := $(filter-out $(call under,lib/cuda),$(call under,lib))
CUDA_STUB := $(call under,lib/cuda/stub)
CUDA := $(if $(CUDA_INCLUDE),$(filter-out $(CUDA_STUB),$(call under,lib/cuda)),$(CUDA_STUB))
COMMAND := $(BUILD)/bin/ebbtide
LIBRARY := $(BUILD)/lib/libebbtide.so
PYTHON_DIR := $(BUILD)/lib/ebbtide/python
ADAPTER := $(patsubst src/python/%,$(PYTHON_DIR)/%,$(wildcard src/python/*/*.* src/python/*/METADATA)) \
           $(patsubst include/%,$(PYTHON_DIR)/ebbtide_torch/%,$(wildcard include/ebbtide/*.h)) \
           $(addprefix $(PYTHON_DIR)/ebbtide_torch/base/,split_marker.h view_operators.h)

.PHONY: all help venv hook demo test testing unit bench sanitize tsan threaded format lint tidy clean \
        cuda-headers test-oldest need-build need-python need-test need-lint
.DELETE_ON_ERROR:
.SECONDARY:

all: $(COMMAND) $(LIBRARY) $(ADAPTER) $(BUILD)/examples/mlp ## Build the command, the library and the C example

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 12

# One after another, since apt-get takes a lock.
need-python: need-build
need-test: need-python
need-lint: need-test
need-build need-python need-test need-lint:
	@flock scripts scripts/need $(@:need-%=%)

$(BUILD)/obj/%.o: %.c | need-build
	@mkdir -p $(@D)
	$(COMPILE)

$(call under,tool/report/figures): $(wildcard analysis/*.gp)
$(call under,tool/report/html): src/tool/report/html/page.css

$(COMMAND): $(SHARED) $(TOOL)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ $(LIBS) -Wl,-rpath,'$$ORIGIN/../lib/ebbtide'

# It is never unloaded: it owns the program's memory, a signal handler and threads.
$(LIBRARY): $(SHARED) $(LIB) $(CUDA)
	@mkdir -p $(@D)
	$(if $(CUDA_INCLUDE),,@echo "Leaving GPU support out: no CUDA 13 headers in $(CUDA_HOME) or .venv." \
	    "'make cuda-headers' fetches them, and the build then serves CUDA 12 as well.")
	$(LINK) -shared -Wl,-soname,libebbtide.so,-z,nodelete,-z,defs $^ -o $@ -pthread -ldl

$(PYTHON_DIR)/ebbtide_torch/ebbtide/%: include/ebbtide/%
	install -D -m 644 $< $@

$(PYTHON_DIR)/ebbtide_torch/base/%: src/base/%
	install -D -m 644 $< $@

$(PYTHON_DIR)/%: src/python/%
	install -D -m 644 $< $@

# A program in examples/, bench/ or tests/programs/ is one file, and a client of the library.
CLIENTS := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c bench/*.c tests/programs/*.c))
$(CLIENTS): $(BUILD)/%: $(BUILD)/obj/%.o $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $< -o $@ -L$(BUILD)/lib -lebbtide -pthread \
	    -Wl,-rpath,'$$ORIGIN/../lib:$$ORIGIN/../../lib'

# Each test_GROUP.c under tests/ is one group of the unit tests.
UNIT_FILES := $(sort $(shell find tests -name 'test_*.c'))
UNIT := $(UNIT_FILES:%.c=$(BUILD)/obj/%.o) $(call objects,tests/support/unit)
$(BUILD)/obj/tests/%.o: DIALECT += -Itests
tidy/tests/%.c: DIALECT += -Itests
$(UNIT): | need-test
$(BUILD)/tests/unit: $(UNIT) $(SHARED) $(ANALYSIS) \
                     $(call under,lib/recorder lib/runtime lib/recompute lib/autoplan lib/host) \
                     $(BUILD)/obj/src/lib/cuda/device/block_index.o
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ $$(pkg-config --libs check) $(LIBS)

# What is built only for the tests adds itself to TESTING.
include $(wildcard tests/*/rules.mk tests/*/*/rules.mk bench/*/rules.mk)

testing: $(CLIENTS) $(TESTING)

hook: all ## Let EBBTIDE_PLAN alone reach the torch of PYTHON=...
	@site=$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("purelib"))') && \
	    { (cd $(PYTHON_DIR) && pwd); cat packaging/ebbtide.pth; } >"$$site/ebbtide.pth"

include packaging/rules.mk

cuda-headers: ## Fetch the headers that GPU support is built with, if there is no CUDA 13
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --upgrade --target $(BUILD)/cuda \
	    -r packaging/cuda-headers.txt

venv: need-python ## Make .venv, with torch, torchvision and transformers
	@scripts/venv torch torchvision transformers
	@$(MAKE) --no-print-directory hook PYTHON=$(VENV)/python

demo: venv ## Record, compare, plan and run a small real model
	@$(VENV)/python -m bench.demo

UNIT_GROUPS := $(patsubst test_%.c,%,$(notdir $(UNIT_FILES)))

unit: $(UNIT_GROUPS:%=unit/%) ## Run the C tests alone; unit/runtime is one group

unit/%: $(BUILD)/tests/unit
	CK_RUN_CASE=$* $<

test: venv ## Run the tests; THOROUGH=1 adds the long ones
	@$(MAKE) --no-print-directory $(BUILD)/tests/unit testing
	@scripts/venv pytest accelerate build pytest-xdist
	@scripts/real-driver .venv/driver 13.2.0
	$(VENV)/python -m pytest -ra -n $(WORKERS) --dist worksteal

OLDEST := $(BUILD)/oldest

$(OLDEST)/complete: scripts/oldest-torch tests/doubles/absent-libraries | need-test
	@scripts/oldest-torch $(@D)
	@touch $@

test-oldest: $(OLDEST)/complete ## Run the main tests of PyTorch and CUDA under torch 2.8 and CUDA 12
	@scripts/real-driver $(OLDEST)/driver 12.9.1
	@$(MAKE) --no-print-directory testing hook PYTHON=$(OLDEST)/bin/python CUDA_INCLUDE='$(CUDA_INCLUDE)'
	$(OLDEST)/bin/python -m pytest -ra -m oldest -n $(CORES) --dist worksteal \
	    $$(grep -rl --include='test_*.py' mark.oldest tests)

bench: venv ## Measure against the speed and memory targets; ONLY=name picks a part
	@$(MAKE) --no-print-directory testing
	@$(VENV)/python -m bench $(ONLY)

sanitize: ## Run the C tests under AddressSanitizer and UBSan
	$(MAKE) unit BUILD=$(BUILD)/sanitize \
	    CFLAGS='-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all'

tsan: venv ## Run the tests of threads under ThreadSanitizer
	@scripts/venv pytest pytest-xdist
	@$(MAKE) --no-print-directory threaded BUILD=$(BUILD)/tsan CFLAGS='-O1 -g1 -fsanitize=thread'

threaded: all $(CLIENTS)
	TSAN_OPTIONS=halt_on_error=1 $(VENV)/python -m pytest -q -m threads -n $(CORES) \
	    $$(grep -rl --include='test_*.py' mark.threads tests)

C_FILES = $(shell find src include tests bench examples -name '*.[ch]' -o -name '*.cpp')

format: need-lint need-python ## Format the code
	@scripts/venv ruff
	clang-format -i $(C_FILES)
	$(VENV)/ruff format -q

lint: venv need-lint ## Run clang-format, clang-tidy, ruff and mypy
	@scripts/venv ruff mypy
	clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/ruff format --check -q
	$(VENV)/ruff check -q
	$(VENV)/mypy
	@$(MAKE) --no-print-directory tidy

tidy: $(patsubst %,tidy/%,$(filter-out %.h,$(C_FILES)))

# How far the analyzer follows a function's paths. Its own default, 225000, takes five times as long.
TIDY_NODES ?= 20000
TIDY_FLAGS = -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)

tidy/%.c:
	@clang-tidy --quiet $*.c -- $(DIALECT) $(WARNINGS) $(TIDY_FLAGS)

tidy/%.cpp:
	@clang-tidy --quiet $*.cpp -- -std=c++17 -DNDEBUG -Iinclude -Isrc -Wall -Wextra $(TIDY_FLAGS) \
	    -DAT_PER_OPERATOR_HEADERS $(addprefix -isystem ,$(CUDA_INCLUDE)) \
	    -isystem "$$($(VENV)/python -c 'import torch; print(torch.__path__[0])')/include"

clean: ## Remove what was built
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
