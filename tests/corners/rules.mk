ifneq ($(CUDA_INCLUDE),)
$(BUILD)/tests/corners/corners: $(call objects,tests/corners) $(BUILD)/tests/doubles/libcuda.so.1 $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) -rdynamic $^ -o $@ -pthread -ldl -Wl,-rpath,'$$ORIGIN/../../lib:$$ORIGIN/../doubles'

TESTING += $(BUILD)/tests/corners/corners
endif
