/* Probes what the interposer assumes: how symbols resolve, and how to find addresses in arguments.
 */
#include "probe.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

// clang-format off
static const char *const resolved[] = {
    "cuGetProcAddress", "cuInit", "cuLaunchKernel", "cuLaunchKernelEx", "cuLaunchCooperativeKernel",
    "cuGraphLaunch", "cuLaunchHostFunc", "cuMemcpy", "cuMemcpyAsync", "cuMemcpyHtoD",
    "cuMemcpyDtoH", "cuMemcpyDtoD", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync", "cuMemcpyDtoDAsync",
    "cuMemcpy2D", "cuMemcpy2DAsync", "cuMemcpy3D", "cuMemcpy3DAsync", "cuMemcpyPeerAsync",
    "cuMemcpyBatchAsync", "cuMemsetD8", "cuMemsetD8Async", "cuMemsetD32", "cuMemsetD32Async",
    "cuMemsetD2D8Async", "cuStreamWriteValue32", "cuStreamBatchMemOp", "cuMemAlloc", "cuMemFree",
    "cuMemAllocAsync", "cuMemFreeAsync", "cuMemCreate", "cuMemMap", "cuEventRecord",
    "cuStreamWaitEvent", "cuStreamSynchronize", "cuCtxSynchronize", "cuStreamCreate",
    "cuStreamDestroy", "cuStreamBeginCapture", "cuStreamEndCapture", "cuIpcGetMemHandle",
    "cuTensorMapEncodeTiled",
};
// clang-format on

void probe_resolve(void) {
    static const cuuint64_t flags[] = {CU_GET_PROC_ADDRESS_LEGACY_STREAM,
                                       CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM};
    size_t exported = 0, known = 0, asked = LENGTH(resolved) * LENGTH(flags);
    const char *unexported = "";
    for (size_t i = 0; i < asked; i++) {
        const char *name = resolved[i / LENGTH(flags)];
        void *pointer = NULL;
        CU(cuGetProcAddress, name, &pointer, cuda_version(), flags[i % LENGTH(flags)], NULL);
        Dl_info info;
        if (!pointer)
            continue;
        known++;
        if (dladdr(pointer, &info) && info.dli_saddr == pointer)
            exported++;
        else
            unexported = name;
    }
    judge(known && exported == known, "resolved pointers that equal exports", "all",
          "%zu of %zu%s%s", exported, known, *unexported ? "; not " : "", unexported);
}

typedef struct {
    bool right;
    char text[120];
} layout;

/* Raises the index until the call fails, as the interposer must. */
static layout read_layout(void *handle, bool as_kernel) {
    static const size_t expected[][2] = {{0, 4}, {8, 24}, {32, 8}};
    layout l = {.right = true};
    CUresult result;
    size_t count = 0;
    for (;; count++) {
        size_t offset = 0, size = 0;
        result = as_kernel ? TRY(cuKernelGetParamInfo, handle, count, &offset, &size)
                           : TRY(cuFuncGetParamInfo, handle, count, &offset, &size);
        if (result != CUDA_SUCCESS || count == LENGTH(expected))
            break;
        l.right &= offset == expected[count][0] && size == expected[count][1];
    }
    snprintf(l.text, sizeof l.text, "%zu%s, then %s", count, l.right ? "" : " (wrong)",
             code_name(result));
    l.right &= count == LENGTH(expected) && result == CUDA_ERROR_INVALID_VALUE;
    return l;
}

static void try_layout(const char *item, void *handle, bool as_kernel, bool promised) {
    layout before = read_layout(handle, as_kernel);
    uint64_t zeros[3] = {0};
    CU(cuLaunchKernel, handle, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){zeros, zeros, zeros}, NULL);
    CU(cuStreamSynchronize, NULL);
    layout after = read_layout(handle, as_kernel);
    char figure[2 * sizeof after.text + 32];
    if (strcmp(before.text, after.text) == 0)
        snprintf(figure, sizeof figure, "%s", after.text);
    else
        snprintf(figure, sizeof figure, "%s; once launched, %s", before.text, after.text);
    if (promised)
        judge(before.right && after.right, item, "3, then INVALID_VALUE", "%s", figure);
    else
        note(item, "%s", figure);
}

/* Each is from a load of its own, and so has never been launched. */
static CUfunction new_function(void) {
    CUmodule module;
    CUfunction function;
    CU(cuModuleLoadData, &module, PLAIN_PTX);
    CU(cuModuleGetFunction, &function, module, "shape");
    return function;
}

static CUkernel new_kernel(void) {
    CUlibrary library;
    CUkernel kernel;
    CU(cuLibraryLoadData, &library, PLAIN_PTX, NULL, NULL, 0, NULL, NULL, 0);
    CU(cuLibraryGetKernel, &kernel, library, "shape");
    return kernel;
}

void probe_layouts(void) {
    try_layout("cuFuncGetParamInfo of a CUfunction", new_function(), false, true);
    try_layout("cuKernelGetParamInfo of a CUkernel", new_kernel(), true, true);
    CUfunction function;
    CU(cuKernelGetFunction, &function, new_kernel());
    try_layout("cuFuncGetParamInfo of a CUkernel's function", function, false, true);
}

/* A handle of the wrong kind might crash the driver, so these two have a process each. */
void probe_kernel_as_function(void) {
    try_layout("cuFuncGetParamInfo of a CUkernel", new_kernel(), false, false);
}

void probe_function_as_kernel(void) {
    try_layout("cuKernelGetParamInfo of a CUfunction", new_function(), true, false);
}

/* The aligned word of a descriptor that equals its address, or -1. */
static int word_of(CUdeviceptr address, cuuint32_t rank, CUtensorMapSwizzle swizzle) {
    static const cuuint64_t sizes[] = {64, 64, 4}, strides[] = {128, 8192};
    static const cuuint32_t box[] = {64, 8, 1}, steps[] = {1, 1, 1};
    CUtensorMap map = {0};
    void *pointer;
    memcpy(&pointer, &address, sizeof pointer);
    CU(cuTensorMapEncodeTiled, &map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, rank, pointer, sizes,
       strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE,
       CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    for (size_t i = 0; i < LENGTH(map.opaque); i++)
        if (map.opaque[i] == address)
            return (int)i;
    return -1;
}

void probe_tma(void) {
    CUdeviceptr bases[2] = {map_anywhere(device_pages(granule_bytes), granule_bytes)};
    CU(cuMemAlloc, &bases[1], MIB);
    int found = 0, tried = 0, word = -1;
    for (size_t i = 0; i < LENGTH(bases); i++) {
        for (cuuint32_t rank = 2; rank <= 3; rank++) {
            for (size_t offset = 0; offset <= 512; offset += 512, tried++) {
                int here =
                    word_of(bases[i] + offset, rank,
                            offset ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE);
                found += here >= 0;
                word = here >= 0 ? here : word;
            }
        }
    }
    judge(found == tried, "descriptors with the address as a word", "all", "%d of %d, in word %d",
          found, tried, word);
}
