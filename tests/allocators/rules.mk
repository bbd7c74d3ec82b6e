$(BUILD)/tests/allocators/models: $(call objects,tests/allocators) $(ANALYSIS)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ $(LIBS)

TESTING += $(BUILD)/tests/allocators/models
