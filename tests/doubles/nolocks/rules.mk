TESTING += $(BUILD)/tests/doubles/libnolocks.so

$(BUILD)/tests/doubles/libnolocks.so: $(call objects,tests/doubles/nolocks)
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@
