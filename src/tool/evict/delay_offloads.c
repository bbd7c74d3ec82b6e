#include "tool/evict/delay_offloads.h"

#include "base/binary_search.h"
#include "tool/sim/memory_loads.h"
#include "tool/sim/replay.h"

#include <math.h>

/* A copy is queued this much early, in case the link is faster than measured. */
#define LEAD_NS 1e6

/* The last op that ends in time. A persistent block's swap must begin in the first step. */
static uint32_t latest_op(const ebb_cycle *cycle, const ebb_replay_times *times,
                          const ebb_swap *swap, ebb_copy_times copy) {
    uint32_t count = (uint32_t)cycle->ops.count, end = swap->out_by;
    if (cycle->blocks.at[swap->block].life == EBB_LIFE_PERSISTENT)
        end = EBB_MIN(end, EBB_MAX(count, swap->out_after + 1));
    double latest_ns = copy.begin_ns - LEAD_NS;
    uint32_t next = swap->out_after + 1;
    return swap->out_after +
           (uint32_t)EBB_PARTITION_POINT(
               i, end - next, ebb_ready_ns(cycle, times, next + (uint32_t)i + 1) <= latest_ns);
}

void ebb_delay_offloads(ebb_plan *plan) {
    const ebb_cycle *cycle = plan->cycle;
    ebb_replay_times times = {EBB_NEW(double, cycle->ops.count + 1),
                              EBB_NEW(ebb_copy_times, 2 * plan->swaps.count)};
    double step_ns = ebb_replay(cycle, &plan->swaps, &plan->link, &times);
    ebb_swaps delayed = ebb_swaps_copy(&plan->swaps);
    for (size_t i = 0; i < delayed.count; i++)
        delayed.at[i].out_after =
            latest_op(cycle, &times, &delayed.at[i],
                      ebb_times_of_copy(cycle, &times, &plan->swaps, i, EBB_OUT));
    bool as_fast = llround(ebb_replay(cycle, &delayed, &plan->link, NULL)) == llround(step_ns);
    free(as_fast ? plan->swaps.at : delayed.at);
    if (as_fast) {
        plan->swaps = delayed;
        plan->host_bytes = ebb_host_peak_bytes(cycle, &delayed);
    }
    free(times.starts_ns);
    free(times.copies);
}
