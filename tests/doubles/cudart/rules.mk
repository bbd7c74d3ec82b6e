ifneq ($(CUDA_INCLUDE),)
CUDART := $(BUILD)/tests/doubles/cudart
CUDART_OBJECTS := $(call objects,tests/doubles/cudart)
TESTING += $(CUDART)/libcudart.so.13
$(CUDART)/libcudart.so.13: $(CUDART_OBJECTS)

# CUDA 12's structs differ, so its double is compiled with the headers of PYTHON's cu12 wheels.
CU12_RUNTIME := $(shell $(PYTHON) -c 'from importlib.util import find_spec; \
    print(*find_spec("nvidia.cuda_runtime").submodule_search_locations)' 2>/dev/null)
TESTING += $(if $(CU12_RUNTIME),$(CUDART)/libcudart.so.12)
$(CUDART)/libcudart.so.12: $(CUDART_OBJECTS:%.o=%.cu12.o)

$(BUILD)/obj/%.cu12.o: DIALECT := -isystem $(CU12_RUNTIME)/include $(DIALECT)
$(BUILD)/obj/%.cu12.o: %.c | need-build
	@mkdir -p $(@D)
	$(COMPILE)

# torch asks for the library's name as the version. The stubs of cuBLAS and cuDNN have none, and so
# match any.
$(CUDART)/libcudart.so.12 $(CUDART)/libcudart.so.13:
	@mkdir -p $(@D)
	echo '$(@F) { cuda*; __cuda*; };' >$@.map
	$(LINK) -shared -Wl,-soname,$(@F),-z,defs,-Bsymbolic,--version-script,$@.map $^ -o $@ -pthread -ldl
endif
