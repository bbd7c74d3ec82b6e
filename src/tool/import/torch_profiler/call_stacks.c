#include "tool/import/torch_profiler/call_stacks.h"

#include <stdio.h>

enum { MAX_NESTING = 2000 };

enum {
    FORWARD = 1 << EBB_PHASE_FORWARD,
    BACKWARD = 1 << EBB_PHASE_BACKWARD,
    OPTIMIZER = 1 << EBB_PHASE_OPTIMIZER,
    LOADING = 1 << EBB_PHASE_UNKNOWN,
};

#define ENGINE_PREFIX "autograd::engine::evaluate_function: "

uint32_t ebb_site_of_frames(ebb_names *names, const char *frames) {
    for (const char *end; *frames; frames = end + (*end == ';')) {
        end = strchrnul(frames, ';');
        const char *close = memmem(frames, (size_t)(end - frames), "): ", 3);
        const char *open = close ? memrchr(frames, '(', (size_t)(close - frames)) : NULL;
        if (!open || ebb_is_torch_source(frames, (size_t)(open - frames)))
            continue;
        char site[EBB_SITE_PATH_BYTES + EBB_SITE_FUNCTION_BYTES + 20];
        int path_bytes = (int)EBB_MIN(open - frames, EBB_SITE_PATH_BYTES);
        snprintf(site, sizeof site, "%.*s:%.*s (%.*s)", path_bytes, open - path_bytes,
                 (int)EBB_MIN(close - open - 1, 10), open + 1,
                 (int)EBB_MIN(end - close - 3, EBB_SITE_FUNCTION_BYTES), close + 3);
        return ebb_names_add(names, site);
    }
    return EBB_NONE;
}

static uint8_t find_phases(ebb_kineto_call_kind kind, const char *name) {
    if (kind == EBB_KINETO_CALL_OP) /* torch before 1.10 did not record the engine's own call */
        return ebb_has_prefix(name, "autograd::engine::") ||
                       ebb_has_prefix(name, "torch::autograd::") || strstr(name, "Backward")
                   ? BACKWARD
                   : 0;
    if (kind == EBB_KINETO_CALL_ANNOTATION)
        return ebb_has_prefix(name, "Optimizer.")             ? OPTIMIZER
               : ebb_has_prefix(name, EBB_DATA_LOADER_PREFIX) ? LOADING
                                                              : 0;
    const char *function = strrchr(name, ' ');
    if (function && strcmp(function, " backward") == 0)
        return BACKWARD;
    return ebb_has_prefix(name, "nn.Module: ") || (function && strcmp(function, " forward") == 0)
               ? FORWARD
               : 0;
}

static int by_thread_then_time(const void *left, const void *right) {
    const ebb_kineto_call *a = left, *b = right;
    EBB_ORDER_BY(a->thread, b->thread);
    EBB_ORDER_BY(a->begin_ns, b->begin_ns);
    EBB_ORDER_BY(b->end_ns, a->end_ns);
    return EBB_COMPARE(a->parent, b->parent); /* still holds the call's position in the file */
}

void ebb_kineto_nest_calls(ebb_kineto *kineto, ebb_kineto_call_kind kind) {
    ebb_kineto_calls *calls = &kineto->calls[kind];
    for (uint32_t i = 0; i < calls->count; i++)
        calls->at[i].parent = i;
    EBB_SORT(*calls, by_thread_then_time);
    ebb_map first_named = {0};
    uint8_t *own_phases = EBB_NEW(uint8_t, kineto->names.starts.count);
    uint32_t open = EBB_NONE, depth = 0;
    for (uint32_t i = 0; i < calls->count; i++) {
        ebb_kineto_call *call = &calls->at[i];
        if (ebb_map_get(&first_named, call->name) == EBB_NONE) {
            ebb_map_put(&first_named, call->name, i);
            own_phases[call->name] = find_phases(kind, ebb_name(&kineto->names, call->name));
        }
        /* Limiting the depth bounds the cost of ebb_kineto_call_at. */
        for (; depth && (calls->at[open].thread != call->thread ||
                         calls->at[open].end_ns < call->end_ns || depth == MAX_NESTING);
             depth--)
            open = calls->at[open].parent;
        call->parent = open;
        call->phases = own_phases[call->name] | (depth ? calls->at[open].phases : 0);
        if (depth && call->site == EBB_NONE)
            call->site = calls->at[open].site;
        open = i;
        depth++;
    }
    ebb_map_free(&first_named);
    free(own_phases);
}

const ebb_kineto_call *ebb_kineto_call_at(const ebb_kineto_calls *calls, uint32_t thread,
                                          int64_t time_ns) {
    size_t low = 0, high = calls->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const ebb_kineto_call *call = &calls->at[middle];
        if (call->thread < thread || (call->thread == thread && call->begin_ns <= time_ns))
            low = middle + 1;
        else
            high = middle;
    }
    uint32_t at = low && calls->at[low - 1].thread == thread ? (uint32_t)low - 1 : EBB_NONE;
    while (at != EBB_NONE && calls->at[at].end_ns < time_ns)
        at = calls->at[at].parent;
    return at == EBB_NONE ? NULL : &calls->at[at];
}

const ebb_kineto_call *ebb_kineto_call_root(const ebb_kineto_calls *calls,
                                            const ebb_kineto_call *call) {
    while (call && call->parent != EBB_NONE)
        call = &calls->at[call->parent];
    return call;
}

const char *ebb_strip_autograd_prefix(const char *name) {
    return name + (ebb_has_prefix(name, ENGINE_PREFIX) ? strlen(ENGINE_PREFIX) : 0);
}

/* An optimizer may run the model in a closure, and the backward pass may rerun the forward pass, so
 * backward wins over forward and forward over optimizer. Any other operator counts as forward. */
ebb_block ebb_kineto_site_and_phase(const ebb_kineto *kineto, uint32_t thread, int64_t time_ns,
                                    ebb_trace *trace) {
    const ebb_kineto_call *op = NULL;
    uint32_t site = EBB_NONE;
    uint8_t phases = 0;
    for (size_t kind = 0; kind < EBB_KINETO_CALL_KINDS; kind++) {
        const ebb_kineto_call *call = ebb_kineto_call_at(&kineto->calls[kind], thread, time_ns);
        op = kind == EBB_KINETO_CALL_OP ? call : op;
        site = call && call->site != EBB_NONE ? call->site : site;
        phases |= call ? call->phases : 0;
    }
    op = ebb_kineto_call_root(&kineto->calls[EBB_KINETO_CALL_OP], op);
    ebb_block block = {.site = EBB_NONE};
    if (site != EBB_NONE || op) {
        const char *text = ebb_name(&kineto->names, site != EBB_NONE ? site : op->name);
        block.site = ebb_names_add(&trace->names, ebb_strip_autograd_prefix(text));
    }
    block.phase = phases & BACKWARD           ? EBB_PHASE_BACKWARD
                  : phases & FORWARD          ? EBB_PHASE_FORWARD
                  : phases & OPTIMIZER        ? EBB_PHASE_OPTIMIZER
                  : op && !(phases & LOADING) ? EBB_PHASE_FORWARD
                                              : EBB_PHASE_UNKNOWN;
    return block;
}
