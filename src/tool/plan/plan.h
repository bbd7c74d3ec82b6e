/* A plan for one training step: the arena address of every block, and which blocks are swapped out
 * to slow memory, or dropped and rebuilt, between uses. Also its validator. */
#ifndef EBB_TOOL_PLAN_PLAN_H
#define EBB_TOOL_PLAN_PLAN_H

#include "protocol/extent.h"
#include "tool/plan/rebuilds.h"

#define EBB_MIN_SPARE_PAGES 4

/* A swapped or stitched block has a window: virtual addresses of its own, mapped page by page. A
 * GPU driver allows about 520,000 mappings. */
#define EBB_MAX_WINDOW_PAGES 400000

/* One swap, repeated in every step. The copy out is queued after op out_after, and op out_by waits
 * for it. The block is not resident from out_by to in_after inclusive. The copy in is queued after
 * in_after, and in_by waits for it. Ops count from the step that allocates the block. */
typedef struct {
    uint32_t block;
    uint32_t out_after, out_by, in_after, in_by;
} ebb_swap;

typedef EBB_VEC(ebb_swap) ebb_swaps;

/* A plan's swaps and its step time, before its blocks are placed. */
typedef struct {
    ebb_swaps swaps; /* owned by the caller; sorted by ebb_swaps_sort */
    double step_ns;  /* as simulated */
} ebb_schedule;

/* Where a block lives. If some block outlives a step, every block allocated in the step has several
 * places (buffer copies), used in rotation. */
typedef struct {
    uint32_t block, buffer_copy;
    uint32_t first_extent, extent_count; /* a block of size 0 has none */
} ebb_place;

/* A plan is a list of parts, one for each kind of worker thread or variant of the step. The first
 * part's budget, footprint, load, bound, host bytes and validated_by_run cover all parts. */
typedef struct ebb_plan {
    const ebb_cycle *cycle; /* the original is borrowed by the first part, and owned by the rest */
    char swap_name[32], place_name[32];
    ebb_link link;
    ebb_swaps swaps;
    EBB_VEC(ebb_place) places; /* by block, then buffer copy */
    EBB_VEC(ebb_extent) extents;
    uint64_t budget_bytes;    /* 0 if none was asked for */
    uint64_t footprint_bytes; /* the free device memory that it needs */
    uint64_t spare_bytes;     /* the part of that reserved for unplanned allocations */
    uint64_t load_bytes;      /* the most requested bytes resident at once */
    uint64_t bound_bytes;     /* lower bound on the footprint of any plan this fast */
    uint64_t moved_bytes;     /* per step, out plus in */
    uint64_t host_bytes;      /* the most held in slow memory */
    int64_t step_ns, stall_ns;
    bool validated_by_run; /* `run --validate` has passed with it */
    /* NULL, or a counted reference. Then `cycle` is the step inside it, which includes the replayed
     * ops, and the swaps and places refer to that step. */
    ebb_rebuilds *rebuilds;
    struct ebb_plan *next; /* owned */
} ebb_plan;

#define EBB_EACH_PLAN(part, plan)                                                                  \
    for (const ebb_plan *(part) = (plan); (part); (part) = (part)->next)

void ebb_plan_free(ebb_plan *plan); /* leaves it empty */
ebb_swaps ebb_swaps_copy(const ebb_swaps *swaps);
void ebb_swaps_sort(ebb_swaps *swaps); /* by block, then time */

/* Whether each block is swapped or dropped, and so has a window. Release with free. */
bool *ebb_swapped_blocks(const ebb_cycle *cycle, const ebb_swaps *swaps);

/* Bytes copied per step, out plus in. */
uint64_t ebb_moved_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps);

/* The number of pages mapped for the swapped and dropped blocks. */
uint64_t ebb_window_pages(const ebb_cycle *cycle, const ebb_swaps *swaps);

/* The block's label, with "#COPY" appended if it has several places. Release with free. */
char *ebb_place_id(const ebb_cycle *cycle, const ebb_place *place);

/* Whether it swaps a block whose uses are known only from scanning kernel arguments. Such a plan
 * must pass `run --validate` before normal use. */
bool ebb_plan_swaps_scanned(const ebb_plan *plan);
bool ebb_part_swaps_scanned(const ebb_plan *part); /* that part alone */

/* Whether any block leaves memory, by a swap or by being dropped. */
static inline bool ebb_plan_evicts(const ebb_plan *plan) {
    return plan->swaps.count || plan->rebuilds;
}

/* The time that a step spends replaying ops. step_ns includes it, and stall_ns does not. */
static inline int64_t ebb_recompute_ns(const ebb_plan *plan) {
    return plan->rebuilds ? plan->cycle->step_ns - plan->rebuilds->original->step_ns : 0;
}

/* The size of the blocks that are dropped and rebuilt in a step. */
uint64_t ebb_recomputed_bytes(const ebb_plan *plan);

/* The time that the plan adds to a step. */
static inline int64_t ebb_added_ns(const ebb_plan *plan) {
    return plan->stall_ns + ebb_recompute_ns(plan);
}

/* The program's own step, without replayed ops. */
static inline const ebb_cycle *ebb_original_cycle(const ebb_plan *plan) {
    return plan->rebuilds ? plan->rebuilds->original : plan->cycle;
}

/* Whether it rebuilds by ops that have no recipes, and so can be neither saved nor run. */
static inline bool ebb_is_estimate(const ebb_plan *plan) {
    return plan->rebuilds && !plan->cycle->has_recipes;
}

/* Fails if any part is an estimate. */
ebb_status ebb_plan_check_runnable(const ebb_plan *plan, ebb_error *err);

static inline uint32_t ebb_block_buffer_copies(const ebb_cycle *cycle,
                                               const ebb_cycle_block *block) {
    return block->life == EBB_LIFE_PERSISTENT ? 1 : cycle->buffer_copies;
}

/* How many unplanned bytes a step may allocate and stay on plan, given the arena's height. */
static inline uint64_t ebb_unplanned_allowance_bytes(const ebb_cycle *cycle,
                                                     uint64_t height_bytes) {
    return EBB_MIN_SPARE_PAGES * cycle->page_bytes +
           ebb_round_up(height_bytes / 100, cycle->page_bytes);
}

/* Checks that no two resident blocks overlap, that no op uses a swapped-out block, that
 * everything fits in the footprint, and that every op finds the contents that it had without
 * rebuilds. Shares no logic with the strategies. */
ebb_status ebb_plan_validate(const ebb_plan *plan, ebb_error *err);

#endif
