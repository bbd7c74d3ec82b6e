#include "tool/import/torch_snapshot/annotations.h"

#include "tool/import/common/torch_names.h"

/* Only the outermost annotations count: an optimizer may call its parent's step. */
static void read_ranges(const ebb_pickle *p, const char *prefix, ebb_time_ranges *ranges) {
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
        } else if (depth <= 1) { /* the ring buffer may have lost its start */
            EBB_PUSH(*ranges, {depth ? begin_ns : latest_ns, latest_ns});
            depth = 0;
        } else {
            depth--;
        }
    }
}

void ebb_annotations_read(const ebb_pickle *pickle, ebb_annotations *annotations) {
    *annotations = (ebb_annotations){0};
    read_ranges(pickle, EBB_OPTIMIZER_STEP_PREFIX, &annotations->optimizer_steps);
    read_ranges(pickle, EBB_DATA_LOADER_PREFIX, &annotations->batch_loads);
}

void ebb_annotations_free(ebb_annotations *annotations) {
    free(annotations->optimizer_steps.at);
    free(annotations->batch_loads.at);
}

/* The phase that ends each step, judged by the allocations' stacks; or EBB_PHASE_UNKNOWN. */
static uint8_t find_last_phase(ebb_stack_cache *stacks, ebb_pickle_list entries) {
    const ebb_pickle *p = stacks->pickle;
    uint8_t last_phase = EBB_PHASE_UNKNOWN;
    bool forward_seen = false;
    for (size_t i = 0; i < entries.count && last_phase != EBB_PHASE_OPTIMIZER; i++) {
        if (EBB_SNAPSHOT_WORD(p, entries.at[i], action) != EBB_WORD_alloc)
            continue;
        uint8_t phase =
            ebb_stack_analyze(stacks, EBB_SNAPSHOT_LIST(p, entries.at[i], frames)).phase;
        forward_seen |= phase == EBB_PHASE_FORWARD;
        last_phase = forward_seen && phase > EBB_PHASE_FORWARD ? phase : last_phase;
    }
    return last_phase;
}

ebb_snapshot_step_finder ebb_snapshot_step_finder_make(const ebb_annotations *annotations,
                                                       ebb_stack_cache *stacks,
                                                       ebb_pickle_list entries) {
    uint8_t last_phase =
        annotations->optimizer_steps.count ? EBB_PHASE_UNKNOWN : find_last_phase(stacks, entries);
    int64_t first_ns = entries.count ? ebb_snapshot_time_ns(stacks->pickle, entries.at[0]) : 0;
    return ebb_snapshot_step_finder_at(annotations, last_phase, first_ns);
}
