/* The calls that nvcc generates, and launches. A kernel is known by its host function's address. */
#include "runtime.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

typedef struct {
    const void *host_function;
    const char *name;
    CUkernel kernel; /* loaded at its first launch */
} registration;

typedef struct {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
} configuration;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *registrations;
static _Thread_local configuration pushed;

static int by_host_function(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const registration *)left)->host_function;
    uintptr_t b = (uintptr_t)((const registration *)right)->host_function;
    return (a > b) - (a < b);
}

static cudaError_t load(const void *host_function, CUkernel *kernel) {
    static CUlibrary library;
    registration **found =
        tfind(&(registration){.host_function = host_function}, &registrations, by_host_function);
    if (!found)
        return runtime_result(cudaErrorInvalidDeviceFunction);
    if (!library)
        TRY(DRIVER(cuLibraryLoadData, &library, "", NULL, NULL, 0, NULL, NULL, 0));
    if (!(*found)->kernel)
        TRY(DRIVER(cuLibraryGetKernel, &(*found)->kernel, library, (*found)->name));
    *kernel = (*found)->kernel;
    return cudaSuccess;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

EXPORT void **__cudaRegisterFatBinary(void *binary) {
    return binary;
}

EXPORT void __cudaRegisterFatBinaryEnd(void) {}

EXPORT void __cudaUnregisterFatBinary(void) {}

EXPORT void __cudaRegisterVar(void) {}

EXPORT char __cudaInitModule(void) {
    return 1;
}

EXPORT void __cudaRegisterFunction(void **binary, const void *host_function, const char *symbol,
                                   const char *name) {
    (void)binary, (void)symbol;
    registration *made = malloc(sizeof *made);
    if (!made)
        abort();
    *made = (registration){.host_function = host_function, .name = name};
    pthread_mutex_lock(&lock);
    registration **kept = tsearch(made, &registrations, by_host_function);
    if (!kept || *kept != made)
        free(made);
    pthread_mutex_unlock(&lock);
}

EXPORT unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                            cudaStream_t stream) {
    pushed = (configuration){grid, block, shared_bytes, stream};
    return 0;
}

EXPORT cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
                                              cudaStream_t *stream) {
    *grid = pushed.grid;
    *block = pushed.block;
    *shared_bytes = pushed.shared_bytes;
    *stream = pushed.stream;
    return cudaSuccess;
}

EXPORT cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *host_function) {
    pthread_mutex_lock(&lock);
    cudaError_t code = load(host_function, kernel);
    pthread_mutex_unlock(&lock);
    return code;
}

EXPORT cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments,
                                      size_t shared_bytes, cudaStream_t stream) {
    return DRIVER(cuLaunchKernel, (CUfunction)kernel, grid.x, grid.y, grid.z, block.x, block.y,
                  block.z, (unsigned)shared_bytes, stream, arguments, NULL);
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                             size_t sharedMem, cudaStream_t stream) {
    cudaKernel_t kernel = NULL;
    TRY(__cudaGetKernel(&kernel, func));
    return __cudaLaunchKernel(kernel, gridDim, blockDim, args, sharedMem, stream);
}

cudaError_t cudaLaunchCooperativeKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
                                        size_t sharedMem, cudaStream_t stream) {
    cudaKernel_t kernel = NULL;
    TRY(__cudaGetKernel(&kernel, func));
    return DRIVER(cuLaunchCooperativeKernel, (CUfunction)kernel, gridDim.x, gridDim.y, gridDim.z,
                  blockDim.x, blockDim.y, blockDim.z, (unsigned)sharedMem, stream, args);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *func, void **args) {
    cudaKernel_t kernel = NULL;
    TRY(__cudaGetKernel(&kernel, func));
    dim3 grid = config->gridDim, block = config->blockDim;
    CUlaunchConfig launch = {grid.x,
                             grid.y,
                             grid.z,
                             block.x,
                             block.y,
                             block.z,
                             (unsigned)config->dynamicSmemBytes,
                             config->stream,
                             (CUlaunchAttribute *)config->attrs,
                             config->numAttrs};
    return DRIVER(cuLaunchKernelEx, &launch, (CUfunction)kernel, args, NULL);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void *userData) {
    return DRIVER(cuLaunchHostFunc, stream, fn, userData);
}

/* Every kernel reports small resource needs and this device's architecture. */
cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func) {
    (void)func;
    *attr = (struct cudaFuncAttributes){
        .maxThreadsPerBlock = 1024, .numRegs = 32, .ptxVersion = 90, .binaryVersion = 90};
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *func, enum cudaFuncAttribute attr, int value) {
    (void)func, (void)attr, (void)value;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *numBlocks, const void *func,
                                                          int blockSize, size_t dynamicSMemSize) {
    (void)func, (void)blockSize, (void)dynamicSMemSize;
    *numBlocks = 2;
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *numBlocks, const void *func,
                                                                   int blockSize,
                                                                   size_t dynamicSMemSize,
                                                                   unsigned flags) {
    (void)flags;
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(numBlocks, func, blockSize,
                                                         dynamicSMemSize);
}
