/* Probes two address ranges that map the same pages in turn. A write that a cache held back under
 * one address would corrupt what the next owner wrote under the other. */
#include "probe.h"

#include <stdio.h>

typedef struct {
    kernels k;
    CUdeviceptr windows[2];
    CUstream streams[2];
    CUevent event;
    size_t size_bytes;
    uint32_t rounds;
} fixture;

static fixture set_up(bool dependent) {
    CUmemGenericAllocationHandle handle = device_pages(granule_bytes);
    fixture s = {.k = load_kernels(dependent),
                 .event = new_event(),
                 .size_bytes = tiny ? 4096 : granule_bytes,
                 .rounds = tiny ? 200 : 100000};
    for (int i = 0; i < 2; i++) {
        s.windows[i] = map_anywhere(handle, granule_bytes);
        s.streams[i] = new_stream();
    }
    /* A check that cannot see a wrong word would prove nothing. */
    fill(&s.k, s.streams[0], s.windows[0], s.size_bytes, 0);
    check(&s.k, s.streams[0], s.windows[0], s.size_bytes, 1, 0);
    uint32_t wrong = wrong_words(&s.k);
    if (wrong != s.size_bytes / 4)
        quit(1, "the checking kernel found %u of %zu wrong words", wrong, s.size_bytes / 4);
    return s;
}

static void order(const fixture *s, CUstream first, CUstream then) {
    CU(cuEventRecord, s->event, first);
    CU(cuStreamWaitEvent, then, s->event, 0);
}

static uint32_t reuse_pages(const fixture *s, bool by_event) {
    for (uint32_t round = 0; round < s->rounds; round++) {
        uint32_t side = round % 2;
        CUstream stream = s->streams[by_event ? side : 0];
        if (by_event)
            order(s, s->streams[!side], stream);
        fill(&s->k, stream, s->windows[side], s->size_bytes, round);
        check(&s->k, stream, s->windows[side], s->size_bytes, round, 0);
    }
    return wrong_words(&s->k);
}

/* As a swap goes: the block leaves, another uses its pages, and it returns. */
static uint32_t swap_out_and_in(const fixture *s) {
    CUstream compute = s->streams[0], side = s->streams[1];
    void *pinned;
    CU(cuMemHostAlloc, &pinned, s->size_bytes, 0);
    for (uint32_t round = 0; round < s->rounds; round++) {
        fill(&s->k, compute, s->windows[0], s->size_bytes, round);
        order(s, compute, side);
        CU(cuMemcpyDtoHAsync, pinned, s->windows[0], s->size_bytes, side);
        order(s, side, compute);
        fill(&s->k, compute, s->windows[1], s->size_bytes, ~round);
        check(&s->k, compute, s->windows[1], s->size_bytes, ~round, 0);
        order(s, compute, side);
        CU(cuMemcpyHtoDAsync, s->windows[0], pinned, s->size_bytes, side);
        order(s, side, compute);
        check(&s->k, compute, s->windows[0], s->size_bytes, round, 0);
    }
    return wrong_words(&s->k);
}

static void report(const fixture *s, const char *how, uint32_t wrong) {
    char item[64];
    snprintf(item, sizeof item, "wrong words in %u %s", s->rounds, how);
    if (s->k.dependent) /* CUDA promises nothing here, and ebbtide clears the attribute */
        note(item, "%u", wrong);
    else
        judge(!wrong, item, "0", "%u", wrong);
}

void probe_aliases(void) {
    fixture s = set_up(false);
    report(&s, "handovers by stream", reuse_pages(&s, false));
    report(&s, "handovers by event", reuse_pages(&s, true));
    s.rounds /= 10;
    report(&s, "swaps", swap_out_and_in(&s));
}

void probe_aliases_dependent(void) {
    fixture s = set_up(true);
    report(&s, "handovers by dependent launch", reuse_pages(&s, false));
}
