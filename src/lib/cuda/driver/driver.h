/* The real driver, as we call it ourselves. */
#ifndef EBB_LIB_CUDA_DRIVER_DRIVER_H
#define EBB_LIB_CUDA_DRIVER_DRIVER_H

#include "base/error.h"
#include "lib/cuda/driver/caller.h"

#include <cuda.h>
#include <stdbool.h>

/* cuda.h turns each name into that of its current version, here and wherever one is called. */
// clang-format off
#define EBB_DRIVER_CALLS(X)            \
    X(cuCtxGetCurrent)                 \
    X(cuCtxGetDevice_v2)               \
    X(cuCtxPopCurrent)                 \
    X(cuCtxPushCurrent)                \
    X(cuCtxSynchronize)                \
    X(cuDeviceCanAccessPeer)           \
    X(cuDeviceGetCount)                \
    X(cuDeviceGetName)                 \
    X(cuDevicePrimaryCtxGetState)      \
    X(cuDevicePrimaryCtxRelease)       \
    X(cuDevicePrimaryCtxRetain)        \
    X(cuEventCreate)                   \
    X(cuEventDestroy)                  \
    X(cuEventElapsedTime)              \
    X(cuEventQuery)                    \
    X(cuEventRecord)                   \
    X(cuEventSynchronize)              \
    X(cuFuncGetName)                   \
    X(cuFuncGetParamInfo)              \
    X(cuGetErrorName)                  \
    X(cuKernelGetName)                 \
    X(cuKernelGetParamInfo)            \
    X(cuMemAddressFree)                \
    X(cuMemAddressReserve)             \
    X(cuMemAlloc)                      \
    X(cuMemCreate)                     \
    X(cuMemFree)                       \
    X(cuMemFreeHost)                   \
    X(cuMemGetAllocationGranularity)   \
    X(cuMemGetInfo)                    \
    X(cuMemHostAlloc)                  \
    X(cuMemMap)                        \
    X(cuMemRelease)                    \
    X(cuMemSetAccess)                  \
    X(cuMemUnmap)                      \
    X(cuMemcpyAsync)                   \
    X(cuMemcpyPeer)                    \
    X(cuMemcpyPeerAsync)               \
    X(cuPointerGetAttributes)          \
    X(cuStreamCreate)                  \
    X(cuStreamDestroy)                 \
    X(cuStreamGetCtx)                  \
    X(cuStreamGetFlags)                \
    X(cuStreamIsCapturing)             \
    X(cuStreamSynchronize)             \
    X(cuStreamWaitEvent)               \
    X(cuThreadExchangeStreamCaptureMode)
// clang-format on

#define EBB_DRIVER_FIELD(name) __typeof__(name) *name; // NOLINT(bugprone-macro-parentheses)
typedef struct {
    EBB_DRIVER_CALLS(EBB_DRIVER_FIELD)
} ebb_driver_calls;

extern ebb_driver_calls ebb_cu;

/* The driver's handle if the process has loaded it, else NULL. */
void *ebb_driver_library(void);

/* Fills ebb_cu, or names what the driver lacks. */
ebb_status ebb_driver_load(ebb_error *err);

const char *ebb_driver_error(CUresult result);

/* Calls the driver. A failure is kept for this thread's ebb_driver_failure, and gives false. */
#define EBB_CU(name, ...) ebb_driver_check(#name, ebb_cu.name(__VA_ARGS__))
bool ebb_driver_check(const char *name, CUresult result);

typedef struct {
    const char *name;
    CUresult result;
} ebb_driver_failure;
ebb_driver_failure ebb_driver_last(void);

/* Sets the message to "cannot WHAT: CALL gave ERROR", or says that. */
ebb_status ebb_driver_fail(ebb_error *err, const char *what);
void ebb_driver_log(const char *what);

/* For when going on could give a wrong result: says it, and exits. But if the last failure means
 * that the context is dead, it returns: nothing will run any more, and the program will be told by
 * its own next call. */
void ebb_driver_abort(const char *what);

/* What killed the context, or CUDA_SUCCESS. */
CUresult ebb_driver_sticky_error(void);

/* What to tell a program that cannot be given memory: that, if it is the cause. */
static inline CUresult ebb_driver_alloc_error(void) {
    return ebb_driver_sticky_error() ? ebb_driver_sticky_error() : CUDA_ERROR_OUT_OF_MEMORY;
}

/* Between these the context is current, and calls are ours. They nest. */
typedef struct {
    ebb_caller caller;
    bool pushed;
} ebb_context_guard;
ebb_context_guard ebb_driver_enter(CUcontext context);
void ebb_driver_leave(ebb_context_guard visit);

#endif
