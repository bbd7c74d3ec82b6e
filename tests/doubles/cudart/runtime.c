/* Loading the driver, the current device, and errors. */
#include "runtime.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

enum { MOST_DEVICES = 16 };

static __typeof__(cuGetProcAddress) *get_address;
static int version = CUDA_VERSION; /* or the driver's, which may be an earlier one of CUDA 12 */
static CUresult started = (CUresult)cudaErrorInsufficientDriver;
static _Atomic(CUcontext) primaries[MOST_DEVICES];
static _Thread_local int own_device;
static _Thread_local cudaError_t last_error;

static void start(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    get_address = driver ? dlsym(driver, "cuGetProcAddress_v2") : NULL;
#if CUDA_VERSION < 13000
    __typeof__(cuDriverGetVersion) *get_version =
        driver ? dlsym(driver, "cuDriverGetVersion") : NULL;
    if (get_version && !get_version(&version) && version > CUDA_VERSION)
        version = CUDA_VERSION;
#endif
    void *init = NULL;
    if (get_address && get_address("cuInit", &init, version, 0, NULL) == CUDA_SUCCESS && init)
        started = ((__typeof__(cuInit) *)init)(0);
}

static CUresult start_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return started;
}

CUresult runtime_enter(const char *name, void *_Atomic *slot, int needs_context) {
    if (start_once())
        return started;
    if (!*slot) {
        void *function = NULL;
        if (get_address(name, &function, version, 0, NULL) || !function)
            return CUDA_ERROR_NOT_SUPPORTED;
        *slot = function;
    }
    if (!needs_context)
        return CUDA_SUCCESS;
    CUcontext current = NULL;
    cudaError_t code = DRIVER_WITHOUT_CONTEXT(cuCtxGetCurrent, &current);
    return (CUresult)(code || current ? code : cudaSetDevice(own_device));
}

cudaError_t runtime_result(int code) {
    if (code && code != cudaErrorNotReady)
        last_error = (cudaError_t)code;
    return (cudaError_t)code;
}

cudaError_t runtime_primary(int device, CUcontext *context) {
    if (device < 0 || device >= MOST_DEVICES)
        return runtime_result(cudaErrorInvalidDevice);
    *context = primaries[device];
    if (!*context)
        TRY(DRIVER_WITHOUT_CONTEXT(cuDevicePrimaryCtxRetain, context, device));
    primaries[device] = *context;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    CUcontext context;
    TRY(runtime_primary(device, &context));
    own_device = device;
    return DRIVER_WITHOUT_CONTEXT(cuCtxSetCurrent, context);
}

cudaError_t cudaGetDevice(int *device) {
    *device = own_device;
    return runtime_result((int)start_once());
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr,
                                             unsigned cudaVersion, unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *driverStatus) {
    TRY(runtime_result((int)start_once()));
    return runtime_result((int)get_address(symbol, funcPtr, (int)cudaVersion, flags,
                                           (CUdriverProcAddressQueryResult *)driverStatus));
}

#if CUDA_VERSION < 13000
cudaError_t cudaGetDriverEntryPoint(const char *symbol, void **funcPtr, unsigned long long flags,
                                    enum cudaDriverEntryPointQueryResult *driverStatus) {
    TRY(runtime_result((int)start_once()));
    return cudaGetDriverEntryPointByVersion(symbol, funcPtr, (unsigned)version, flags,
                                            driverStatus);
}
#endif

cudaError_t cudaPeekAtLastError(void) {
    return last_error;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorName(cudaError_t error) {
    const char *name = NULL;
    cudaError_t kept = last_error;
    DRIVER_WITHOUT_CONTEXT(cuGetErrorName, (CUresult)error, &name);
    last_error = kept;
    return name ? name : "unrecognized error code";
}

const char *cudaGetErrorString(cudaError_t error) {
    return cudaGetErrorName(error);
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    *driverVersion = 0;
    return start_once() ? cudaSuccess : DRIVER_WITHOUT_CONTEXT(cuDriverGetVersion, driverVersion);
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion) {
    *runtimeVersion = CUDART_VERSION;
    return cudaSuccess;
}
