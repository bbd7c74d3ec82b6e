#include "tool/steps/snapshot_steps.h"

ebb_snapshot_step_finder ebb_snapshot_step_finder_at(const ebb_annotations *annotations,
                                                     uint8_t last_phase, int64_t first_ns) {
    ebb_snapshot_step_finder finder = {&annotations->optimizer_steps, .last_phase = last_phase};
    const ebb_time_ranges *ranges = finder.optimizer_steps;
    if (!ranges->count && !last_phase && annotations->batch_loads.count > 1)
        ranges = finder.batch_loads = &annotations->batch_loads;
    while (finder.next < ranges->count && ranges->at[finder.next].end_ns < first_ns)
        finder.next++;
    if (finder.batch_loads && !finder.next) /* before the first batch there is only set-up */
        finder.next = 1;
    return finder;
}

bool ebb_snapshot_step_ends_by_time(ebb_snapshot_step_finder *finder, int64_t time_ns,
                                    int64_t *end_ns) {
    const ebb_time_ranges *ranges =
        finder->batch_loads ? finder->batch_loads : finder->optimizer_steps;
    bool ended = false;
    for (; finder->next < ranges->count; finder->next++) {
        const ebb_time_range *range = &ranges->at[finder->next];
        int64_t at_ns = finder->batch_loads ? range->begin_ns : range->end_ns;
        if (at_ns >= time_ns)
            break;
        *end_ns = ended ? *end_ns : at_ns;
        ended = true;
    }
    return ended;
}

bool ebb_snapshot_step_ends_by_phase(ebb_snapshot_step_finder *finder, bool has_frames,
                                     int64_t time_ns, uint8_t *phase) {
    bool in_optimizer = !finder->batch_loads && finder->next < finder->optimizer_steps->count &&
                        finder->optimizer_steps->at[finder->next].begin_ns <= time_ns;
    if (*phase == EBB_PHASE_UNKNOWN && in_optimizer)
        *phase = EBB_PHASE_OPTIMIZER;
    else if (!has_frames && finder->phase == EBB_PHASE_BACKWARD) /* its thread runs no Python */
        *phase = EBB_PHASE_BACKWARD;
    bool ended = finder->last_phase && finder->forward_seen &&
                 finder->phase == finder->last_phase && *phase != finder->phase;
    finder->forward_seen = (finder->forward_seen && !ended) || *phase == EBB_PHASE_FORWARD;
    finder->phase = *phase;
    return ended;
}

bool ebb_snapshot_step_ends_at_last_entry(ebb_snapshot_step_finder *finder, bool failed,
                                          int64_t *end_ns) {
    if (!finder->last_phase && !finder->batch_loads)
        return ebb_snapshot_step_ends_by_time(finder, INT64_MAX, end_ns);
    return !failed &&
           (finder->batch_loads || (finder->forward_seen && finder->phase == finder->last_phase));
}
