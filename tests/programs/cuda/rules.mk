ifneq ($(CUDA_INCLUDE),)
RECORDED := $(BUILD)/tests/programs/cuda/forward_backward

# The doubles come first, so that without a preload it calls the driver itself. The second program
# has no CUPTI until ebbtide finds one.
$(RECORDED): $(BUILD)/tests/doubles/libcupti.so.13
$(RECORDED) $(RECORDED)-bare: $(BUILD)/obj/tests/programs/cuda/forward_backward.o \
                              $(BUILD)/tests/doubles/libcuda.so.1 $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $(filter-out $(LIBRARY),$^) $(LIBRARY) -o $@ -pthread -ldl \
	    -Wl,-rpath,'$$ORIGIN/../../../lib:$$ORIGIN/../../doubles'

GPUS := $(BUILD)/tests/programs/cuda/multi_gpu
REGISTERED := $(BUILD)/tests/programs/cuda/host_register
$(GPUS) $(REGISTERED): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/tests/doubles/libcuda.so.1 $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ -pthread -Wl,-rpath,'$$ORIGIN/../../../lib:$$ORIGIN/../../doubles'

EXTENSION := $(BUILD)/tests/programs/cuda/extension.so
$(EXTENSION): $(BUILD)/obj/tests/programs/cuda/extension.o $(BUILD)/tests/doubles/libcuda.so.1
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@ -Wl,-rpath,'$$ORIGIN/../../doubles'

TESTING += $(RECORDED) $(RECORDED)-bare $(GPUS) $(REGISTERED) $(EXTENSION)
endif
