ifneq ($(CUDA_INCLUDE),)
# It links neither CUDA nor ebbtide, so that on its own it is a true baseline.
$(BUILD)/tests/programs/conformance/conformance: $(call objects,tests/programs/conformance)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ -pthread -ldl

TESTING += $(BUILD)/tests/programs/conformance/conformance
endif

$(BUILD)/obj/tests/programs/conformance/kernels.o: tests/programs/conformance/fold.ptx

# On the double, the kernels' loops are most of a test's time.
$(BUILD)/obj/tests/programs/conformance/kernels.o: override CFLAGS += -O3
