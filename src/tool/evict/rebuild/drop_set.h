/* The search's current choice of blocks to drop, and all that follows from it: which ops are
 * replayed and when, and the load that results. A change updates only what it reaches.
 *
 * The only choice for a block is the op after which it is released. If the program uses it again,
 * that is a drop. If the program frees it there, a later replay that reads it has it rebuilt into
 * scratch, where it would otherwise be kept longer. An op is replayed at most once, just before the
 * first of its released outputs is needed, so rebuilds that share a chain pay for it once. */
#ifndef EBB_TOOL_EVICT_REBUILD_DROP_SET_H
#define EBB_TOOL_EVICT_REBUILD_DROP_SET_H

#include "tool/evict/rebuild/drop_problem.h"

/* A time here is the op before which a replay runs. Each field may be EBB_NONE. */
typedef struct {
    uint32_t released;    /* the choice */
    uint32_t needed;      /* the first time after that at which something reads it */
    uint32_t dropped;     /* `released`, if it is needed again */
    uint32_t rebuilt;     /* the time at which it is then created again */
    uint32_t last_reader; /* the last replay that reads it */
    uint32_t last_read;   /* that one's time */
} ebb_block_state;

typedef struct {
    uint32_t time;           /* EBB_NONE if it is not replayed */
    uint32_t previous, next; /* among the replays at that time, which run in the program's order */
    uint32_t first_before;   /* the first replay before this op */
} ebb_op_state;

/* Indices, each listed once. */
typedef struct {
    EBB_VEC(uint32_t) list;
    bool *listed;
} ebb_index_set;

/* A run of slots. */
typedef struct {
    int64_t change_bytes; /* the drops' net effect on the load, from its start to its end */
    int64_t excess_bytes; /* the most by which it is over the limit, less their effect before it */
} ebb_period;

/* One thread at a time. */
typedef struct {
    const ebb_drop_problem *problem; /* borrowed */
    ebb_block_state *blocks;
    ebb_op_state *ops;
    int64_t replay_ns;
    size_t replay_count;
    size_t conflicts; /* replays after a source has changed, or before an output is dropped */
    uint64_t work;    /* operands, uses and slots visited */

    int64_t *changes;     /* by slot: the drops' effect on the load, as differences */
    int64_t *over_bytes;  /* by slot: the load without that effect, less the limit */
    int64_t *chain_bytes; /* by op: the most that the replays before it add to the load */
    ebb_period *periods;
    uint32_t period_count, period_shift;

    uint64_t *stale_ops; /* a bit for each */
    uint32_t stale_count, highest_stale;
    ebb_index_set stale_blocks, stale_times, stale_periods;
} ebb_drop_set;

/* Nothing is dropped at first. */
void ebb_drop_set_init(ebb_drop_set *set, const ebb_drop_problem *problem);
void ebb_drop_set_free(ebb_drop_set *set);

/* The limits are by op. */
void ebb_drop_set_limit(ebb_drop_set *set, const int64_t *limits_bytes);

/* `after` is EBB_NONE, or for a block that has a creator, its last_op or a use after which it can
 * be dropped. Call ebb_drop_set_update before reading anything but `released`. */
void ebb_drop_set_release(ebb_drop_set *set, uint32_t block, uint32_t after);
void ebb_drop_set_update(ebb_drop_set *set);

/* Writes how far each period's load is above its limit, which is negative if it is below. */
void ebb_drop_set_excess(ebb_drop_set *set, int64_t *excess_bytes);

#endif
