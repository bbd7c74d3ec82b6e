#include "tool/diagnosis/tensor_roles.h"

#include "base/binary_search.h"

#include <string.h>

enum { TEMPORARY_ALLOCATIONS = 4 }; /* a temporary is freed within this many allocations */

const char *const ebb_role_names[] = {
    "weights",   "gradients",          "optimizer state",     "activations",
    "workspace", "from earlier steps", "older than the trace"};

/* A few forward ops have "backward" in their names too. So the forward pass is taken to end with
 * the longest run of other names that comes before a tenth of the step's backward ops. */
static size_t end_of_forward(const ebb_role_classifier *c, const bool *is_backward, size_t step) {
    if (c->has_phases) /* names are not used */
        return 0;
    const ebb_event *events = c->trace->events.at;
    const ebb_step_memory *steps = c->growth->steps.at;
    size_t begin = step ? steps[step - 1].end : 0, found = begin, named = 0;
    size_t end = step < c->growth->steps.count ? steps[step].end : c->trace->events.count;
    for (size_t i = begin; i < end; i++)
        named += events[i].kind == EBB_EVENT_OP && is_backward[events[i].subject];
    for (size_t i = begin, seen = 0, run = 0, longest = 0; i < end && seen <= named / 10; i++) {
        if (events[i].kind != EBB_EVENT_OP)
            continue;
        bool backward = is_backward[events[i].subject];
        if (backward && run > longest) {
            longest = run;
            found = i;
        }
        seen += backward;
        run = backward ? 0 : run + 1;
    }
    return found;
}

static void find_backward_passes(ebb_role_classifier *c) {
    const ebb_trace *trace = c->trace;
    bool *is_backward = EBB_NEW(bool, trace->names.starts.count);
    for (uint32_t i = 0; !c->has_phases && i < trace->names.starts.count; i++)
        is_backward[i] = strcasestr(ebb_name(&trace->names, i), "backward");
    bool open = false;
    size_t forward_end = end_of_forward(c, is_backward, 0);
    for (size_t i = trace->history.initial_blocks, step = 0; i < trace->events.count; i++) {
        const ebb_event *event = &trace->events.at[i];
        bool is_alloc = event->kind == EBB_EVENT_ALLOC;
        uint8_t phase = is_alloc ? trace->blocks.at[event->subject].phase : EBB_PHASE_UNKNOWN;
        if (phase == EBB_PHASE_FORWARD)
            c->first_forward = EBB_MIN(c->first_forward, i);
        if (step < c->growth->steps.count && i == c->growth->steps.at[step].end) {
            open = false;
            forward_end = end_of_forward(c, is_backward, ++step);
        }
        bool backward =
            phase == EBB_PHASE_BACKWARD ||
            (event->kind == EBB_EVENT_OP && is_backward[event->subject] && i >= forward_end);
        if (backward && !open)
            EBB_PUSH(c->backward_passes, {i, i + 1});
        open = backward || (open && phase == EBB_PHASE_UNKNOWN);
        if (open && is_alloc && (backward || !c->has_phases))
            c->backward_passes.at[c->backward_passes.count - 1].end = i + 1;
    }
    free(is_backward);
}

/* An optimizer's block replaces a weight of the same size that is freed before the next
 * allocation. */
static void find_replaced_weights(ebb_role_classifier *c) {
    const ebb_trace *trace = c->trace;
    const ebb_block *blocks = trace->blocks.at;
    uint32_t latest = 0;
    EBB_EACH (event, trace->events) {
        uint32_t block = event->subject;
        if (event->kind == EBB_EVENT_ALLOC && blocks[latest = block].alloc_event < c->first_forward)
            ebb_map_put(&c->early_sizes, blocks[block].size_bytes, 0);
        if (event->kind == EBB_EVENT_FREE && blocks[latest].phase == EBB_PHASE_OPTIMIZER &&
            blocks[latest].size_bytes == blocks[block].size_bytes)
            c->replaces_weights[latest] |=
                c->replaces_weights[block] || blocks[block].phase == EBB_PHASE_SETUP;
    }
}

void ebb_role_classifier_make(const ebb_trace *trace, const ebb_growth *growth,
                              ebb_role_classifier *roles) {
    *roles = (ebb_role_classifier){trace, growth, .first_forward = SIZE_MAX};
    EBB_EACH (block, trace->blocks)
        roles->has_phases |= block->phase != EBB_PHASE_UNKNOWN;
    find_backward_passes(roles);
    roles->replaces_weights = EBB_NEW(bool, trace->blocks.count);
    if (roles->has_phases)
        find_replaced_weights(roles);
}

void ebb_role_classifier_free(ebb_role_classifier *roles) {
    free(roles->backward_passes.at);
    free(roles->replaces_weights);
    ebb_map_free(&roles->early_sizes);
}

bool ebb_can_classify_roles(const ebb_role_classifier *roles) {
    return roles->has_phases || roles->growth->steps.count;
}

/* The first backward pass that has not ended by an event, or NULL. */
static const ebb_event_range *pass_from(const ebb_role_classifier *c, size_t event) {
    size_t low =
        EBB_PARTITION_POINT(i, c->backward_passes.count, c->backward_passes.at[i].end <= event);
    return low < c->backward_passes.count ? &c->backward_passes.at[low] : NULL;
}

ebb_phase ebb_phase_at(const ebb_role_classifier *roles, size_t event) {
    const ebb_trace *trace = roles->trace;
    for (size_t i = EBB_MIN(event + 1, trace->events.count); roles->has_phases && i-- > 0;)
        if (trace->events.at[i].kind == EBB_EVENT_ALLOC)
            return i < trace->history.initial_blocks
                       ? EBB_PHASE_UNKNOWN
                       : (ebb_phase)trace->blocks.at[trace->events.at[i].subject].phase;
    return EBB_PHASE_UNKNOWN;
}

static bool is_temporary(const ebb_trace *trace, uint32_t block) {
    size_t later = EBB_MIN(block + (size_t)TEMPORARY_ALLOCATIONS, trace->blocks.count - 1);
    return trace->blocks.at[block].free_event < trace->blocks.at[later].alloc_event;
}

static ebb_tensor_role role_of_initial_block(const ebb_block *block) {
    static const ebb_tensor_role by_phase[] = {EBB_ROLE_BEFORE_TRACE, EBB_ROLE_WEIGHTS,
                                               EBB_ROLE_ACTIVATIONS, EBB_ROLE_GRADIENTS,
                                               EBB_ROLE_OPTIMIZER};
    return by_phase[block->phase];
}

ebb_tensor_role ebb_role_of(const ebb_role_classifier *roles, uint32_t block) {
    const ebb_trace *trace = roles->trace;
    const ebb_growth *growth = roles->growth;
    const ebb_block *b = &trace->blocks.at[block];
    const ebb_event_range *pass = pass_from(roles, b->alloc_event);
    bool never_freed = b->free_event == EBB_NONE, in_pass = pass && pass->begin <= b->alloc_event;
    size_t step = ebb_steps_before(growth, b->alloc_event);
    size_t outlived = ebb_steps_before(growth, b->free_event) - step; /* ends of steps */
    bool lives_to_end = outlived >= 2 && step + outlived == growth->steps.count;
    if (ebb_map_get(&growth->older, b->alloc_event) != EBB_NONE)
        return EBB_ROLE_RETAINED;
    if (block < trace->history.initial_blocks)
        return role_of_initial_block(b);
    if (b->phase == EBB_PHASE_SETUP)
        return is_temporary(trace, block) ? EBB_ROLE_WORKSPACE : EBB_ROLE_WEIGHTS;
    if (roles->replaces_weights[block])
        return EBB_ROLE_WEIGHTS;
    bool meets_pass =
        pass && !in_pass && b->free_event > pass->begin; /* e.g. from its constructor */
    if (b->phase == EBB_PHASE_OPTIMIZER)
        return never_freed || outlived || meets_pass ? EBB_ROLE_OPTIMIZER : EBB_ROLE_WORKSPACE;
    if (ebb_is_retained(growth, b))
        return EBB_ROLE_RETAINED;
    if (in_pass && lives_to_end &&
        !roles->has_phases) /* names do not show where the optimizer begins */
        return EBB_ROLE_OPTIMIZER;
    /* A library such as cuBLAS keeps the workspace that it took in its first call. */
    if (lives_to_end && (b->phase == EBB_PHASE_FORWARD ||
                         (in_pass && ebb_map_get(&roles->early_sizes, b->size_bytes) == EBB_NONE)))
        return EBB_ROLE_WORKSPACE;
    if (in_pass)
        return b->free_event >= pass->end ? EBB_ROLE_GRADIENTS : EBB_ROLE_WORKSPACE;
    bool early =
        roles->has_phases ? b->alloc_event < roles->first_forward : growth->steps.count == 1;
    if (lives_to_end || (never_freed && early))
        return EBB_ROLE_WEIGHTS;
    bool saved = pass ? b->free_event > pass->begin : !is_temporary(trace, block);
    return saved ? EBB_ROLE_ACTIVATIONS : EBB_ROLE_WORKSPACE;
}
