/* A plan: where each block of a cycle lives, and which ones leave between uses. */
#ifndef EBB_TOOL_PLAN_PLAN_H
#define EBB_TOOL_PLAN_PLAN_H

#include "protocol/extent.h"
#include "tool/steps/cycle.h"

#define EBB_MIN_SPARE_PAGES 4

/* Each page of a window is a mapping, and a GPU's driver gives out near 520,000. */
#define EBB_MAX_WINDOW_PAGES 400000

/* The copy out is queued after op out_after and op out_by waits for it; the block holds no bytes
 * from out_by to in_after inclusive; the copy in is queued after in_after, and in_by waits for it.
 * Ops are counted from the step of the block's birth. A swap happens in every step. */
typedef struct {
    uint32_t block;
    uint32_t out_after, out_by, in_after, in_by;
} ebb_swap;

typedef EBB_VEC(ebb_swap) ebb_swaps;

/* Where a block lives. When some block outlives a step, the cycle has several turns and every
 * block that is born in it has one place a turn, used in rotation. */
typedef struct {
    uint32_t block, buffer_copy;
    uint32_t first_extent, extent_count; /* a block of size 0 has none */
} ebb_place;

/* A plan may have further parts, for other kinds of worker or shapes of step. The first part's
 * budget, footprint, load, bound, host bytes and stamp speak for the whole job. */
typedef struct ebb_plan {
    const ebb_cycle *cycle; /* borrowed by the first part, and owned by the rest */
    char swap_name[32], place_name[32];
    ebb_link link;
    ebb_swaps swaps;
    EBB_VEC(ebb_place) places; /* by block, then turn */
    EBB_VEC(ebb_extent) extents;
    uint64_t budget_bytes;    /* 0 if none was asked for */
    uint64_t footprint_bytes; /* all that the device must have free */
    uint64_t spare_bytes;     /* the part of it kept for requests that the plan does not foresee */
    uint64_t load_bytes;      /* the most requested bytes resident at once */
    uint64_t bound_bytes;     /* no plan as fast is smaller */
    uint64_t moved_bytes;     /* in a step, both ways */
    uint64_t host_bytes;      /* the most held in slow memory */
    int64_t step_ns, stall_ns;
    bool validated_by_run; /* a run that unmapped its absent blocks has passed */
    struct ebb_plan *next; /* owned */
} ebb_plan;

#define EBB_EACH_PLAN(part, plan)                                                                  \
    for (const ebb_plan *(part) = (plan); (part); (part) = (part)->next)

void ebb_plan_free(ebb_plan *plan); /* leaves it empty */
ebb_swaps ebb_swaps_copy(const ebb_swaps *swaps);
void ebb_swaps_sort(ebb_swaps *swaps); /* by block, then time */

/* A new array, by block. */
bool *ebb_swapped_blocks(const ebb_cycle *cycle, const ebb_swaps *swaps);

/* In a step, both ways. */
uint64_t ebb_moved_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps);

/* In the windows of the swapped blocks. */
uint64_t ebb_window_pages(const ebb_cycle *cycle, const ebb_swaps *swaps);

/* Its block's label, with "#TURN" if that has several places. Release with free. */
char *ebb_place_id(const ebb_cycle *cycle, const ebb_place *place);

/* Whether it must be stamped before it may run. */
bool ebb_plan_swaps_scanned(const ebb_plan *plan);
bool ebb_part_swaps_scanned(const ebb_plan *part); /* that part alone */

static inline uint32_t ebb_block_buffer_copies(const ebb_cycle *cycle,
                                               const ebb_cycle_block *block) {
    return block->life == EBB_LIFE_PERSISTENT ? 1 : cycle->buffer_copies;
}

/* How much a step of an arena so high may ask for unforeseen, and stay on plan. */
static inline uint64_t ebb_unplanned_allowance_bytes(const ebb_cycle *cycle,
                                                     uint64_t height_bytes) {
    return EBB_MIN_SPARE_PAGES * cycle->page_bytes +
           ebb_round_up(height_bytes / 100, cycle->page_bytes);
}

/* Checks from first principles that no two resident blocks share a byte, that no op touches a
 * block that is away, and that the footprint holds it all. Shares no logic with the strategies. */
ebb_status ebb_plan_validate(const ebb_plan *plan, ebb_error *err);

#endif
