#include "tool/diagnosis/diagnosis.h"

const char *const ebb_cause_names[] = {NULL, "live", "fragmentation", "leak", "outside", "limit"};

/* The most that a failed request asks of the driver beyond its size, and what a CUDA context and
 * its libraries commonly take. */
#define SEGMENT_SLACK_BYTES (20 << 20)
#define USUAL_OUTSIDE_BYTES (INT64_C(1) << 30)

static ebb_cause cause_of_oom(const ebb_diagnosis *d) {
    const ebb_oom *oom = &d->oom;
    int64_t shortfall_bytes = oom->need_bytes - oom->available_bytes;
    if (oom->change->device_free_bytes >= (int64_t)oom->change->size_bytes + SEGMENT_SLACK_BYTES)
        return EBB_CAUSE_LIMIT;
    if (d->growth.total_bytes > EBB_MAX(shortfall_bytes, oom->breakdown.live_bytes / 20))
        return EBB_CAUSE_LEAK;
    /* Cached bytes under 0.5% of the available memory do not count as fragmentation. */
    if (shortfall_bytes <= 0 && oom->breakdown.cached_bytes >= oom->available_bytes / 200)
        return EBB_CAUSE_FRAGMENTATION;
    int64_t unusual_bytes = oom->breakdown.outside_bytes - USUAL_OUTSIDE_BYTES;
    return unusual_bytes > EBB_MAX(shortfall_bytes, oom->available_bytes / 10) ? EBB_CAUSE_OUTSIDE
                                                                               : EBB_CAUSE_LIVE;
}

static ebb_cause find_cause(const ebb_trace *trace, const ebb_diagnosis *d) {
    const ebb_memory_summary *memory = &d->memory;
    if (d->oom.change)
        return cause_of_oom(d);
    if (ebb_trace_ends_in_failure(trace))
        return EBB_CAUSE_LIMIT;
    if (!trace->blocks.count)
        return EBB_CAUSE_NONE;
    if (d->growth.step_bytes > (int64_t)trace->peak_load_bytes / 1000)
        return EBB_CAUSE_LEAK;
    /* If the pool never grew, its size may be due to something before the trace. */
    int64_t reserved_bytes = memory->most_reserved.reserved_bytes;
    return reserved_bytes > memory->start.reserved_bytes &&
                   reserved_bytes - memory->peak_held_bytes > reserved_bytes / 6
               ? EBB_CAUSE_FRAGMENTATION
               : EBB_CAUSE_LIVE;
}

void ebb_diagnose(const ebb_trace *trace, const ebb_steps *steps, ebb_diagnosis *diagnosis) {
    ebb_memory_summary_make(trace, &diagnosis->memory);
    ebb_oom_analyze(trace, &diagnosis->oom);
    ebb_growth_measure(trace, steps, &diagnosis->growth);
    ebb_role_classifier_make(trace, &diagnosis->growth, &diagnosis->roles);
    diagnosis->cause = find_cause(trace, diagnosis);
}

void ebb_diagnosis_free(ebb_diagnosis *diagnosis) {
    free(diagnosis->oom.holders.at);
    free(diagnosis->growth.steps.at);
    ebb_role_classifier_free(&diagnosis->roles);
}
