/* cuInit, teardown at exit, and device queries. The devices report themselves as H100s. */
#include "scheduler.h"

#include <stdio.h>

/* As with a real driver, exit handlers registered before the first cuInit run after teardown. */
static void tear_down(void) {
    dbl_lock();
    if (dbl_the_phase == DBL_READY) {
        dbl_run_all();
        dbl_write_report();
        dbl_the_phase = DBL_TORN_DOWN;
    }
    dbl_unlock();
}

DBL_ENTRY(cuInit, 2000, DBL_ANY_TIME, (unsigned flags), (flags)) {
    DBL_REQUIRE(!flags, INVALID_VALUE);
    DBL_REQUIRE(dbl_config.devices, NO_DEVICE);
    DBL_REQUIRE(dbl_the_phase != DBL_FORKED, NOT_INITIALIZED);
    DBL_REQUIRE(dbl_the_phase != DBL_TORN_DOWN, DEINITIALIZED);
    if (dbl_the_phase == DBL_UNINITIALISED)
        DBL_REQUIRE(!atexit(tear_down), OUT_OF_MEMORY);
    dbl_the_phase = DBL_READY;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuDriverGetVersion, 2020, DBL_ANY_TIME, (int *version), (version)) {
    DBL_REQUIRE(version, INVALID_VALUE);
    *version = (int)dbl_config.version;
    return CUDA_SUCCESS;
}

CUresult dbl_check_device(CUdevice device) {
    return device >= 0 && device < (int)dbl_config.devices ? CUDA_SUCCESS
                                                           : CUDA_ERROR_INVALID_DEVICE;
}

DBL_ENTRY(cuDeviceGet, 2000, DBL_INIT, (CUdevice * device, int ordinal), (device, ordinal)) {
    DBL_REQUIRE(device, INVALID_VALUE);
    DBL_TRY(dbl_check_device(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuDeviceGetCount, 2000, DBL_INIT, (int *count), (count)) {
    DBL_REQUIRE(count, INVALID_VALUE);
    *count = (int)dbl_config.devices;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuDeviceGetName, 2000, DBL_INIT, (char *name, int size, CUdevice device),
          (name, size, device)) {
    DBL_REQUIRE(name && size > 0, INVALID_VALUE);
    DBL_TRY(dbl_check_device(device));
    snprintf(name, size, "Test double (no GPU)");
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuDeviceGetUuid_v2, 11040, DBL_INIT, (CUuuid * uuid, CUdevice device), (uuid, device)) {
    DBL_REQUIRE(uuid, INVALID_VALUE);
    DBL_TRY(dbl_check_device(device));
    *uuid = (CUuuid){"test double"};
    uuid->bytes[15] = (char)device;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuDeviceTotalMem_v2, 3020, DBL_INIT, (size_t * bytes, CUdevice device), (bytes, device)) {
    DBL_REQUIRE(bytes, INVALID_VALUE);
    DBL_TRY(dbl_check_device(device));
    *bytes = dbl_config.device_bytes;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuDeviceCanAccessPeer, 4000, DBL_INIT, (int *can, CUdevice device, CUdevice peer),
          (can, device, peer)) {
    DBL_REQUIRE(can, INVALID_VALUE);
    DBL_TRY(dbl_check_device(device));
    DBL_TRY(dbl_check_device(peer));
    *can = device != peer && !dbl_config.no_peers;
    return CUDA_SUCCESS;
}

#define IS(name) [CU_DEVICE_ATTRIBUTE_##name]

static const int attributes[CU_DEVICE_ATTRIBUTE_MAX] = {
    IS(MAX_THREADS_PER_BLOCK) = 1024,
    IS(MAX_BLOCK_DIM_X) = 1024,
    IS(MAX_BLOCK_DIM_Y) = 1024,
    IS(MAX_BLOCK_DIM_Z) = 64,
    IS(MAX_GRID_DIM_X) = INT32_MAX,
    IS(MAX_GRID_DIM_Y) = 65535,
    IS(MAX_GRID_DIM_Z) = 65535,
    IS(MAX_SHARED_MEMORY_PER_BLOCK) = 49152,
    IS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) = 232448,
    IS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) = 233472,
    IS(MAX_REGISTERS_PER_BLOCK) = 65536,
    IS(MAX_REGISTERS_PER_MULTIPROCESSOR) = 65536,
    IS(MAX_THREADS_PER_MULTIPROCESSOR) = 2048,
    IS(MAX_BLOCKS_PER_MULTIPROCESSOR) = 32,
    IS(L2_CACHE_SIZE) = 52428800,
    IS(CLOCK_RATE) = 1980000,
    IS(MEMORY_CLOCK_RATE) = 2619000,
    IS(GLOBAL_MEMORY_BUS_WIDTH) = 5120,
    IS(WARP_SIZE) = 32,
    IS(MULTIPROCESSOR_COUNT) = 132,
    IS(COMPUTE_CAPABILITY_MAJOR) = 9,
    IS(ASYNC_ENGINE_COUNT) = 3,
    IS(CONCURRENT_KERNELS) = 1,
    IS(CAN_MAP_HOST_MEMORY) = 1,
    IS(UNIFIED_ADDRESSING) = 1,
    IS(COOPERATIVE_LAUNCH) = 1,
    IS(STREAM_PRIORITIES_SUPPORTED) = 1,
    IS(MEMORY_POOLS_SUPPORTED) = 1,
    IS(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) = 1,
};

DBL_ENTRY(cuDeviceGetAttribute, 2000, DBL_INIT,
          (int *value, CUdevice_attribute attribute, CUdevice device), (value, attribute, device)) {
    DBL_REQUIRE(value && attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX, INVALID_VALUE);
    DBL_TRY(dbl_check_device(device));
    if (attribute == CU_DEVICE_ATTRIBUTE_HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)
        *value = !dbl_config.no_host_handles;
    else if (attribute == CU_DEVICE_ATTRIBUTE_HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)
        *value = dbl_config.no_host_handles != 1;
    else
        *value = attributes[attribute];
    return CUDA_SUCCESS;
}
