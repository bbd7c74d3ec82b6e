TESTING += $(BUILD)/tests/doubles/librecipes.so

$(BUILD)/tests/doubles/librecipes.so: $(call objects,tests/doubles/recipes)
	@mkdir -p $(@D)
	$(LINK) -shared $^ -o $@ -pthread
