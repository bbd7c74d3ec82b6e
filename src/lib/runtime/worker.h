/* Who follows a plan: the whole program, or under a plan for several workers each thread. A worker
 * joins at its own boundaries and has its own arena. The pager and the heap are common to all. */
#ifndef EBB_LIB_RUNTIME_WORKER_H
#define EBB_LIB_RUNTIME_WORKER_H

#include "lib/runtime/executor.h"
#include "lib/runtime/step_matcher.h"
#include "lib/runtime/variant_predictor.h"

typedef struct ebb_runtime ebb_runtime;

typedef struct {
    int thread; /* the kernel's number for it; 0 for the whole program, or a record not in use */
    bool on_plan;
    uint64_t join; /* the run's count of joins at its latest */
    uint32_t part;
    ebb_executor follower; /* of that part */
    ebb_variant_predictor shapes;
    EBB_VEC(ebb_step_matcher) rhythms; /* by part, if the program marks no steps */
    ebb_map made;                      /* of a thread: how many blocks of each size */
    uint64_t marks, ops_off_plan;
    uint64_t step_birth, stray_bytes; /* the strays born since this are live in so many bytes */
    uint32_t open_strays;             /* ops */
    uint32_t failed_joins, boundaries_to_skip;
    int64_t step_began_ns;
    const char *left_because;
} ebb_worker;

/* Readies an idle worker for the runtime's script. Its marks and open ops stay counted. */
void ebb_worker_prepare(ebb_runtime *runtime, ebb_worker *worker);

/* Leaves any plan, and frees what was prepared. */
void ebb_worker_clear(ebb_worker *worker);

void ebb_worker_attach(ebb_runtime *runtime, ebb_worker *worker, uint32_t part);
void ebb_worker_detach(ebb_runtime *runtime, ebb_worker *worker, const char *reason);

/* Boundaries: the end of an op, and a mark. */
void ebb_worker_note_op(ebb_runtime *runtime, ebb_worker *worker, uint64_t name_hash, bool matched);
void ebb_worker_step(ebb_runtime *runtime, ebb_worker *worker);

static inline void ebb_detach_on_mismatch(ebb_runtime *runtime, ebb_worker *worker) {
    if (worker->on_plan && worker->follower.mismatch)
        ebb_worker_detach(runtime, worker, worker->follower.mismatch);
}

#endif
