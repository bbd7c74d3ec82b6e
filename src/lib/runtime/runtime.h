/* The runtime: an allocator that keeps a program within a limit. It follows a plan whenever the
 * program does what the plan expects, and pages on demand whenever it does not. One thread at a
 * time. */
#ifndef EBB_LIB_RUNTIME_RUNTIME_H
#define EBB_LIB_RUNTIME_RUNTIME_H

#include "ebbtide/ebbtide.h"
#include "lib/runtime/worker.h"

/* A thread's open op. All zeros when it has none. */
typedef struct {
    uint64_t name_hash;
    uint64_t join; /* the count of joins when it matched the plan; 0 if it did not */
    ebb_worker *worker;
    bool open;
    /* The caller may promise, once it is open, that it allocates nothing; or that its blocks will
     * be used again if any page is evicted meanwhile, and are right even so. */
    bool needs_no_pins;
    uint64_t own_epoch; /* of the pager, if no other op was open as this one began it; or 0 */
} ebb_open_op;

struct ebb_runtime {
    const ebb_compiled_plan *plan; /* NULL without a plan */
    ebb_run_stats *stats;
    ebb_pager pager;
    ebb_heap heap;
    EBB_VEC(ebb_worker *) workers; /* the first is the whole program's, and the rest are threads' */
    bool threaded;                 /* the plan is for the latter */
    bool strict;                   /* the limit holds even if that means out of memory */
    size_t attach_inhibits;        /* for as many reasons; the caller counts them */
    uint64_t warn_above_bytes;     /* a peak above this has yet to be reported */
    uint64_t births;
    size_t open_ops;
    uint64_t room_bytes;       /* for the requests of one worker that the plan does not foresee */
    EBB_VEC(ebb_extent) named; /* scratch */
    ebb_map lent_for_life;     /* the page that ends each such block, by the block's offset */
};

/* Borrows its arguments. With a budget of 0 the limit is the script's footprint, and gives way,
 * with a warning, to an op that needs more. */
void ebb_runtime_init(ebb_runtime *runtime, ebb_backend *backend, const ebb_compiled_plan *script,
                      uint64_t budget_bytes, ebb_run_stats *summary);
void ebb_runtime_free(ebb_runtime *runtime);

/* Leaves any plan, after which its script may be freed, and joins this one at a later boundary.
 * Its pages must be the backend's. NULL is for none. */
void ebb_runtime_set_plan(ebb_runtime *runtime, const ebb_compiled_plan *script);

/* From now on the pool grows as needed, and pages in slow memory come back when they are used. */
void ebb_runtime_lift_limit(ebb_runtime *runtime);

/* NULL when out of memory. The size is not 0. */
void *ebb_runtime_alloc(ebb_runtime *runtime, ebb_open_op *op, uint64_t size_bytes);

/* False if no block begins at the address, which lies in the backend's range. */
bool ebb_runtime_release(ebb_runtime *runtime, void *address);

void ebb_runtime_op_begin(ebb_runtime *runtime, ebb_open_op *op, uint64_t name_hash,
                          const ebb_access *accesses, size_t count);

/* The open op turns out to use more. */
void ebb_runtime_access(ebb_runtime *runtime, ebb_open_op *op, const ebb_access *accesses,
                        size_t count);

/* The same, for a caller that knows where the blocks lie in the backend's range. Returns whether
 * all are in fast memory. */
bool ebb_runtime_use(ebb_runtime *runtime, ebb_open_op *op, const ebb_extent *blocks, size_t count);
void ebb_runtime_warn_op_too_large(ebb_runtime *runtime); /* if they are not; it warns once */

/* The block that begins here may be used at any time without notice, so no plan may swap it. */
void ebb_runtime_forbid_swap(ebb_runtime *runtime, const void *address);

/* Whether any worker is following a plan. */
static inline bool ebb_runtime_is_on_plan(const ebb_runtime *runtime) {
    EBB_EACH (worker, runtime->workers)
        if ((*worker)->on_plan)
            return true;
    return false;
}

/* Afterwards every block's address leads to its bytes. It may join again at the next boundary. */
void ebb_runtime_detach(ebb_runtime *runtime, const char *reason);

void ebb_runtime_op_end(ebb_runtime *runtime, ebb_open_op *op);
void ebb_runtime_step(ebb_runtime *runtime);

/* Ends the copies in flight, and visits all pages that hold blocks, some more than once. */
void ebb_runtime_visit(ebb_runtime *runtime,
                       void (*visit)(ebb_backend *backend, ebb_page_range range, bool slow));

#endif
