$(BUILD)/bench/read: $(call objects,bench/read) $(ANALYSIS)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ $(LIBS)

TESTING += $(BUILD)/bench/read
