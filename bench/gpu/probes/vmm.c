/* The virtual memory API: its rules, its costs, and memory that lies on the host. */
#include "probe.h"

#include <stdio.h>

void probe_vmm_rules(void) {
    size_t g = granule_bytes;
    note("granularity", "%zu bytes", g);
    CUdeviceptr vast;
    CUresult result = TRY(cuMemAddressReserve, &vast, (size_t)1 << 41, g, 0, 0);
    judge(result == CUDA_SUCCESS, "reserve 2 TiB of addresses", "success", "%s", code_name(result));
    CUmemGenericAllocationHandle one = device_pages(g), other = device_pages(g);
    CUmemGenericAllocationHandle wide = device_pages(2 * g);
    note("map at an offset", "%s", code_name(TRY(cuMemMap, reserve(g), g, g, wide, 0)));
    note("map part of a handle", "%s", code_name(TRY(cuMemMap, reserve(g), g, 0, wide, 0)));
    note("map over a mapping", "%s",
         code_name(TRY(cuMemMap, map_anywhere(one, g), g, 0, other, 0)));
    note("unmap part of a mapping", "%s", code_name(TRY(cuMemUnmap, map_anywhere(wide, 2 * g), g)));

    CUdeviceptr pair = reserve(2 * g);
    result = TRY(cuMemMap, pair, g, 0, one, 0);
    judge(result == CUDA_SUCCESS, "map a handle twice", "success", "%s", code_name(result));
    CU(cuMemMap, pair + g, g, 0, other, 0);
    result = grant(pair, 2 * g);
    judge(result == CUDA_SUCCESS, "one set access over two handles", "success", "%s",
          code_name(result));
    result = TRY(cuMemUnmap, pair, 2 * g);
    judge(result == CUDA_SUCCESS, "one unmap over two handles", "success", "%s", code_name(result));
}

enum { TIMED = 256 };

#define TIME_EACH(median_us, call)                                                                 \
    do {                                                                                           \
        double took_us[TIMED];                                                                     \
        for (size_t i = 0; i < TIMED; i++) {                                                       \
            double began_us = now_us();                                                            \
            call;                                                                                  \
            took_us[i] = now_us() - began_us;                                                      \
        }                                                                                          \
        (median_us) = median(took_us, TIMED);                                                      \
    } while (0)

static void time_calls(const char *item, CUmemLocationType where) {
    size_t g = granule_bytes;
    CUmemGenericAllocationHandle handles[TIMED];
    CUdeviceptr base = reserve(TIMED * g);
    double create, map, access, unmap, release;
    TIME_EACH(create, require(create_pages(where, g, &handles[i]), "cuMemCreate"));
    TIME_EACH(map, CU(cuMemMap, base + i * g, g, 0, handles[i], 0));
    TIME_EACH(access, require(grant(base + i * g, g), "cuMemSetAccess"));
    TIME_EACH(unmap, CU(cuMemUnmap, base + i * g, g));
    TIME_EACH(release, CU(cuMemRelease, handles[i]));
    note(item, "create %.0f, map %.1f, access %.0f, unmap %.0f, release %.0f", create, map, access,
         unmap, release);
}

void probe_vmm_times(void) {
    time_calls("median us a granule", CU_MEM_LOCATION_TYPE_DEVICE);
}

void probe_alias_limit(void) {
    size_t g = granule_bytes, most = tiny ? 64 : 32768, count = 0;
    CUmemGenericAllocationHandle handle = device_pages(g);
    CUdeviceptr base = reserve(most * g);
    CUresult result = CUDA_SUCCESS;
    double began_us = now_us();
    while (count < most && now_us() - began_us < 10e6) {
        result = TRY(cuMemMap, base + count * g, g, 0, handle, 0);
        result = result ? result : grant(base + count * g, g);
        if (result != CUDA_SUCCESS)
            break;
        count++;
    }
    note("aliases of one handle", "%zu in %.1f s, then %s", count, (now_us() - began_us) / 1e6,
         result ? code_name(result) : "the probe stopped");
}

void probe_remap(void) {
    size_t g = granule_bytes, busy_bytes = tiny ? g : 256 * MIB; /* more than the caches hold */
    kernels k = load_kernels(false);
    CUstream stream = new_stream();
    CUdeviceptr busy = map_anywhere(device_pages(busy_bytes), busy_bytes);
    CUmemGenericAllocationHandle next = device_pages(g);
    CUdeviceptr window = map_anywhere(device_pages(g), g);
    fill(&k, stream, busy, busy_bytes, 7);
    check(&k, stream, busy, busy_bytes, 7, 0); /* the first launch loads it, which may wait */
    CU(cuStreamSynchronize, stream);

    check(&k, stream, busy, busy_bytes, 7, 1000000000);
    double began_us = now_us();
    CU(cuMemUnmap, window, g);
    double unmapped_us = now_us();
    CU(cuMemMap, window, g, 0, next, 0);
    require(grant(window, g), "cuMemSetAccess");
    double mapped_us = now_us();
    bool running = TRY(cuStreamQuery, stream) == CUDA_ERROR_NOT_READY;
    note("remap beside a kernel of 1 s", "unmap %.0f us, map and access %.0f us; it %s",
         unmapped_us - began_us, mapped_us - unmapped_us, running ? "ran on" : "had ended");
    fill(&k, stream, window, g, 9);
    check(&k, stream, window, g, 9, 0);
    uint32_t wrong = wrong_words(&k);
    judge(!wrong, "wrong words in that kernel and the window", "0", "%u", wrong);
}

static void use_host_pages(const char *kind, CUmemGenericAllocationHandle handle, size_t bytes) {
    char item[64];
    kernels k = load_kernels(false);
    CUstream stream = new_stream();
    CUdeviceptr far = map_anywhere(handle, bytes), near, seen = 0;
    CU(cuMemAlloc, &near, bytes);

    fill(&k, stream, far, bytes, 1);
    check(&k, stream, far, bytes, 1, 0);
    CU(cuMemcpyDtoDAsync, near, far, bytes, stream);
    check(&k, stream, near, bytes, 1, 0);
    fill(&k, stream, near, bytes, 2);
    CU(cuMemcpyDtoDAsync, far, near, bytes, stream);
    check(&k, stream, far, bytes, 2, 0);
    uint32_t wrong = wrong_words(&k), sum = 0;
    snprintf(item, sizeof item, "%s: wrong words after kernels and copies", kind);
    judge(!wrong, item, "0", "%u", wrong);

    CU(cuMemsetD32Async, far, 0, 1, stream);
    bump(&k, stream, far);
    CU(cuStreamSynchronize, stream);
    CU(cuMemcpyDtoH, &sum, far, sizeof sum);
    snprintf(item, sizeof item, "%s: atomic additions that count", kind);
    judge(sum == BUMPS, item, "all", "%u of %d", sum, BUMPS);

    CUresult result = TRY(cuPointerGetAttribute, &seen, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, far);
    snprintf(item, sizeof item, "%s: is its own device pointer", kind);
    judge(result == CUDA_SUCCESS && seen == far, item, "yes", "%s (%s)", seen == far ? "yes" : "no",
          code_name(result));

    double rates[2];
    for (int out = 0; out < 2; out++) {
        double began_us = now_us();
        CU(cuMemcpyDtoDAsync, out ? far : near, out ? near : far, bytes, stream);
        CU(cuStreamSynchronize, stream);
        rates[out] = (double)bytes / 1e3 / (now_us() - began_us);
    }
    snprintf(item, sizeof item, "%s: GB/s of a copy", kind);
    note(item, "out %.1f, in %.1f", rates[1], rates[0]);
}

/* A refusal is an answer: ebbtide then falls back on pinned memory. */
static void try_host(const char *kind, CUmemLocationType where) {
    char item[64];
    size_t size_bytes = tiny ? granule_bytes : 256 * MIB;
    CUmemGenericAllocationHandle handle;
    double began_us = now_us();
    CUresult result = create_pages(where, size_bytes, &handle);
    snprintf(item, sizeof item, "%s: create %zu MiB", kind, size_bytes / MIB);
    note(item, "%s in %.1f ms", code_name(result), (now_us() - began_us) / 1e3);
    if (result != CUDA_SUCCESS)
        return;
    use_host_pages(kind, handle, size_bytes);
    snprintf(item, sizeof item, "%s: median us a granule", kind);
    time_calls(item, where);
}

void probe_host(void) {
    try_host("HOST", CU_MEM_LOCATION_TYPE_HOST);
}

void probe_host_numa(void) {
    try_host("HOST_NUMA", CU_MEM_LOCATION_TYPE_HOST_NUMA);
}
