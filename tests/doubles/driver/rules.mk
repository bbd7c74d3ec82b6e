ifneq ($(CUDA_INCLUDE),)
DOUBLES := $(BUILD)/tests/doubles
DOUBLE_BASE := $(addprefix $(BUILD)/obj/src/base/,error.o free_ranges.o alloc.o text.o btree.o)

# The same doubles without what CUDA 12 lacks: the oldest driver and CUPTI, and the CUPTI of torch.
DRIVER_DOUBLES := $(DOUBLES)/libcuda.so.1 $(DOUBLES)/12.4/libcuda.so.1
CUPTI_DOUBLES := $(DOUBLES)/libcupti.so.13 $(DOUBLES)/12.4/libcupti.so.12 $(DOUBLES)/12.8/libcupti.so.12
$(DOUBLES)/12.4/libcuda.so.1: tests/doubles/driver/cuda-12.4.map
$(filter %.12,$(CUPTI_DOUBLES)): $(DOUBLES)/%/libcupti.so.12: tests/doubles/driver/cupti/cuda-%.map

# With -Bsymbolic, cuGetProcAddress gives our own exports even under a preloaded namesake.
LINK_DOUBLE = $(LINK) -shared -Wl,-soname,$(@F),-Bsymbolic,-z,nodelete,-z,defs \
              $(patsubst %,-Xlinker --version-script=%,$(filter %.map,$^)) $(filter-out %.map,$^) -o $@ -pthread

$(DRIVER_DOUBLES): $(call objects,tests/doubles/driver) $(DOUBLE_BASE)
	@mkdir -p $(@D)
	$(LINK_DOUBLE)

# Its symbols carry its name as their version, which is how PyTorch asks for them.
$(CUPTI_DOUBLES): $(call objects,tests/doubles/driver/cupti) $(DOUBLE_BASE) $(DOUBLES)/libcuda.so.1
	@mkdir -p $(@D)
	$(LINK_DOUBLE) -Wl,-rpath,'$$ORIGIN'$(if $(filter %.map,$^),, -Xlinker --default-symver)

$(DOUBLES)/cases: $(call objects,tests/doubles/driver/cases) $(DOUBLES)/libcuda.so.1 \
                  $(DOUBLES)/libcupti.so.13
	$(LINK) $^ -o $@ -pthread -ldl

TESTING += $(DRIVER_DOUBLES) $(CUPTI_DOUBLES) $(DOUBLES)/cases
endif
