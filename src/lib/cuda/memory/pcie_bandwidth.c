#include "lib/cuda/memory/pcie_bandwidth.h"

#include "base/numbers.h"
#include "lib/cuda/memory/host_pool.h"

enum { PAGES = 16, ROUNDS = 3, COPIES_A_ROUND = 2, SMALL_COPIES = 16, SMALL_BYTES = 256 };

typedef struct {
    ebb_host_pool pool;
    struct {
        CUdeviceptr memory;
        uint32_t pages[PAGES];
        CUstream stream;
        CUevent began, ended;
    } directions[2];
} probe;

static bool prepare(probe *p) {
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
        if (!EBB_CU(cuMemAlloc, &p->directions[direction].memory, PAGES * p->pool.page_bytes) ||
            !ebb_host_pool_alloc(&p->pool, PAGES, p->directions[direction].pages) ||
            !EBB_CU(cuStreamCreate, &p->directions[direction].stream, CU_STREAM_NON_BLOCKING) ||
            !EBB_CU(cuEventCreate, &p->directions[direction].began, CU_EVENT_DEFAULT) ||
            !EBB_CU(cuEventCreate, &p->directions[direction].ended, CU_EVENT_DEFAULT))
            return false;
    return true;
}

static void finish(probe *p) {
    if (!EBB_CU(cuCtxSynchronize, )) /* copies may still be using the buffers */
        return;
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        if (p->directions[direction].memory)
            ebb_cu.cuMemFree(p->directions[direction].memory);
        if (p->directions[direction].stream)
            ebb_cu.cuStreamDestroy(p->directions[direction].stream);
        if (p->directions[direction].began)
            ebb_cu.cuEventDestroy(p->directions[direction].began);
        if (p->directions[direction].ended)
            ebb_cu.cuEventDestroy(p->directions[direction].ended);
    }
    ebb_host_pool_close(&p->pool);
}

static bool queue(probe *p, ebb_direction direction, int copies) {
    bool queued = true;
    for (int i = 0; i < copies; i++)
        queued &=
            ebb_host_pool_copy(&p->pool, direction, p->directions[direction].memory, PAGES,
                               p->directions[direction].pages, p->directions[direction].stream);
    return queued;
}

static bool elapsed(probe *p, ebb_direction direction, int64_t *ns) {
    float ms = 0;
    bool timed =
        EBB_CU(cuEventRecord, p->directions[direction].ended, p->directions[direction].stream) &&
        EBB_CU(cuCtxSynchronize, ) &&
        EBB_CU(cuEventElapsedTime, &ms, p->directions[direction].began,
               p->directions[direction].ended);
    *ns = EBB_MAX((int64_t)((double)ms * 1e6), 1);
    return timed;
}

/* In duplex, the other direction starts first and copies twice as much, so it is busy
 * throughout. */
static bool measure_rate(probe *p, ebb_direction direction, bool duplex, uint64_t *bytes_per_s) {
    int64_t times_ns[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        if (!queue(p, !direction, duplex ? 2 * COPIES_A_ROUND : 0) ||
            !EBB_CU(cuEventRecord, p->directions[direction].began,
                    p->directions[direction].stream) ||
            !queue(p, direction, COPIES_A_ROUND) || !elapsed(p, direction, &times_ns[round]))
            return false;
    double bytes = (double)(p->pool.page_bytes * PAGES * COPIES_A_ROUND);
    *bytes_per_s = (uint64_t)(bytes * 1e9 / (double)ebb_median(times_ns, ROUNDS));
    return true;
}

static bool measure_latency(probe *p, int64_t *latency_ns) {
    CUstream stream = p->directions[EBB_OUT].stream;
    bool timed = EBB_CU(cuEventRecord, p->directions[EBB_OUT].began, stream);
    for (int i = 0; timed && i < SMALL_COPIES; i++)
        timed = EBB_CU(cuMemcpyAsync, p->pool.pages.at[0].address, p->directions[EBB_OUT].memory,
                       SMALL_BYTES, stream);
    timed = timed && elapsed(p, EBB_OUT, latency_ns);
    *latency_ns /= SMALL_COPIES;
    return timed;
}

ebb_status ebb_measure_pcie_bandwidth(CUdevice device, uint64_t page_bytes, ebb_link *link,
                                      ebb_error *err) {
    probe p = {0};
    ebb_link found = {0};
    ebb_host_pool_open(&p.pool, NULL, device, page_bytes, CU_STREAM_LEGACY);
    bool measured = prepare(&p);
    for (int direction = EBB_OUT; measured && direction <= EBB_IN; direction++) {
        measured = measure_rate(&p, direction, false, &found.bytes_per_s[direction]) &&
                   measure_rate(&p, direction, true, &found.duplex_bytes_per_s[direction]);
        found.duplex_bytes_per_s[direction] =
            EBB_MIN(found.duplex_bytes_per_s[direction], found.bytes_per_s[direction]);
    }
    measured = measured && measure_latency(&p, &found.latency_ns);
    ebb_status status =
        measured ? EBB_OK
                 : ebb_driver_fail(err, "measure the bandwidth between the GPU and the host");
    finish(&p);
    if (measured)
        *link = found;
    return status;
}
