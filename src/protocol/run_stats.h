/* The counters of one runtime, shown in the closing message and by --summary. Under `ebbtide run`
 * they live in shared memory, so they survive a crash. The library and the command must be from the
 * same build. */
#ifndef EBB_PROTOCOL_RUN_STATS_H
#define EBB_PROTOCOL_RUN_STATS_H

#include "base/rank.h"
#include "protocol/budget_failure.h"
#include "protocol/limits.h"
#include "protocol/step_times.h"

#include <stdbool.h>
#include <stdint.h>

#define EBB_LISTED_STEPS 64
#define EBB_REASON_BYTES 200

typedef struct {
    uint64_t steps_on_plan, steps_off_plan, attaches;
    uint64_t warm_up_steps; /* those off plan that came before the first attach */
    /* By part: the most consecutive steps on plan in which every evicted block stayed in its
     * window. Only there does --validate unmap it. */
    uint64_t exact_steps[EBB_MAX_PARTS];
    uint64_t allocations_on_plan, allocations_off_plan;
    uint64_t swapped_bytes, paged_bytes; /* moved both ways, by the plan and on demand */
    uint64_t paged_ahead_bytes;          /* of the second, those copied before they were needed */
    uint64_t recomputed_bytes;           /* of dropped blocks that have been rebuilt */
    uint64_t peak_bytes, limit_bytes;
    uint64_t predicted_bytes; /* 0 without a plan */
    int64_t predicted_step_ns;
    int64_t on_plan_ns, stall_ns; /* summed over the steps on plan */
    ebb_step_times times;
    int64_t gpu;                   /* -1 for the host */
    uint64_t on_device;            /* the three below are set only for a GPU */
    uint64_t host_bytes;           /* peak host memory for swapped blocks */
    uint64_t outside_bytes;        /* peak device memory in use outside the budget */
    uint64_t stale_hits;           /* blocks found in an op's launch arguments but not declared */
    char fault[120];               /* the driver's error, if a kernel or a copy faulted */
    char reason[EBB_REASON_BYTES]; /* why the plan was last detached, or could not be attached */
    uint64_t banned_ops;           /* names of ops that are no longer replayed */
    char ban_reason[120];          /* for the last of those */
    uint64_t plans;                /* made by automatic planning */
    int64_t planning_ns;
    char no_plan[512];                         /* why automatic planning last failed */
    uint64_t off_plan_steps[EBB_LISTED_STEPS]; /* the indices of the first steps off plan */
    /* Why each left the plan; "" if it was never on it. */
    char off_plan_reasons[EBB_LISTED_STEPS][EBB_REASON_BYTES];
    ebb_budget_failure failure; /* the last */
    uint64_t steps_at_failure;
    ebb_rank rank;
    int32_t pid;
    int32_t is_nameless; /* the template could not be expanded; `file` says why */
    char file[4096];     /* the --summary path template, expanded */
} ebb_run_stats;

/* `reason` is why the step left the plan, or NULL if it did not begin on one. */
void ebb_run_stats_count_off_plan(ebb_run_stats *s, const char *reason);

static inline uint64_t ebb_run_stats_steps(const ebb_run_stats *s) {
    return s->steps_on_plan + s->steps_off_plan;
}

static inline uint64_t ebb_run_stats_allocations(const ebb_run_stats *s) {
    return s->allocations_on_plan + s->allocations_off_plan;
}

/* Whether an allocation failed for the budget, and no step has ended since. */
static inline bool ebb_run_stats_ends_in_failure(const ebb_run_stats *s) {
    return s->failure.request_bytes && s->steps_at_failure == ebb_run_stats_steps(s);
}

/* Prints the last allocation that failed for the budget, if any did. It goes after all other
 * closing lines. */
void ebb_run_stats_print_failure(const ebb_run_stats *stats);

/* Prints the closing message to standard error. With `quiet`, only warnings. */
void ebb_run_stats_print(const ebb_run_stats *stats, bool quiet);
void ebb_run_stats_print_gpu(const ebb_run_stats *stats, bool quiet); /* with the GPU's number */

#endif
