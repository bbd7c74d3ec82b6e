/* One steady step, taken as repeating for ever: what every strategy plans for.
 *
 * Order within the cycle is counted in ticks, one for each allocation, free, op begin, op end and
 * mark. Ticks and op numbers past the last mean later steps. */
#ifndef EBB_TOOL_STEPS_CYCLE_H
#define EBB_TOOL_STEPS_CYCLE_H

#include "tool/steps/steps.h"

#define EBB_MAX_BUFFER_COPIES                                                                      \
    4 /* a block that lives for more steps than this is taken for a leak */

/* These numbers are stored in files. */
typedef enum {
    EBB_LIFE_TRANSIENT,  /* born in every step */
    EBB_LIFE_PERSISTENT, /* born before the cycle and never freed: ticks [0, tick_count) */
    EBB_LIFE_LEAKED,     /* born in every step and never freed; counted to the step's end */
    EBB_LIFE_KINDS
} ebb_lifetime_kind;

typedef struct {
    uint64_t size_bytes;
    uint32_t label;
    uint32_t birth_tick, death_tick; /* live over ticks [birth, death) */
    uint32_t first_use, use_count;   /* in the cycle's uses */
    uint32_t ordinal; /* if persistent: how many blocks of its size the program had made before */
    uint8_t life;
    bool unswappable; /* held, or touched by an op that ran beside another; never swapped */
    bool scanned;     /* used by a launch for which only the scan of its arguments vouches */
} ebb_cycle_block;

typedef struct {
    int64_t duration_ns; /* until the next op begins */
    uint32_t name;
    /* Copies are queued and awaited ahead of this tick: the first allocation since the op before,
     * or else begin. The op's span lasts from here to the next op's. */
    uint32_t span;
    uint32_t begin, end;
    uint64_t
        copied_bytes[2]; /* by ebb_direction: the program's own copies, which share our channels */
} ebb_cycle_op;

/* Who follows a cycle, and when. All zeros for a whole program's usual step. */
typedef struct {
    uint32_t workers;                   /* threads at once, each for itself */
    uint32_t first_mark, mark_distance; /* of a further shape: the marks before it, and between */
} ebb_cycle_usage;

typedef struct {
    ebb_source source;
    ebb_steps_kind kind;
    uint64_t alignment_bytes, page_bytes;
    uint64_t widest_op_bytes; /* the most that one op needs at once, in a recording's whole run */
    uint64_t max_footprint_bytes; /* no margin raises a footprint above this; 0 for no such limit */
    int64_t step_ns;
    uint32_t tick_count;
    uint32_t buffer_copies; /* steps until every block has died once */
    uint32_t marks_before;  /* marks that the program made before a cycle began */
    bool swap_scanned;      /* the strategies may swap scanned blocks too */
    bool lengths_vary;      /* so its times are the shortest step's, and its sizes the longest's */
    ebb_cycle_usage usage;
    ebb_names names;
    EBB_VEC(ebb_cycle_block) blocks; /* the persistent first, then the rest, by birth */
    EBB_VEC(ebb_cycle_op) ops;
    EBB_VEC(uint32_t) uses;  /* op numbers, rising within each block */
    EBB_VEC(uint32_t) marks; /* ticks */
} ebb_cycle;

/* Folds the steady steps into one. */
void ebb_cycle_build(const ebb_trace *trace, const ebb_steps *steps, ebb_cycle *cycle);
void ebb_cycle_free(ebb_cycle *cycle);

/* Whether the steady steps are too few to show some block's whole life, while one of its size is
 * taken to be permanent: that may be an older twin, further along in a queue. */
bool ebb_lifetimes_are_uncertain(const ebb_cycle *cycle, const ebb_steps *steps);

/* Checks a cycle that came from a file for the order and ranges that folding guarantees. */
ebb_status ebb_cycle_check(const ebb_cycle *cycle, ebb_error *err);

/* The tick at which an op's span begins. */
static inline uint32_t ebb_span_tick(const ebb_cycle *cycle, uint32_t op) {
    uint32_t count = (uint32_t)cycle->ops.count;
    return op / count * cycle->tick_count + cycle->ops.at[op % count].span;
}

static inline uint64_t ebb_min_swap_bytes(uint64_t page_bytes) {
    return EBB_MIN(page_bytes * 4, EBB_MIB);
}

/* Whether swapping a block is safe and worth while, if it was not scanned. */
static inline bool ebb_is_swappable(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    return !block->unswappable && block->life != EBB_LIFE_LEAKED &&
           block->size_bytes >= ebb_min_swap_bytes(cycle->page_bytes);
}

/* How many ops have begun before a tick. */
uint32_t ebb_ops_before(const ebb_cycle *cycle, uint32_t tick);

/* The ops between which nothing touches a block: its index-th use, and its next use or the last
 * op of its life. */
typedef struct {
    uint32_t after, before;
} ebb_op_interval;

ebb_op_interval ebb_idle_after_use(const ebb_cycle *cycle, const ebb_cycle_block *block,
                                   uint32_t index);

/* The same from the first op of its life. For a persistent block it is empty, unless the block is
 * never used: then it is a whole step. */
ebb_op_interval ebb_idle_before_first_use(const ebb_cycle *cycle, const ebb_cycle_block *block);

/* Adds to [from, to) of a circle that is held as differences. */
static inline void ebb_add_cyclic_range(int64_t *changes, uint32_t count, uint32_t from,
                                        uint32_t to, int64_t bytes) {
    changes[from % count] += bytes;
    changes[to % count] -= bytes;
    changes[0] += (int64_t)(to / count - from / count) * bytes;
}

/* New arrays: the bytes live at each tick, the most live in each op's span, and the time at
 * which each op begins followed by the step's length. */
int64_t *ebb_tick_loads(const ebb_cycle *cycle);
int64_t *ebb_op_loads(const ebb_cycle *cycle);
double *ebb_op_starts(const ebb_cycle *cycle);
double *ebb_op_starts_over(const ebb_cycle *cycle, size_t steps); /* the same, of several */

/* A new array, by op: the first op from there on, in that step or the next, that makes
 * a copy of the program's own this way. NULL if none does. */
uint32_t *ebb_next_copy_ops(const ebb_cycle *cycle, ebb_direction way);

/* Reads that for an op of any step from the one before the first. INT32_MAX if there is none. */
static inline int64_t ebb_next_copy_op(const uint32_t *copiers, int64_t op_count, int64_t op) {
    if (!copiers)
        return INT32_MAX;
    int64_t within = op < 0 ? op + op_count : op < op_count ? op : op % op_count;
    return op - within + copiers[within];
}

/* Reads ebb_op_starts, or an array like it, for an op of any step. */
static inline double ebb_start_ns(const double *starts_ns, size_t op_count, uint32_t op) {
    size_t steps = op / op_count;
    return (double)steps * (starts_ns[op_count] - starts_ns[0]) + starts_ns[op % op_count];
}

uint64_t ebb_cycle_peak_bytes(const ebb_cycle *cycle);

#endif
