/* Our own calls to the CUDA driver, which is loaded at run time, and their error handling. */
#ifndef EBB_LIB_CUDA_DRIVER_DRIVER_H
#define EBB_LIB_CUDA_DRIVER_DRIVER_H

#include "base/error.h"
#include "lib/cuda/driver/own_call_flag.h"

#include <cuda.h>
#include <stdbool.h>

/* Older drivers cannot describe a kernel's parameters. */
#define EBB_DRIVER_NEEDED "an NVIDIA driver for CUDA 12.4 or later (550 or later)"

/* cuda.h would make this a function that came with 12.8. Newer drivers keep the first form. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end);

/* cuda.h maps each name to its current version, here and at each call. The oldest driver must have
 * them all. */
// clang-format off
#define EBB_DRIVER_CALLS(X)            \
    X(cuCtxGetCurrent)                 \
    X(cuCtxGetDevice)                  \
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

/* The CUDA version of the driver that the process has loaded, such as 12040, else 0. It does not
 * start the driver. */
int ebb_driver_version(void);

/* Fills ebb_cu, or names what the driver lacks. */
ebb_status ebb_driver_load(ebb_error *err);

const char *ebb_driver_error(CUresult result);

/* Calls the driver. On failure it returns false, and saves the error for ebb_driver_last. */
#define EBB_CU(name, ...) ebb_driver_check(#name, ebb_cu.name(__VA_ARGS__))
bool ebb_driver_check(const char *name, CUresult result);

typedef struct {
    const char *name;
    CUresult result;
} ebb_driver_failure;
ebb_driver_failure ebb_driver_last(void);

/* Sets `err` to "cannot WHAT: CALL returned ERROR"; or logs that message. */
ebb_status ebb_driver_fail(ebb_error *err, const char *what);
void ebb_driver_log(const char *what);

/* For when continuing could give a wrong result: logs the error and exits. It returns if the
 * context has a sticky error, since then nothing more will run and the program's next call will
 * fail. */
void ebb_driver_abort(const char *what);

/* The error that made the context unusable, or CUDA_SUCCESS. */
CUresult ebb_driver_sticky_error(void);

/* The error to return for a failed allocation. */
static inline CUresult ebb_driver_alloc_error(void) {
    return ebb_driver_sticky_error() ? ebb_driver_sticky_error() : CUDA_ERROR_OUT_OF_MEMORY;
}

/* Between these the context is current, and driver calls count as ours. They nest. */
typedef struct {
    ebb_caller caller;
    bool pushed;
} ebb_context_guard;
ebb_context_guard ebb_driver_enter(CUcontext context);
void ebb_driver_leave(ebb_context_guard guard);

/* The device of any context, or of the current one for NULL. A failure is saved as by EBB_CU. */
bool ebb_driver_device_of(CUcontext context, CUdevice *device);

#endif
