ifneq ($(CUDA_INCLUDE),)
DOUBLES := $(BUILD)/tests/doubles
DOUBLE_BASE := $(addprefix $(BUILD)/obj/src/base/,error.o free_ranges.o alloc.o text.o btree.o)

# With -Bsymbolic, cuGetProcAddress gives our own exports even under a preloaded namesake.
$(DOUBLES)/libcuda.so.1: $(call objects,tests/doubles/driver) $(DOUBLE_BASE)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,libcuda.so.1,-Bsymbolic,-z,nodelete,-z,defs $^ -o $@ -pthread

# Its symbols carry its name as their version, which is how PyTorch asks for them.
$(DOUBLES)/libcupti.so.13: $(call objects,tests/doubles/driver/cupti) $(DOUBLE_BASE) \
                           $(DOUBLES)/libcuda.so.1
	$(LINK) -shared -Wl,-soname,libcupti.so.13,--default-symver,-Bsymbolic,-z,nodelete,-z,defs \
	    -Wl,-rpath,'$$ORIGIN' $^ -o $@ -pthread

$(DOUBLES)/cases: $(call objects,tests/doubles/driver/cases) $(DOUBLES)/libcuda.so.1 \
                  $(DOUBLES)/libcupti.so.13
	$(LINK) $^ -o $@ -pthread -ldl

TESTING += $(DOUBLES)/libcuda.so.1 $(DOUBLES)/libcupti.so.13 $(DOUBLES)/cases
endif
