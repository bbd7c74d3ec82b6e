/* Pointer queries: attributes, address ranges and IPC handles. */
#include "address_space.h"

DBL_ENTRY(cuMemGetAddressRange_v2, 3020, DBL_CONTEXT,
          (CUdeviceptr * base, size_t *size, CUdeviceptr address), (base, size, address)) {
    const dbl_mapping *mapping = dbl_mapping_at(address);
    DBL_REQUIRE(mapping, NOT_FOUND);
    if (base)
        *base = mapping->address;
    if (size)
        *size = mapping->memory->size;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuMemHostGetDevicePointer_v2, 3020, DBL_CONTEXT,
          (CUdeviceptr * address, void *host, unsigned flags), (address, host, flags)) {
    const dbl_mapping *mapping = dbl_mapping_at((uintptr_t)host);
    DBL_REQUIRE(address && !flags && mapping && mapping->origin >= DBL_HOST, INVALID_VALUE);
    *address = (uintptr_t)host;
    return CUDA_SUCCESS;
}

static CUresult get_attribute(void *answer, CUpointer_attribute attribute,
                              const dbl_mapping *mapping, CUdeviceptr address) {
    DBL_REQUIRE(answer && mapping, INVALID_VALUE);
    int device = mapping->memory->device;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)answer = mapping->context ? mapping->context->handle : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)answer = device < 0 ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        DBL_REQUIRE(mapping->origin >= DBL_HOST, INVALID_VALUE);
        /* fall through */
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)answer = address;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)answer = EBB_MAX(device, 0);
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)answer = 0;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)answer = mapping->address;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)answer = mapping->memory->size;
        break;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuPointerGetAttribute, 4000, DBL_INIT,
          (void *answer, CUpointer_attribute attribute, CUdeviceptr address),
          (answer, attribute, address)) {
    return get_attribute(answer, attribute, dbl_mapping_at(address), address);
}

/* This form returns zeros where the other fails. */
DBL_ENTRY(cuPointerGetAttributes, 7000, DBL_INIT,
          (unsigned count, CUpointer_attribute *attributes, void **answers, CUdeviceptr address),
          (count, attributes, answers, address)) {
    DBL_REQUIRE(attributes && answers, INVALID_VALUE);
    for (unsigned i = 0; i < count; i++) {
        DBL_REQUIRE(answers[i], INVALID_VALUE);
        CUresult result =
            get_attribute(answers[i], attributes[i], dbl_mapping_at(address), address);
        DBL_REQUIRE(result != CUDA_ERROR_NOT_SUPPORTED, NOT_SUPPORTED);
        bool narrow = attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ||
                      attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ||
                      attributes[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED;
        if (result)
            memset(answers[i], 0, narrow ? sizeof(int) : sizeof address);
    }
    return CUDA_SUCCESS;
}

/* No other process can open it. */
DBL_ENTRY(cuIpcGetMemHandle, 4010, DBL_CONTEXT, (CUipcMemHandle * handle, CUdeviceptr address),
          (handle, address)) {
    const dbl_mapping *mapping = dbl_mapping_at(address);
    DBL_REQUIRE(handle && mapping && mapping->origin == DBL_ALLOCATED, INVALID_VALUE);
    *handle = (CUipcMemHandle){0};
    memcpy(handle->reserved, &mapping->serial, sizeof mapping->serial);
    return CUDA_SUCCESS;
}
