ifneq ($(CUDA_INCLUDE),)
$(BUILD)/bench/resnet: $(call objects,bench/resnet) $(BUILD)/tests/doubles/libcuda.so.1 $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ -pthread -Wl,-rpath,'$$ORIGIN/../lib:$$ORIGIN/../tests/doubles'

TESTING += $(BUILD)/bench/resnet
endif
