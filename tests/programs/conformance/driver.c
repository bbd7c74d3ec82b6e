#include "driver.h"

#include "options.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

driver cu;

void fatal(const char *format, ...) {
    char text[256];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    fprintf(stderr, "conformance: %s\n", text);
    exit(3);
}

void check(CUresult result, const char *name) {
    const char *error;
    if (result)
        fatal("%s failed with %d (%s)", name, result,
              cu.cuGetErrorName(result, &error) ? "no name" : error);
}

static void *find(void *library, const char *export, const char *suffix) {
    char name[64];
    void *found = NULL;
    if (opt.by_dlsym) {
        snprintf(name, sizeof name, "%s%s", export, opt.per_thread ? suffix : "");
        found = dlsym(library, name);
    } else {
        __typeof__(cuGetProcAddress_v2) *resolve = dlsym(library, "cuGetProcAddress_v2");
        snprintf(name, sizeof name, "%.*s", (int)strcspn(export, "_"), export);
        if (resolve)
            resolve(name, &found, 12040,
                    opt.per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0, NULL);
    }
    if (!found)
        fatal("the driver has no %s: CUDA 12.4 or later is needed", name);
    return found;
}

void open_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        fatal("%s", dlerror());
#define FIND(name, suffix) cu.name = find(library, #name, suffix);
    DRIVER_FUNCTIONS(FIND)
    __typeof__(cuda_double_control) *control = dlsym(library, "cuda_double_control");
    cu.the_double = control ? control() : NULL;

    CUdevice device;
    CU(cuInit, 0);
    CU(cuDeviceGet, &device, 0);
    CU(cuDevicePrimaryCtxRetain, &cu.context, device);
    CU(cuCtxSetCurrent, cu.context);
}
