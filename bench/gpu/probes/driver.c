/* Loading the driver, and the helpers that the probes share. */
#include "probe.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

CUdevice device;
size_t granule_bytes;

void *open_library(const char *soname) {
    void *library = dlopen(soname, RTLD_NOW);
    if (!library)
        quit(EXIT_LACKING, "%s", dlerror());
    return library;
}

void *find_symbol(const char *soname, const char *name) {
    void *symbol = dlsym(open_library(soname), name);
    if (!symbol)
        quit(EXIT_LACKING, "%s has no %s", soname, name);
    return symbol;
}

int cuda_version(void) {
    static int version;
    if (!version)
        CU(cuDriverGetVersion, &version);
    return version < CUDA_VERSION ? version : CUDA_VERSION;
}

const char *toolkit_library(const char *name) {
    static _Thread_local char soname[64];
    for (int major = cuda_version() / 1000; major >= 12; major--) {
        snprintf(soname, sizeof soname, "lib%s.so.%d", name, major);
        if (dlopen(soname, RTLD_NOW))
            break;
    }
    return soname;
}

const char *code_name(CUresult result) {
    const char *name = NULL;
    return TRY(cuGetErrorName, result, &name) == CUDA_SUCCESS ? name : "an unknown code";
}

void require(CUresult result, const char *name) {
    if (result != CUDA_SUCCESS)
        quit(result == CUDA_ERROR_NOT_SUPPORTED ? EXIT_LACKING : 1, "%s gave %s (%d)", name,
             code_name(result), result);
}

double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

int attribute(CUdevice_attribute which) {
    int value = 0;
    CU(cuDeviceGetAttribute, &value, which, device);
    return value;
}

CUstream new_stream(void) {
    CUstream stream;
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    return stream;
}

CUevent new_event(void) {
    CUevent event;
    CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    return event;
}

CUresult create_pages(CUmemLocationType where, size_t size_bytes,
                      CUmemGenericAllocationHandle *handle) {
    CUmemAllocationProp prop = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location.type = where};
    if (where == CU_MEM_LOCATION_TYPE_DEVICE)
        prop.location.id = device;
    return TRY(cuMemCreate, handle, size_bytes, &prop, 0);
}

CUmemGenericAllocationHandle device_pages(size_t size_bytes) {
    CUmemGenericAllocationHandle handle;
    require(create_pages(CU_MEM_LOCATION_TYPE_DEVICE, size_bytes, &handle), "cuMemCreate");
    return handle;
}

CUdeviceptr reserve(size_t size_bytes) {
    CUdeviceptr address;
    CU(cuMemAddressReserve, &address, size_bytes, 0, 0, 0);
    return address;
}

CUresult grant(CUdeviceptr address, size_t size_bytes) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return TRY(cuMemSetAccess, address, size_bytes, &access, 1);
}

CUdeviceptr map_anywhere(CUmemGenericAllocationHandle handle, size_t size_bytes) {
    CUdeviceptr address = reserve(size_bytes);
    CU(cuMemMap, address, size_bytes, 0, handle, 0);
    require(grant(address, size_bytes), "cuMemSetAccess");
    return address;
}
