/* Placement: assigns an offset to each item (a block with a size and time spans) so that items
 * present at the same time do not overlap. The height of a placement is its highest end offset. */
#ifndef EBB_TOOL_PLACE_PLACE_H
#define EBB_TOOL_PLACE_PLACE_H

#include "base/alloc.h"
#include "base/numbers.h"

#include <stdbool.h>

typedef struct {
    uint32_t from, to; /* half-open, not empty */
} ebb_span;

typedef struct {
    uint64_t size_bytes, alignment_bytes; /* the alignment is a power of two */
    uint32_t first_span, span_count;      /* when it is present; these do not overlap */
} ebb_pack_item;

/* A placement problem. All zeros is empty. Items are in allocation order, which breaks ties. */
typedef struct {
    EBB_VEC(ebb_pack_item) items;
    EBB_VEC(ebb_span) spans;
    uint32_t length; /* no span ends later */
} ebb_packing;

/* How hard to try. A strategy that makes one pass ignores it. */
typedef struct {
    uint64_t target_bytes; /* the costly search stops at this height */
    int64_t deadline_ns;   /* one pass is made even after it */
    uint64_t seed;
    bool greedy_only; /* skip the costly search */
} ebb_effort;

typedef struct {
    const char *name;
    /* Fills in an offset for each item and returns the height. Any thread may call it. */
    uint64_t (*place)(const ebb_packing *packing, const ebb_effort *effort,
                      uint64_t *offsets_bytes);
} ebb_placer;

extern const ebb_placer ebb_placer_smartpool, ebb_placer_smartpool_first_fit, ebb_placer_search;

#define EBB_PLACER_COUNT 3
extern const ebb_placer *const ebb_placers[EBB_PLACER_COUNT];

/* The most bytes present at once. No placement is lower. */
uint64_t ebb_packing_load_bytes(const ebb_packing *packing);

/* Returns the spans with time compressed to moments: the times at which a maximal set of items is
 * present. Only those can show a conflict. Release with free. */
ebb_span *ebb_packing_moments(const ebb_packing *packing, uint32_t *moment_count);

/* The bytes present at each time. Release with free. */
uint64_t *ebb_packing_loads(const ebb_packing *packing);

/* The first time at which the most bytes are present. */
uint32_t ebb_packing_peak_time(const ebb_packing *packing);

static inline const ebb_span *ebb_item_spans(const ebb_packing *packing,
                                             const ebb_pack_item *item) {
    return packing->spans.at + item->first_span;
}

#define EBB_EACH_SPAN(span, packing, item)                                                         \
    for (const ebb_span *(span) = ebb_item_spans(packing, item),                                   \
                        *end_of_##span = (span) + (item)->span_count;                              \
         (span) < end_of_##span; (span)++)

static inline uint64_t ebb_item_align(const ebb_pack_item *item, uint64_t offset_bytes) {
    return (offset_bytes + item->alignment_bytes - 1) & ~(item->alignment_bytes - 1);
}

uint64_t ebb_packing_height_bytes(const ebb_packing *packing, const uint64_t *offsets_bytes);

void ebb_packing_free(ebb_packing *packing);

#endif
