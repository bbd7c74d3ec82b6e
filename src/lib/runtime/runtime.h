/* The runtime: an allocator that keeps a program within a memory limit. It executes a plan while
 * the program does what the plan expects, and pages on demand otherwise. Not thread-safe: the
 * caller holds a lock. */
#ifndef EBB_LIB_RUNTIME_RUNTIME_H
#define EBB_LIB_RUNTIME_RUNTIME_H

#include "ebbtide/ebbtide.h"
#include "lib/runtime/eviction_order.h"
#include "lib/runtime/worker.h"

/* A thread's open op. All zeros when it has none. */
typedef struct {
    uint64_t name_hash;
    uint64_t attach_id; /* the worker's attach_id when the op matched; 0 if it did not */
    ebb_worker *worker;
    bool open;
    /* The caller may set this once the op is open, if the op allocates nothing, or if its blocks
     * will be reported again after any eviction and are correct either way. */
    bool needs_no_pins;
    bool is_replay;
    uint32_t next_slot; /* for a replay: the slot of its next allocation, or EBB_NONE */
    uint64_t own_epoch; /* the pager's epoch, if no other op was open when this began; or 0 */
    ebb_operands
        operands; /* the caller sets these just before the op begins, for a flexible plan */
} ebb_open_op;

struct ebb_runtime {
    const ebb_compiled_plan *plan; /* NULL without a plan */
    ebb_run_stats *stats;
    ebb_pager pager;
    ebb_heap heap;
    EBB_VEC(ebb_worker *) workers; /* the first is the whole program's, and the rest are threads' */
    bool threaded;                 /* the plan has a worker for each thread */
    bool strict;                   /* the limit holds even if that means out of memory */
    bool replays;                  /* some part of the plan replays ops */
    bool has_lineage;              /* a step's recipes are held, so no plan is attached */
    bool rebuilding;               /* a replay is allocating, which must not fail */
    bool overflows;                /* a new block's pages go to slow memory if they get no frames */
    size_t attach_inhibits;        /* while nonzero no plan is attached; the caller counts */
    uint64_t warn_above_bytes;     /* warn once when the peak exceeds this */
    uint64_t alloc_count;
    size_t open_ops;
    uint64_t sole_op_epoch;         /* the latest op's own_epoch */
    uint64_t unplanned_limit_bytes; /* the most unplanned bytes for a worker in a step */
    EBB_VEC(ebb_extent) named;      /* scratch */
    ebb_map pinned_until_freed;     /* each such block's end page, by its offset */
    ebb_eviction_order eviction_order;
};

/* Borrows its arguments. With a budget of 0, the limit is the plan's footprint, and is raised with
 * a warning if an op needs more. */
void ebb_runtime_init(ebb_runtime *runtime, ebb_backend *backend, const ebb_compiled_plan *plan,
                      uint64_t budget_bytes, ebb_run_stats *stats);
void ebb_runtime_free(ebb_runtime *runtime);

/* Detaches the current plan, which may then be freed, and attaches this one at a later step
 * boundary. Its page size must be the backend's. NULL is no plan. */
void ebb_runtime_set_plan(ebb_runtime *runtime, const ebb_compiled_plan *plan);

/* From now on the pool grows as needed, and pages in slow memory come back when they are used. */
void ebb_runtime_lift_limit(ebb_runtime *runtime);

/* NULL when out of memory. The size is not 0. */
void *ebb_runtime_alloc(ebb_runtime *runtime, ebb_open_op *op, uint64_t size_bytes);

/* For a block that is larger than the limit. It is made in slow memory, where ops then use it.
 * Needs the pager's `map_slow`. NULL if there is no room there. */
void *ebb_runtime_alloc_slow(ebb_runtime *runtime, uint64_t size_bytes);

/* False if no block begins at the address, which lies in the backend's range. */
bool ebb_runtime_release(ebb_runtime *runtime, void *address);

void ebb_runtime_op_begin(ebb_runtime *runtime, ebb_open_op *op, uint64_t name_hash,
                          const ebb_access *accesses, size_t count);

/* Starts the copies that the next ops will need. An op that begins does this if the backend remaps.
 * Otherwise the caller may, once the op has all its blocks, and the backend needs `start_move`. */
void ebb_runtime_copy_ahead(ebb_runtime *runtime, const ebb_open_op *op);

/* Whether the pool is full, with no plan attached since uses were last noted. */
static inline bool ebb_runtime_is_paging(const ebb_runtime *runtime) {
    return runtime->eviction_order.tracking &&
           runtime->pager.frames.count >= runtime->pager.frame_limit;
}

/* Adds accesses to the open op. */
void ebb_runtime_access(ebb_runtime *runtime, ebb_open_op *op, const ebb_access *accesses,
                        size_t count);

/* The same, for a caller that knows where the blocks lie in the backend's range. Returns whether
 * all are in fast memory. */
bool ebb_runtime_use(ebb_runtime *runtime, ebb_open_op *op, const ebb_extent *blocks, size_t count);
void ebb_runtime_warn_op_too_large(ebb_runtime *runtime); /* if not; warns once */

/* The block that begins here may be used at any time without notice, so no plan may swap it. */
void ebb_runtime_forbid_swap(ebb_runtime *runtime, const void *address);

/* Whether any worker is executing a plan. */
static inline bool ebb_runtime_is_on_plan(const ebb_runtime *runtime) {
    EBB_EACH (worker, runtime->workers)
        if ((*worker)->on_plan)
            return true;
    return false;
}

/* Falls back to paging, so that every block's address is valid. The plan may be attached again at
 * the next step boundary. */
void ebb_runtime_detach(ebb_runtime *runtime, const char *reason);

/* Forgets past failures, so that the plan is attached at the next step boundary. */
void ebb_runtime_end_backoff(ebb_runtime *runtime);

/* A block, or with a size of 0 none. */
typedef struct {
    ebb_extent extent;
    uint32_t slot; /* in an attached plan, or EBB_NONE */
    bool in_arena;
} ebb_found_block;

ebb_found_block ebb_runtime_find_block(const ebb_runtime *runtime, uint64_t offset_bytes);

/* Whether the op is the one that an attached plan has reached. */
static inline bool ebb_op_is_matched(const ebb_open_op *op) {
    return op->open && op->worker->on_plan && op->attach_id == op->worker->attach_id;
}

/* Opens an op that the program did not ask for. On plan it must be the replay that is due. */
void ebb_runtime_replay_begin(ebb_runtime *runtime, ebb_open_op *op);

/* Gives a dropped block memory again, for the open replay to fill. That is its slot only if the
 * op's next_slot is set, which says that the plan has reached this replay. */
bool ebb_runtime_restore(ebb_runtime *runtime, ebb_open_op *op, const void *address);

void ebb_runtime_op_end(ebb_runtime *runtime, ebb_open_op *op);
void ebb_runtime_step(ebb_runtime *runtime);

/* Waits for all copies, and visits all pages that hold blocks, some more than once. */
void ebb_runtime_visit(ebb_runtime *runtime,
                       void (*visit)(ebb_backend *backend, ebb_page_range range, bool slow));

#endif
