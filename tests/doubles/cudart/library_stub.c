/* The kernel and handle that the cuBLAS and cuDNN stubs share. */
#include "library_stub.h"

#include "../driver/double.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_KERNELS = 16 };

static const cuda_double *control;

static void body(const void *raw) {
    const library_arguments *arguments = raw;
    if (arguments->output)
        control->write((CUdeviceptr)arguments->output, NULL, 1);
    if (arguments->workspace)
        control->write((CUdeviceptr)arguments->workspace, NULL, 1);
}

static cudaError_t load(const char *name, uint64_t duration_ns, CUfunction *function) {
    static const cuda_double_param layout = {0, sizeof(library_arguments)};
    static struct {
        const char *name;
        CUfunction function;
    } known[MOST_KERNELS];
    static CUmodule module;
    size_t i = 0;
    while (i < MOST_KERNELS - 1 && known[i].name && strcmp(known[i].name, name) != 0)
        i++;
    if (!module) {
        TRY(DRIVER(cuModuleLoadData, &module, ""));
        __typeof__(cuda_double_control) *get =
            dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuda_double_control");
        control = get();
    }
    if (!known[i].name) {
        control->define(&(cuda_double_kernel){name, body, &layout, 1, duration_ns});
        TRY(DRIVER(cuModuleGetFunction, &known[i].function, module, name));
        known[i].name = name;
    }
    *function = known[i].function;
    return cudaSuccess;
}

int library_launch(const char *name, uint64_t duration_ns, cudaStream_t stream,
                   library_arguments arguments) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    CUfunction function = NULL;
    pthread_mutex_lock(&lock);
    cudaError_t code = load(name, duration_ns, &function);
    pthread_mutex_unlock(&lock);
    void *params[] = {&arguments};
    return (int)(code
                     ? code
                     : DRIVER(cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, stream, params, NULL));
}

int library_create(void **handle, size_t size_bytes) {
    *handle = calloc(1, size_bytes);
    return *handle == NULL;
}
