#include "tool/import/torch_snapshot/annotations.h"

#include "tool/import/common/torch_names.h"

/* Only the outermost count: an optimizer may call its parent's step. */
static void read_periods(const ebb_pickle *p, const char *prefix, ebb_time_ranges *periods) {
    ebb_pickle_list all = EBB_SNAPSHOT_LIST(p, p->root, external_annotations);
    int64_t begin_ns = 0, latest_ns = 0;
    size_t depth = 0;
    for (size_t i = 0; i < all.count; i++) {
        uint32_t name = EBB_SNAPSHOT_WORD(p, all.at[i], name);
        if (name == EBB_NONE || !ebb_has_prefix(ebb_name(&p->texts, name), prefix))
            continue;
        latest_ns = EBB_MAX(latest_ns, ebb_snapshot_time_ns(p, all.at[i]));
        if (EBB_SNAPSHOT_WORD(p, all.at[i], stage) == EBB_WORD_START) {
            begin_ns = depth++ ? begin_ns : latest_ns;
        } else if (depth <= 1) { /* the ring may have lost its start */
            EBB_PUSH(*periods, {depth ? begin_ns : latest_ns, latest_ns});
            depth = 0;
        } else {
            depth--;
        }
    }
}

void ebb_annotations_read(const ebb_pickle *pickle, ebb_annotations *annotations) {
    *annotations = (ebb_annotations){0};
    read_periods(pickle, EBB_OPTIMIZER_STEP_PREFIX, &annotations->updates);
    read_periods(pickle, EBB_DATA_LOADER_PREFIX, &annotations->fetches);
}

void ebb_annotations_free(ebb_annotations *annotations) {
    free(annotations->updates.at);
    free(annotations->fetches.at);
}

static uint8_t closing_phase(ebb_stack_cache *stacks, ebb_pickle_list entries) {
    const ebb_pickle *p = stacks->pickle;
    uint8_t closing = EBB_PHASE_UNKNOWN;
    bool begun = false;
    for (size_t i = 0; i < entries.count && closing != EBB_PHASE_OPTIMIZER; i++) {
        if (EBB_SNAPSHOT_WORD(p, entries.at[i], action) != EBB_WORD_alloc)
            continue;
        uint8_t phase =
            ebb_stack_analyze(stacks, EBB_SNAPSHOT_LIST(p, entries.at[i], frames)).phase;
        begun |= phase == EBB_PHASE_FORWARD;
        closing = begun && phase > EBB_PHASE_FORWARD ? phase : closing;
    }
    return closing;
}

ebb_snapshot_step_finder ebb_snapshot_step_finder_make(const ebb_annotations *annotations,
                                                       ebb_stack_cache *stacks,
                                                       ebb_pickle_list entries) {
    ebb_snapshot_step_finder pacer = {.updates = &annotations->updates};
    const ebb_time_ranges *sign = pacer.updates;
    if (!sign->count) {
        pacer.closing = closing_phase(stacks, entries);
        if (!pacer.closing && annotations->fetches.count > 1)
            sign = pacer.fetches = &annotations->fetches;
    }
    int64_t first_ns = entries.count ? ebb_snapshot_time_ns(stacks->pickle, entries.at[0]) : 0;
    while (pacer.next < sign->count && sign->at[pacer.next].end_ns < first_ns)
        pacer.next++;
    if (pacer.fetches && !pacer.next) /* before the first batch there is only set-up */
        pacer.next = 1;
    return pacer;
}

bool ebb_snapshot_step_ends_by_time(ebb_snapshot_step_finder *pacer, int64_t time_ns,
                                    int64_t *end_ns) {
    const ebb_time_ranges *sign = pacer->fetches ? pacer->fetches : pacer->updates;
    bool ended = false;
    for (; pacer->next < sign->count; pacer->next++) {
        const ebb_time_range *period = &sign->at[pacer->next];
        int64_t at_ns = pacer->fetches ? period->begin_ns : period->end_ns;
        if (at_ns >= time_ns)
            break;
        *end_ns = ended ? *end_ns : at_ns;
        ended = true;
    }
    return ended;
}

bool ebb_snapshot_step_ends_by_phase(ebb_snapshot_step_finder *pacer, bool has_frames,
                                     int64_t time_ns, uint8_t *phase) {
    bool updating = !pacer->fetches && pacer->next < pacer->updates->count &&
                    pacer->updates->at[pacer->next].begin_ns <= time_ns;
    if (*phase == EBB_PHASE_UNKNOWN && updating)
        *phase = EBB_PHASE_OPTIMIZER;
    else if (!has_frames && pacer->phase == EBB_PHASE_BACKWARD) /* its thread runs no Python */
        *phase = EBB_PHASE_BACKWARD;
    bool ended =
        pacer->closing && pacer->begun && pacer->phase == pacer->closing && *phase != pacer->phase;
    pacer->begun = (pacer->begun && !ended) || *phase == EBB_PHASE_FORWARD;
    pacer->phase = *phase;
    return ended;
}

bool ebb_snapshot_step_ends_at_last_entry(ebb_snapshot_step_finder *pacer, bool failed,
                                          int64_t *end_ns) {
    if (!pacer->closing && !pacer->fetches)
        return ebb_snapshot_step_ends_by_time(pacer, INT64_MAX, end_ns);
    return !failed && (pacer->fetches || (pacer->begun && pacer->phase == pacer->closing));
}
