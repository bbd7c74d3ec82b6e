/* A worker executes a plan for the whole program or, under a plan for several training threads, for
 * one thread. It attaches at its own step boundaries and has its own arena. All workers share the
 * pager and the heap. */
#ifndef EBB_LIB_RUNTIME_WORKER_H
#define EBB_LIB_RUNTIME_WORKER_H

#include "lib/runtime/executor.h"
#include "lib/runtime/frame_order.h"
#include "lib/runtime/off_plan_reason.h"
#include "lib/runtime/step_boundary_finder.h"
#include "lib/runtime/variant_predictor.h"

#define EBB_STEP_MISMATCH "a step's ops did not match the plan"

#define EBB_UNPLANNED_MISMATCH                                                                     \
    "the program made more unplanned allocations than the plan has room for"

typedef struct ebb_runtime ebb_runtime;

typedef struct {
    int thread; /* its tid; 0 for the whole program, or an unused record */
    bool on_plan;
    uint64_t attach_id; /* unique to its latest attach */
    uint32_t part;
    ebb_executor executor; /* of that part */
    ebb_variant_predictor predictor;
    EBB_VEC(ebb_step_matcher) matchers; /* by part, if the program marks no steps */
    ebb_map allocated;                  /* for a thread: its allocation count by size */
    uint64_t marks, ops_off_plan;
    uint64_t exact_steps;   /* the current run of them; see ebb_run_stats */
    uint64_t strayed_steps; /* that were on plan only because a fixed plan had become flexible */
    uint64_t
        unplanned_bytes; /* allocated in this step; under a fixed plan, only those still live */
    uint64_t step_paged_bytes; /* the run's count when this step began */
    uint32_t open_unplanned_ops;
    uint8_t checked_steps[EBB_MAX_PARTS]; /* by part: steps whose rebuilds were all checked */
    uint32_t failed_attaches, boundaries_to_skip;
    int64_t step_began_ns;
    ebb_step_totals totals; /* since the latest step on plan began */
    const char *detach_reason;
    bool reason_is_specific; /* it came from outside the runtime, and names the event already */
} ebb_worker;

/* Prepares a detached worker for the runtime's plan. Keeps its counts of marks and open ops. */
void ebb_worker_prepare(ebb_runtime *runtime, ebb_worker *worker);

/* Detaches any plan, and frees what was prepared. */
void ebb_worker_clear(ebb_worker *worker);

void ebb_worker_attach(ebb_runtime *runtime, ebb_worker *worker, uint32_t part);
void ebb_worker_detach(ebb_runtime *runtime, ebb_worker *worker, const char *reason);

/* Possible step boundaries: the end of an op, and a step mark. */
void ebb_worker_note_op(ebb_runtime *runtime, ebb_worker *worker, uint64_t name_hash, bool matched);
void ebb_worker_step(ebb_runtime *runtime, ebb_worker *worker);

static inline bool ebb_worker_is_flexible(const ebb_worker *worker) {
    return worker->on_plan && ebb_executor_is_flexible(&worker->executor);
}

/* Call before an op. At a step's first, the last step's gradients have usually been freed, so few
 * frames stay. */
static inline void ebb_worker_sort_frames_once(ebb_worker *worker) {
    ebb_arena *arena = &worker->executor.arena;
    if (!arena->order.sort_is_due || !worker->on_plan || worker->executor.in_op)
        return;
    uint64_t before_bytes = arena->pager->stats->paged_bytes;
    ebb_arena_sort_frames(arena);
    worker->step_paged_bytes += arena->pager->stats->paged_bytes - before_bytes; /* no surprise */
}

static inline void ebb_detach_on_mismatch(ebb_runtime *runtime, ebb_worker *worker) {
    if (worker->on_plan && worker->executor.mismatch)
        ebb_worker_detach(runtime, worker, worker->executor.mismatch);
}

#endif
