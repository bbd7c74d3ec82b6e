$(BUILD)/bench/read: $(call objects,bench/read) $(SHARED) $(ANALYSIS)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ $(LIBS)

TESTING += $(BUILD)/bench/read
