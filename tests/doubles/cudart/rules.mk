ifneq ($(CUDA_INCLUDE),)
CUDART_DOUBLE := $(BUILD)/tests/doubles/cudart/libcudart.so.13
TESTING += $(CUDART_DOUBLE)

$(CUDART_DOUBLE): $(call objects,tests/doubles/cudart) tests/doubles/cudart/exports.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F),-z,defs,-Bsymbolic,--version-script,$(filter %.map,$^) \
	    $(filter %.o,$^) -o $@ -pthread -ldl
endif
