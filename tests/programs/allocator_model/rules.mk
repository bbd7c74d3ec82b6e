$(BUILD)/tests/programs/allocator_model/allocator_model: $(call objects,tests/programs/allocator_model) $(SHARED) $(ANALYSIS)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ $(LIBS)

TESTING += $(BUILD)/tests/programs/allocator_model/allocator_model
