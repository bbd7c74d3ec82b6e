ifneq ($(CUDA_INCLUDE),)
NCCL_DOUBLE := $(BUILD)/tests/doubles/libnccl-double.so
TESTING += $(NCCL_DOUBLE)

$(NCCL_DOUBLE): $(call objects,tests/doubles/nccl) $(DOUBLE_BASE) \
                $(BUILD)/tests/doubles/libcuda.so.1
	$(LINK) -shared -Wl,-soname,$(@F),-z,defs,-rpath,'$$ORIGIN' $^ -o $@
endif
