/* A double of libcudart, since the real one will not start on the driver double. It has what
 * torch needs to train, and like the real one it reaches the driver through cuGetProcAddress.
 * torch's kernels are launched by name and compute nothing; copies move real bytes. */
#ifndef CUDART_DOUBLE_RUNTIME_H
#define CUDART_DOUBLE_RUNTIME_H

#pragma GCC visibility push(default)
#include <cuda_runtime_api.h>
#pragma GCC visibility pop

#include <cuda.h>

#define EXPORT __attribute__((visibility("default")))

/* Fills *slot with the driver's function, once. Initialises the driver and, if asked, makes the
 * primary context of the thread's device current. */
CUresult runtime_enter(const char *name, void *_Atomic *slot, int needs_context);

cudaError_t runtime_primary(int device, CUcontext *context);

/* Keeps an error for cudaGetLastError. The two APIs give their codes the same numbers. */
cudaError_t runtime_result(int code);

#define RUNTIME_CALL(text, type, needs_context, ...)                                               \
    __extension__({                                                                                \
        static void *_Atomic entry;                                                                \
        CUresult entered = runtime_enter(text, &entry, needs_context);                             \
        runtime_result((int)(entered ? entered : ((type *)entry)(__VA_ARGS__)));                   \
    })

/* `name` is asked for as it is written, and typed as cuda.h renames it. */
#define DRIVER(name, ...) RUNTIME_CALL(#name, __typeof__(name), 1, __VA_ARGS__)
#define DRIVER_WITHOUT_CONTEXT(name, ...) RUNTIME_CALL(#name, __typeof__(name), 0, __VA_ARGS__)

#define TRY(call)                                                                                  \
    do {                                                                                           \
        cudaError_t failure = (call);                                                              \
        if (failure)                                                                               \
            return failure;                                                                        \
    } while (0)

#endif
