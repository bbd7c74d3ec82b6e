#include "lib/cuda/driver/driver.h"

#include "lib/cuda/driver/real_symbols.h"
#include "lib/cuda/driver/stack_clearing.h"
#include "lib/runtime/settings.h"

#include <dlfcn.h>
#include <stdatomic.h>

ebb_driver_calls ebb_cu;
_Thread_local ebb_caller ebb_the_caller;

static _Thread_local ebb_driver_failure last;
static _Atomic CUresult sticky_error;

/* No lock and no pthread_once: a constructor may get here while it holds the loader's lock. */
void *ebb_driver_library(void) {
    static void *_Atomic library;
    if (!library)
        library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return library;
}

int ebb_driver_version(void) {
    void *library = ebb_driver_library();
    __typeof__(cuDriverGetVersion) *get =
        library ? ebb_real_dlsym(library, "cuDriverGetVersion") : NULL;
    int version = 0;
    return get && get(&version) == CUDA_SUCCESS ? version : 0;
}

#define QUOTE(text) #text
#define LOAD(name)                                                                                 \
    if (!(ebb_cu.name = ebb_real_dlsym(library, QUOTE(name))))                                     \
        missing = QUOTE(name);

ebb_status ebb_driver_load(ebb_error *err) {
    void *library = ebb_driver_library();
    const char *missing = NULL;
    if (!library)
        return ebb_fail(err, EBB_IO, "the NVIDIA driver, libcuda.so.1, is not loaded");
    EBB_DRIVER_CALLS(LOAD)
    if (!missing)
        return EBB_OK;
    int version = ebb_driver_version();
    return ebb_fail(
        err, EBB_IO,
        "the NVIDIA driver is for CUDA %d.%d, and has no %s; install " EBB_DRIVER_NEEDED,
        version / 1000, version % 1000 / 10, missing);
}

const char *ebb_driver_error(CUresult result) {
    const char *name = NULL;
    return ebb_cu.cuGetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown error";
}

static bool is_sticky(CUresult result) {
    switch (result) {
    case CUDA_ERROR_DEINITIALIZED:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
        return true;
    default:
        return result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED;
    }
}

bool ebb_driver_check(const char *name, CUresult result) {
    if (result == CUDA_SUCCESS)
        return true;
    last = (ebb_driver_failure){name, result};
    if (!sticky_error && is_sticky(result))
        sticky_error = result;
    return false;
}

ebb_driver_failure ebb_driver_last(void) {
    return last;
}

CUresult ebb_driver_sticky_error(void) {
    return sticky_error;
}

ebb_status ebb_driver_fail(ebb_error *err, const char *what) {
    return ebb_fail(err, EBB_IO, "cannot %s: %s returned %s", what, last.name,
                    ebb_driver_error(last.result));
}

void ebb_driver_log(const char *what) {
    static _Thread_local const char *logged; /* a persistent failure recurs at every op */
    ebb_error err;
    ebb_driver_fail(&err, what);
    if (!sticky_error && what != logged)
        ebb_log("%s", err.message);
    logged = what;
}

void ebb_driver_abort(const char *what) {
    ebb_error err;
    if (sticky_error)
        return;
    ebb_driver_fail(&err, what);
    ebb_error_set(&err, "%s; stopping the program, because its results could be wrong",
                  err.message);
    ebb_exit_with_error(&err);
}

ebb_context_guard ebb_driver_enter(CUcontext context) {
    ebb_context_guard guard = {ebb_the_caller, false};
    CUcontext current = NULL;
    ebb_the_caller = EBB_CALLER_OURS;
    if (ebb_cu.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == context)
        return guard;
    guard.pushed = EBB_CU(cuCtxPushCurrent, context);
    if (!guard.pushed)
        ebb_driver_abort("use the GPU from this thread");
    return guard;
}

void ebb_driver_leave(ebb_context_guard guard) {
    CUcontext context;
    if (guard.pushed && !EBB_CU(cuCtxPopCurrent, &context))
        ebb_driver_abort("restore this thread's context");
    ebb_the_caller = guard.caller;
    ebb_stack_needs_clearing = true;
}

/* Before CUDA 13, the driver tells only of the current context. */
bool ebb_driver_device_of(CUcontext context, CUdevice *device) {
    if (context && !EBB_CU(cuCtxPushCurrent, context))
        return false;
    bool found = EBB_CU(cuCtxGetDevice, device);
    ebb_driver_leave((ebb_context_guard){ebb_the_caller, .pushed = context});
    return found;
}
