/* Measures copies between the device and pinned host memory. */
#include "probe.h"

#include <stdio.h>

enum { OUT, IN, TRIALS = 5 };

typedef struct {
    CUstream stream;
    CUevent began, ended;
    CUdeviceptr near;
    char *far;
} lane;

static void queue(const lane *lanes, int way, size_t offset, size_t size_bytes) {
    const lane *l = &lanes[way];
    if (way == OUT)
        CU(cuMemcpyDtoHAsync, l->far + offset, l->near + offset, size_bytes, l->stream);
    else
        CU(cuMemcpyHtoDAsync, l->near + offset, l->far + offset, size_bytes, l->stream);
}

/* Runs the lanes from `first` to `last` together, and gives each one's median GB/s. */
static void measure(const lane *lanes, int first, int last, size_t size_bytes, double *rates) {
    size_t repeats = size_bytes < 16 * MIB ? 32 : 1;
    double trials[2][TRIALS];
    for (int trial = 0; trial < TRIALS; trial++) {
        for (int way = first; way <= last; way++)
            CU(cuEventRecord, lanes[way].began, lanes[way].stream);
        for (size_t i = 0; i < repeats; i++)
            for (int way = first; way <= last; way++)
                queue(lanes, way, 0, size_bytes);
        for (int way = first; way <= last; way++)
            CU(cuEventRecord, lanes[way].ended, lanes[way].stream);
        for (int way = first; way <= last; way++) {
            float ms;
            CU(cuEventSynchronize, lanes[way].ended);
            CU(cuEventElapsedTime, &ms, lanes[way].began, lanes[way].ended);
            trials[way][trial] = (double)(repeats * size_bytes) / 1e6 / ms;
        }
    }
    for (int way = first; way <= last; way++)
        rates[way] = median(trials[way], TRIALS);
}

/* How long loss.item() would take while a swap of `size_bytes` leaves in chunks. */
static double read_behind(const lane *lanes, size_t size_bytes, size_t chunk_bytes) {
    const lane *idle = &lanes[IN];
    double took_us[TRIALS];
    for (int trial = 0; trial < TRIALS; trial++) {
        for (size_t offset = 0; offset < size_bytes; offset += chunk_bytes)
            queue(lanes, OUT, offset, chunk_bytes);
        double began_us = now_us();
        CU(cuMemcpyDtoHAsync, idle->far, idle->near, 4, idle->stream);
        CU(cuStreamSynchronize, idle->stream);
        took_us[trial] = now_us() - began_us;
        CU(cuStreamSynchronize, lanes[OUT].stream);
    }
    return median(took_us, TRIALS);
}

void probe_copies(void) {
    size_t most_bytes = tiny ? MIB / 4 : 1024 * MIB;
    lane lanes[2];
    double pinning_us = 0;
    for (int way = OUT; way <= IN; way++) {
        lane *l = &lanes[way];
        l->stream = new_stream();
        CU(cuEventCreate, &l->began, 0);
        CU(cuEventCreate, &l->ended, 0);
        l->near = map_anywhere(device_pages(tiny ? granule_bytes : most_bytes),
                               tiny ? granule_bytes : most_bytes);
        double began_us = now_us();
        CU(cuMemHostAlloc, (void **)&l->far, most_bytes, 0);
        pinning_us += now_us() - began_us;
    }
    note("GB/s of pinning", "%.2f", 2 * (double)most_bytes / 1e3 / pinning_us);
    for (size_t size_bytes = 64 << 10; size_bytes <= most_bytes; size_bytes *= 4) {
        double alone[2], both[2];
        measure(lanes, OUT, OUT, size_bytes, alone);
        measure(lanes, IN, IN, size_bytes, alone);
        measure(lanes, OUT, IN, size_bytes, both);
        char item[64];
        snprintf(item, sizeof item, "GB/s at %zu KiB", size_bytes >> 10);
        note(item, "out %.1f, in %.1f; together %.1f, %.1f", alone[OUT], alone[IN], both[OUT],
             both[IN]);
    }
    double idle_us = read_behind(lanes, 0, most_bytes);
    double whole_us = read_behind(lanes, most_bytes, most_bytes);
    double chunked_us = read_behind(lanes, most_bytes, most_bytes / 256);
    note("us for a 4-byte read", "idle %.0f; behind %zu KiB, %.0f; in 256 chunks, %.0f", idle_us,
         most_bytes >> 10, whole_us, chunked_us);
}
