/* What the stubs of cuBLAS and cuDNN share; the real ones need the real driver. They are declared
 * without their headers, which not every toolkit has: a status is an int, and 0 is success. */
#ifndef CUDART_DOUBLE_LIBRARY_STUB_H
#define CUDART_DOUBLE_LIBRARY_STUB_H

#include "runtime.h"

enum { LIBRARY_OPERANDS = 8 };

typedef struct {
    cudaStream_t stream;
    void *workspace;
} library_handle;

typedef struct {
    const void *output, *workspace; /* may be NULL */
    const void *operands[LIBRARY_OPERANDS];
} library_arguments;

/* Launches a kernel that computes nothing, but tells the driver that it writes the first byte of
 * its output and its workspace. It declares no reads, since torch's kernels declare no writes. */
int library_launch(const char *name, uint64_t duration_ns, cudaStream_t stream,
                   library_arguments arguments);

int library_create(void **handle, size_t size_bytes);

#define SUCCEEDS(name)                                                                             \
    EXPORT int name(void) {                                                                        \
        return 0;                                                                                  \
    }

#define CREATES(name, size_bytes)                                                                  \
    EXPORT int name(void **handle) {                                                               \
        return library_create(handle, size_bytes);                                                 \
    }

#define DESTROYS(name)                                                                             \
    EXPORT int name(void *handle) {                                                                \
        free(handle);                                                                              \
        return 0;                                                                                  \
    }

#endif
