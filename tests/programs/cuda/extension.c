/* Stands in for a PyTorch CUDA extension, on the driver double. Its kernels copy bytes, and get
 * their addresses in the ways that real ones do. Python loads it with ctypes. */
#include "doubles/driver/double.h"

#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))

typedef struct {
    CUdeviceptr to, from;
    uint64_t size_bytes;
} copy_arguments;

static copy_arguments kept; /* as in a __device__ variable */

static void copy(copy_arguments given) {
    void *bytes = malloc(given.size_bytes);
    cuda_double_control()->read(given.from, bytes, given.size_bytes);
    cuda_double_control()->write(given.to, bytes, given.size_bytes);
    free(bytes);
}

static void copy_by_pointer(const void *arguments) {
    copy(*(const copy_arguments *)arguments);
}

static void copy_by_table(const void *arguments) {
    copy_arguments given = *(const copy_arguments *)arguments;
    cuda_double_control()->read(given.from, &given.from, sizeof given.from);
    copy(given);
}

/* The argument scan cannot recognize the address. */
static void copy_by_complement(const void *arguments) {
    copy_arguments given = *(const copy_arguments *)arguments;
    given.from = ~given.from;
    copy(given);
}

static void copy_kept(const void *arguments) {
    (void)arguments;
    copy(kept);
}

enum { BY_POINTER, BY_TABLE, BY_COMPLEMENT, NOT_AT_ALL };

/* The arguments are one struct. */
EXPORT int launch(const char *name, int how, CUdeviceptr to, CUdeviceptr from, size_t size_bytes,
                  CUstream stream) {
    static const cuda_double_param layout = {0, sizeof(copy_arguments)};
    static CUmodule module;
    void (*const bodies[])(const void *) = {copy_by_pointer, copy_by_table, copy_by_complement,
                                            NULL};
    copy_arguments arguments = {to, how == BY_COMPLEMENT ? ~from : from, size_bytes};
    CUfunction function;
    cuda_double_control()->define(&(cuda_double_kernel){name, bodies[how], &layout, 1, 0});
    return (!module && cuModuleLoadData(&module, "any image")) ||
           cuModuleGetFunction(&function, module, name) ||
           cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&arguments}, NULL);
}

/* Copies from host memory that only the GPU can read. */
EXPORT int copy_from_host_handle(CUdeviceptr to, size_t size_bytes) {
    enum { PAGE_BYTES = 2 << 20 };
    CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                .location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0}};
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr from;
    return cuMemCreate(&handle, PAGE_BYTES, &kind, 0) ||
           cuMemAddressReserve(&from, PAGE_BYTES, 0, 0, 0) ||
           cuMemMap(from, PAGE_BYTES, 0, handle, 0) ||
           cuMemSetAccess(from, PAGE_BYTES, &access, 1) || cuMemsetD8(from, 7, size_bytes) ||
           cuMemcpyDtoD(to, from, size_bytes) || cuMemcpy(to, from, size_bytes);
}

/* From now on the kernel of this name, which torch launches, makes this copy. */
EXPORT void give_body(const char *name, CUdeviceptr to, CUdeviceptr from, size_t size_bytes) {
    kept = (copy_arguments){to, from, size_bytes};
    cuda_double_control()->define(&(cuda_double_kernel){name, copy_kept, NULL, 0, 0});
}
