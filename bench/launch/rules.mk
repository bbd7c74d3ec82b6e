ifneq ($(CUDA_INCLUDE),)
$(BUILD)/bench/launch: $(call objects,bench/launch) $(LIBRARY)
	@mkdir -p $(@D)
	$(LINK) $< -o $@ -pthread -ldl

TESTING += $(BUILD)/bench/launch
endif
