ifneq ($(CUDA_INCLUDE),)
# It links neither CUDA nor ebbtide, so that on its own it is a true baseline.
$(BUILD)/tests/conformance/conformance: $(call objects,tests/conformance)
	@mkdir -p $(@D)
	$(LINK) $^ -o $@ -pthread -ldl

TESTING += $(BUILD)/tests/conformance/conformance
endif

$(BUILD)/obj/tests/conformance/kernels.o: tests/conformance/fold.ptx

# On the double, the kernels' loops are most of a test's time.
$(BUILD)/obj/tests/conformance/kernels.o: override CFLAGS += -O3
