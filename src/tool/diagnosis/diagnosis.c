#include "tool/diagnosis/diagnosis.h"

const char *const ebb_cause_names[] = {NULL, "live", "fragmentation", "leak", "outside", "limit"};

/* The most that a failed request asks of the driver beyond its size, and what a CUDA context and
 * its libraries commonly take. */
#define SEGMENT_SLACK_BYTES (20 << 20)
#define USUAL_OUTSIDE_BYTES (INT64_C(1) << 30)

static ebb_cause cause_of_failure(const ebb_diagnosis *d) {
    const ebb_failure *failure = &d->failure;
    int64_t short_bytes = failure->need_bytes - failure->room_bytes;
    if (failure->change->device_free_bytes >=
        (int64_t)failure->change->size_bytes + SEGMENT_SLACK_BYTES)
        return EBB_CAUSE_LIMIT;
    if (d->growth.total_bytes > EBB_MAX(short_bytes, failure->ledger.live_bytes / 20))
        return EBB_CAUSE_LEAK;
    /* Spare bytes that are fewer than a new segment would waste are no fragmentation. */
    if (short_bytes <= 0 && failure->ledger.cached_bytes >= failure->room_bytes / 200)
        return EBB_CAUSE_FRAGMENTATION;
    int64_t unusual_bytes = failure->ledger.outside_bytes - USUAL_OUTSIDE_BYTES;
    return unusual_bytes > EBB_MAX(short_bytes, failure->room_bytes / 10) ? EBB_CAUSE_OUTSIDE
                                                                          : EBB_CAUSE_LIVE;
}

static ebb_cause find_cause(const ebb_trace *trace, const ebb_diagnosis *d) {
    const ebb_accounts *accounts = &d->accounts;
    if (d->failure.change)
        return cause_of_failure(d);
    if (!trace->blocks.count)
        return EBB_CAUSE_NONE;
    if (d->growth.step_bytes > (int64_t)trace->peak_load_bytes / 1000)
        return EBB_CAUSE_LEAK;
    /* A pool that never grew may be as large as it is for something before the trace. */
    int64_t reserved_bytes = accounts->fullest.reserved_bytes;
    return reserved_bytes > accounts->start.reserved_bytes &&
                   reserved_bytes - accounts->peak_held_bytes > reserved_bytes / 6
               ? EBB_CAUSE_FRAGMENTATION
               : EBB_CAUSE_LIVE;
}

void ebb_diagnose(const ebb_trace *trace, const ebb_steps *steps, ebb_diagnosis *diagnosis) {
    ebb_accounts_make(trace, &diagnosis->accounts);
    ebb_failure_examine(trace, &diagnosis->failure);
    ebb_growth_measure(trace, steps, &diagnosis->growth);
    ebb_kinds_make(trace, &diagnosis->growth, &diagnosis->kinds);
    diagnosis->cause = find_cause(trace, diagnosis);
}

void ebb_diagnosis_free(ebb_diagnosis *diagnosis) {
    free(diagnosis->failure.holders.at);
    free(diagnosis->growth.steps.at);
    ebb_kinds_free(&diagnosis->kinds);
}
