#include "lib/cuda/memory/pcie_bandwidth.h"

#include "base/numbers.h"
#include "lib/cuda/memory/host_pool.h"

enum { PAGES = 16, ROUNDS = 3, COPIES_A_ROUND = 2, SMALL_COPIES = 16, SMALL_BYTES = 256 };

typedef struct {
    ebb_host_pool tier;
    struct {
        CUdeviceptr memory;
        uint32_t pages[PAGES];
        CUstream stream;
        CUevent began, ended;
    } ways[2];
} probe;

static bool prepare(probe *p) {
    for (int way = EBB_OUT; way <= EBB_IN; way++)
        if (!EBB_CU(cuMemAlloc, &p->ways[way].memory, PAGES * p->tier.page_bytes) ||
            !ebb_host_pool_alloc(&p->tier, PAGES, p->ways[way].pages) ||
            !EBB_CU(cuStreamCreate, &p->ways[way].stream, CU_STREAM_NON_BLOCKING) ||
            !EBB_CU(cuEventCreate, &p->ways[way].began, CU_EVENT_DEFAULT) ||
            !EBB_CU(cuEventCreate, &p->ways[way].ended, CU_EVENT_DEFAULT))
            return false;
    return true;
}

static void finish(probe *p) {
    if (!EBB_CU(cuCtxSynchronize, )) /* copies may still be using it all */
        return;
    for (int way = EBB_OUT; way <= EBB_IN; way++) {
        if (p->ways[way].memory)
            ebb_cu.cuMemFree(p->ways[way].memory);
        if (p->ways[way].stream)
            ebb_cu.cuStreamDestroy(p->ways[way].stream);
        if (p->ways[way].began)
            ebb_cu.cuEventDestroy(p->ways[way].began);
        if (p->ways[way].ended)
            ebb_cu.cuEventDestroy(p->ways[way].ended);
    }
    ebb_host_pool_close(&p->tier);
}

static bool queue(probe *p, ebb_direction way, int copies) {
    bool queued = true;
    for (int i = 0; i < copies; i++)
        queued &= ebb_host_pool_copy(&p->tier, way, p->ways[way].memory, PAGES, p->ways[way].pages,
                                     p->ways[way].stream);
    return queued;
}

static bool elapsed(probe *p, ebb_direction way, int64_t *ns) {
    float ms = 0;
    bool timed = EBB_CU(cuEventRecord, p->ways[way].ended, p->ways[way].stream) &&
                 EBB_CU(cuCtxSynchronize, ) &&
                 EBB_CU(cuEventElapsedTime, &ms, p->ways[way].began, p->ways[way].ended);
    *ns = EBB_MAX((int64_t)((double)ms * 1e6), 1);
    return timed;
}

/* In duplex the other way starts first and has twice as much to do, so it is busy throughout. */
static bool measure_rate(probe *p, ebb_direction way, bool duplex, uint64_t *bytes_per_s) {
    int64_t times_ns[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        if (!queue(p, !way, duplex ? 2 * COPIES_A_ROUND : 0) ||
            !EBB_CU(cuEventRecord, p->ways[way].began, p->ways[way].stream) ||
            !queue(p, way, COPIES_A_ROUND) || !elapsed(p, way, &times_ns[round]))
            return false;
    double bytes = (double)(p->tier.page_bytes * PAGES * COPIES_A_ROUND);
    *bytes_per_s = (uint64_t)(bytes * 1e9 / (double)ebb_median(times_ns, ROUNDS));
    return true;
}

static bool measure_latency(probe *p, int64_t *latency_ns) {
    CUstream stream = p->ways[EBB_OUT].stream;
    bool timed = EBB_CU(cuEventRecord, p->ways[EBB_OUT].began, stream);
    for (int i = 0; timed && i < SMALL_COPIES; i++)
        timed = EBB_CU(cuMemcpyAsync, p->tier.pages.at[0].address, p->ways[EBB_OUT].memory,
                       SMALL_BYTES, stream);
    timed = timed && elapsed(p, EBB_OUT, latency_ns);
    *latency_ns /= SMALL_COPIES;
    return timed;
}

ebb_status ebb_measure_pcie_bandwidth(CUdevice device, uint64_t page_bytes, ebb_link *link,
                                      ebb_error *err) {
    probe p = {0};
    ebb_link found = {0};
    ebb_host_pool_open(&p.tier, NULL, device, page_bytes, CU_STREAM_LEGACY);
    bool measured = prepare(&p);
    for (int way = EBB_OUT; measured && way <= EBB_IN; way++) {
        measured = measure_rate(&p, way, false, &found.bytes_per_s[way]) &&
                   measure_rate(&p, way, true, &found.duplex_bytes_per_s[way]);
        found.duplex_bytes_per_s[way] =
            EBB_MIN(found.duplex_bytes_per_s[way], found.bytes_per_s[way]);
    }
    measured = measured && measure_latency(&p, &found.latency_ns);
    ebb_status status = measured ? EBB_OK : ebb_driver_fail(err, "measure the link to the GPU");
    finish(&p);
    if (measured)
        *link = found;
    return status;
}
