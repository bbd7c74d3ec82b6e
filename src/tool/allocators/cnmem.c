/* NVIDIA's CnMeM, as SINGA configures it: best fit within segments, which are never returned; a
 * request that fits in none gets a new segment of exactly its size. O(n log n). */
#include "base/free_ranges.h"
#include "tool/allocators/registry.h"

enum { UNIT_BYTES = 512, FIRST_SEGMENT_BYTES = 256 << 20 };

static uint64_t footprint_bytes(const ebb_trace *trace, uint64_t capacity_bytes) {
    uint64_t *offsets = EBB_NEW(uint64_t, trace->blocks.count);
    uint64_t reserved_bytes = FIRST_SEGMENT_BYTES, top = FIRST_SEGMENT_BYTES;
    ebb_free_ranges gaps = {0};
    ebb_free_ranges_add(&gaps, 0, FIRST_SEGMENT_BYTES);
    EBB_EACH (event, trace->events) {
        if (event->kind > EBB_EVENT_FREE)
            continue;
        uint64_t *offset = &offsets[event->subject];
        uint64_t size_bytes = ebb_round_up(trace->blocks.at[event->subject].size_bytes, UNIT_BYTES);
        if (!size_bytes)
            continue;
        if (event->kind == EBB_EVENT_FREE) {
            ebb_free_ranges_add(&gaps, *offset, size_bytes);
        } else if (!ebb_free_ranges_take_best_fit(&gaps, size_bytes, 1, offset)) {
            *offset = top + UNIT_BYTES; /* the space between segments keeps them from merging */
            top = *offset + size_bytes;
            reserved_bytes += size_bytes;
        }
    }
    ebb_free_ranges_destroy(&gaps);
    free(offsets);
    return capacity_bytes && reserved_bytes > capacity_bytes ? EBB_DOES_NOT_FINISH : reserved_bytes;
}

const ebb_allocator ebb_allocator_cnmem = {"cnmem", footprint_bytes, false};
