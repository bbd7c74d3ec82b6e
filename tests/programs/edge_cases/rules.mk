ifneq ($(CUDA_INCLUDE),)
$(BUILD)/tests/programs/edge_cases/edge_cases: $(call objects,tests/programs/edge_cases) $(BUILD)/tests/doubles/libcuda.so.1 $(LIBRARY) \
                                $(BUILD)/tests/doubles/libnccl-double.so
	@mkdir -p $(@D)
	$(LINK) -Wl,--no-as-needed -rdynamic $^ -o $@ -pthread -ldl -Wl,-rpath,'$$ORIGIN/../../../lib:$$ORIGIN/../../doubles'

TESTING += $(BUILD)/tests/programs/edge_cases/edge_cases
endif
