/* Loads the CUDA driver, real or double, at run time for the conformance program. */
#ifndef CONFORMANCE_DRIVER_H
#define CONFORMANCE_DRIVER_H

#include "doubles/driver/double.h"

/* Each with the suffix of its per-thread form. */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuGetErrorName, "")                                                                          \
    X(cuInit, "")                                                                                  \
    X(cuDeviceGet, "")                                                                             \
    X(cuDevicePrimaryCtxRetain, "")                                                                \
    X(cuCtxSetCurrent, "")                                                                         \
    X(cuCtxSynchronize, "")                                                                        \
    X(cuModuleLoadData, "")                                                                        \
    X(cuModuleGetFunction, "")                                                                     \
    X(cuLibraryLoadData, "")                                                                       \
    X(cuLibraryGetKernel, "")                                                                      \
    X(cuLaunchKernel, "_ptsz")                                                                     \
    X(cuLaunchKernelEx, "_ptsz")                                                                   \
    X(cuMemAlloc_v2, "")                                                                           \
    X(cuMemFree_v2, "")                                                                            \
    X(cuMemAllocAsync, "_ptsz")                                                                    \
    X(cuMemFreeAsync, "_ptsz")                                                                     \
    X(cuMemHostAlloc, "")                                                                          \
    X(cuMemFreeHost, "")                                                                           \
    X(cuMemcpyHtoDAsync_v2, "_ptsz")                                                               \
    X(cuMemcpyDtoHAsync_v2, "_ptsz")                                                               \
    X(cuMemcpyAsync, "_ptsz")                                                                      \
    X(cuMemsetD32Async, "_ptsz")                                                                   \
    X(cuStreamCreate, "")                                                                          \
    X(cuStreamDestroy_v2, "")                                                                      \
    X(cuStreamSynchronize, "_ptsz")                                                                \
    X(cuStreamWaitEvent, "_ptsz")                                                                  \
    X(cuEventCreate, "")                                                                           \
    X(cuEventDestroy_v2, "")                                                                       \
    X(cuEventRecord, "_ptsz")                                                                      \
    X(cuStreamBeginCapture_v2, "_ptsz")                                                            \
    X(cuStreamEndCapture, "_ptsz")                                                                 \
    X(cuThreadExchangeStreamCaptureMode, "")                                                       \
    X(cuGraphInstantiateWithFlags, "")                                                             \
    X(cuGraphLaunch, "_ptsz")                                                                      \
    X(cuGraphDestroy, "")                                                                          \
    X(cuGraphExecDestroy, "")

typedef struct {
#define MEMBER(name, suffix) __typeof__(name) *(name);
    DRIVER_FUNCTIONS(MEMBER)
#undef MEMBER
    CUcontext context;
    const cuda_double *the_double; /* NULL on a real driver */
} driver;

extern driver cu;

/* Leaves the first device's primary context current. */
void open_driver(void);

/* These end the program with one line and status 3. */
_Noreturn void fatal(const char *format, ...) __attribute__((format(printf, 1, 2)));
void check(CUresult result, const char *name);
#define CU(name, ...) check(cu.name(__VA_ARGS__), #name)

#endif
