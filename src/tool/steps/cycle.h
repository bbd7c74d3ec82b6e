/* The cycle: one steady training step, treated as repeating for ever. Every plan is made for a
 * cycle.
 *
 * Positions in it are counted in ticks, one for each allocation, free, op begin, op end and step
 * mark. Ticks and op numbers past the last refer to later steps. */
#ifndef EBB_TOOL_STEPS_CYCLE_H
#define EBB_TOOL_STEPS_CYCLE_H

#include "protocol/autoplan.h"
#include "tool/steps/steps.h"

#define EBB_MAX_BUFFER_COPIES 4 /* a block that lives for more steps counts as a leak */

/* These numbers are stored in files. */
typedef enum {
    EBB_LIFE_TRANSIENT,  /* allocated and freed once a step */
    EBB_LIFE_PERSISTENT, /* allocated earlier and never freed: ticks [0, tick_count) */
    EBB_LIFE_LEAKED,     /* allocated every step, never freed; live to the step's end */
    EBB_LIFE_KINDS
} ebb_lifetime_kind;

typedef struct {
    uint64_t size_bytes;
    uint32_t label;
    uint32_t birth_tick, death_tick; /* half-open */
    uint32_t first_use, use_count;   /* in the cycle's uses */
    uint32_t ordinal;                /* if persistent: how many blocks of its size came before it */
    uint8_t life;
    bool unswappable;  /* has a no-swap reason, or was used by concurrent ops */
    bool scanned;      /* a launch's use of it is known only from scanning arguments */
    bool shares_pages; /* it is unswappable for that reason alone, so nothing uses it unseen */
    bool escaped;      /* its address was given to other code */
    bool size_varies;  /* its size varies apart from other blocks'; size_bytes is its usual share */
    /* Only in a plan's step with rebuilds (tool/plan/rebuilds.h), where a dropped block ends and a
     * later block continues it at the same address. */
    bool rebuilt;        /* it continues a dropped block */
    uint32_t rebuilt_as; /* the block that continues it, or 0 */
} ebb_cycle_block;

typedef struct {
    int64_t duration_ns; /* until the next op begins */
    uint32_t name;
    /* The op's span starts at this tick and lasts until the next op's. It is the first allocation
     * since the previous op, or else `begin`. Swap copies are queued and awaited just before it. */
    uint32_t span;
    uint32_t begin, end;
    uint64_t copied_bytes[2]; /* the program's own host-device copies, by direction */
    bool opaque;     /* a foreign launch, or a write outside any op, is counted as part of it */
    bool replayable; /* it offered a recipe in every steady step */
} ebb_cycle_op;

/* How the trace says that an op used a block. A use that is known only from an allocation or from
 * a struct among a launch's arguments has no bit. These are stored in files. */
enum {
    EBB_USE_READ = 1,
    EBB_USE_WRITTEN = 2,
    EBB_USE_SIDE_EFFECT = 4, /* the op changes it, and its results do not depend on it */
    EBB_USE_UNDECLARED = 8,  /* it is an argument of a launch, which may write it */
    EBB_USE_FLAGS = 15
};

/* Which threads run a cycle, and when. All zeros for a whole program's usual step. */
typedef struct {
    uint32_t workers;                   /* threads that each run it concurrently */
    uint32_t first_mark, mark_distance; /* for a variant: step marks before it, and between */
} ebb_cycle_usage;

typedef struct {
    ebb_source source;
    ebb_steps_kind kind;
    uint64_t alignment_bytes, page_bytes;
    uint64_t widest_op_bytes;     /* the most that any op of the recording needs resident */
    uint64_t max_footprint_bytes; /* spare room may not raise a footprint above it; or 0 */
    int64_t step_ns;
    uint32_t tick_count;
    uint32_t buffer_copies; /* addresses each transient block rotates through */
    uint32_t marks_before;  /* step marks before the first cycle */
    bool swap_scanned;      /* the strategies may swap scanned blocks too */
    bool lengths_vary;      /* it has the shortest step's times and the longest's sizes */
    bool flexible;    /* the recorded steps differ in their sizes; see docs/varying-steps.md */
    bool has_recipes; /* the program called ebb_use_recipes, so its rebuilds can be run */
    bool has_drops;   /* some block has `rebuilt_as` */
    ebb_cycle_usage usage;
    ebb_names names;
    EBB_VEC(ebb_cycle_block) blocks; /* persistent ones first, then in allocation order */
    EBB_VEC(ebb_cycle_op) ops;
    EBB_VEC(uint32_t) uses;     /* op numbers, rising within each block */
    EBB_VEC(uint32_t) marks;    /* ticks */
    EBB_VEC(uint8_t) use_flags; /* EBB_USE_* bits, by use; empty in a step with rebuilds */
} ebb_cycle;

/* Combines the steady steps into one cycle. */
void ebb_cycle_build(const ebb_trace *trace, const ebb_steps *steps, ebb_cycle *cycle);
void ebb_cycle_free(ebb_cycle *cycle);

/* Whether too few steps were recorded to see some block's whole lifetime, while another block of
 * the same size is assumed persistent. That one may really be an older entry of the same queue. */
bool ebb_lifetimes_are_uncertain(const ebb_cycle *cycle, const ebb_steps *steps);

/* Checks that a cycle read from a file has the order and ranges that ebb_cycle_build guarantees. */
ebb_status ebb_cycle_check(const ebb_cycle *cycle, ebb_error *err);

/* The tick at which an op's span begins. */
static inline uint32_t ebb_span_tick(const ebb_cycle *cycle, uint32_t op) {
    uint32_t count = (uint32_t)cycle->ops.count;
    return op / count * cycle->tick_count + cycle->ops.at[op % count].span;
}

static inline uint64_t ebb_min_swap_bytes(uint64_t page_bytes) {
    return EBB_MIN(page_bytes * 4, EBB_MIB);
}

/* Whether swaps that have the same times share one copy, and each copy costs the program time. See
 * tool/evict/swap_groups.h. */
static inline bool ebb_shares_copies(const ebb_cycle *cycle) {
    return cycle->flexible && cycle->source == EBB_SOURCE_HOST;
}

/* Pages grow with the job, so all of its experts may be below the usual minimum. Where copies are
 * shared, the only cost of a small block is the unused part of its last page. */
static inline bool ebb_is_worth_swapping(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    return block->size_bytes >= ebb_min_swap_bytes(cycle->page_bytes) ||
           (ebb_shares_copies(cycle) && block->size_bytes && !block->size_varies &&
            ebb_gets_whole_pages(block->size_bytes, cycle->page_bytes));
}

/* Whether a block is safe and large enough to swap. The caller must check `scanned` too. */
static inline bool ebb_is_swappable(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    return !block->unswappable && block->life != EBB_LIFE_LEAKED &&
           ebb_is_worth_swapping(cycle, block);
}

/* The pages that a swapped or dropped block has while it is resident. One whose size varies gets
 * room to grow, which costs little since it is mostly away. */
static inline uint64_t ebb_window_bytes(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    return ebb_round_up(block->size_bytes << block->size_varies, cycle->page_bytes);
}

/* Whether something may read or write a block outside the ops that the cycle lists. */
static inline bool ebb_is_used_unseen(const ebb_cycle_block *block) {
    return block->unswappable && !block->shares_pages;
}

/* How many ops have begun before a tick. */
uint32_t ebb_ops_before(const ebb_cycle *cycle, uint32_t tick);

/* An idle interval: the ops strictly between these two do not use the block. */
typedef struct {
    uint32_t after, before;
} ebb_op_interval;

/* From a block's index-th use to its next use, or to the last op of its lifetime. */
ebb_op_interval ebb_idle_after_use(const ebb_cycle *cycle, const ebb_cycle_block *block,
                                   uint32_t index);

/* From the first op of a block's lifetime to its first use. For a persistent block it is empty, or
 * a whole step if the block is never used. */
ebb_op_interval ebb_idle_before_first_use(const ebb_cycle *cycle, const ebb_cycle_block *block);

/* Adds `bytes` over [from, to) in a difference array of `count` entries, wrapping around the
 * end. */
static inline void ebb_add_cyclic_range(int64_t *changes, uint32_t count, uint32_t from,
                                        uint32_t to, int64_t bytes) {
    changes[from % count] += bytes;
    changes[to % count] -= bytes;
    changes[0] += (int64_t)(to / count - from / count) * bytes;
}

/* These return new arrays: the live bytes at each tick; the peak live bytes in each op's span; and
 * each op's start time, followed by the step's length. */
int64_t *ebb_tick_loads(const ebb_cycle *cycle);
int64_t *ebb_op_loads(const ebb_cycle *cycle);
double *ebb_op_starts(const ebb_cycle *cycle);
double *ebb_op_starts_over(const ebb_cycle *cycle, size_t steps); /* for several steps */

/* Returns a new array, by op: the first op from there on, in this step or the next, in which the
 * program itself copies in this direction. NULL if no op does. */
uint32_t *ebb_next_copy_ops(const ebb_cycle *cycle, ebb_direction direction);

/* Looks up an op in that array, for any step from the previous one on. INT32_MAX if the array is
 * NULL. */
static inline int64_t ebb_next_copy_op(const uint32_t *copy_ops, int64_t op_count, int64_t op) {
    if (!copy_ops)
        return INT32_MAX;
    int64_t within = op < 0 ? op + op_count : op < op_count ? op : op % op_count;
    return op - within + copy_ops[within];
}

/* Reads ebb_op_starts, or an array like it, for an op of any step. */
static inline double ebb_start_ns(const double *starts_ns, size_t op_count, uint32_t op) {
    size_t steps = op / op_count;
    return (double)steps * (starts_ns[op_count] - starts_ns[0]) + starts_ns[op % op_count];
}

uint64_t ebb_cycle_peak_bytes(const ebb_cycle *cycle);

#endif
