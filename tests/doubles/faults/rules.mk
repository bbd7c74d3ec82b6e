TESTING += $(BUILD)/tests/doubles/libfaults.so

$(BUILD)/tests/doubles/libfaults.so: $(call objects,tests/doubles/faults)
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@ -ldl
