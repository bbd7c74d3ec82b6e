/* What a run has done so far. Under `ebbtide run` it lives in a slot of a board, and so outlives
 * any ending. It passes between the library and the command of one build. */
#ifndef EBB_PROTOCOL_RUN_STATS_H
#define EBB_PROTOCOL_RUN_STATS_H

#include "base/rank.h"
#include "protocol/limits.h"
#include "protocol/step_times.h"

#include <stdbool.h>
#include <stdint.h>

#define EBB_LISTED_STEPS 64

typedef struct {
    uint64_t steps_on_plan, steps_off_plan, attaches;
    uint64_t steps_on_part[EBB_MAX_PARTS];
    uint64_t allocations_on_plan, allocations_off_plan;
    uint64_t swapped_bytes, paged_bytes; /* moved both ways, by the plan and on demand */
    uint64_t peak_bytes, limit_bytes;
    uint64_t predicted_bytes; /* 0 without a plan */
    int64_t predicted_step_ns;
    int64_t on_plan_ns, stall_ns; /* summed over the steps on plan */
    ebb_step_times times;
    int64_t gpu;            /* -1 for the host */
    uint64_t on_device;     /* it is a GPU's; the three below are set only then */
    uint64_t host_bytes;    /* the most that held copies */
    uint64_t outside_bytes; /* the most seen in use on the device beside the budget */
    uint64_t stale_hits;    /* blocks in an op's launch arguments that it had not named */
    char fault[120];        /* what the driver said, if a kernel or a copy faulted */
    char reason[120];       /* why it last left the plan, or could not join it */
    uint64_t plans;         /* that were made as it ran */
    int64_t planning_ns;
    char no_plan[512];                         /* why the latest watching has not led to one */
    uint64_t off_plan_steps[EBB_LISTED_STEPS]; /* the numbers of the first, from 0 */
    ebb_rank rank;
    int32_t pid;
    int32_t is_nameless; /* then `file` says why */
    char file[4096];     /* what the process made of a --summary with escapes */
} ebb_run_stats;

static inline void ebb_run_stats_count_off_plan(ebb_run_stats *s) {
    if (s->steps_off_plan < EBB_LISTED_STEPS)
        s->off_plan_steps[s->steps_off_plan] = s->steps_on_plan + s->steps_off_plan;
    s->steps_off_plan++;
}

/* Says what there is to say. With `quiet`, only what went wrong. */
void ebb_run_stats_print(const ebb_run_stats *summary, bool quiet);
void ebb_run_stats_print_gpu(const ebb_run_stats *summary, bool quiet); /* each line names it */

#endif
