#include "tool/import/torch_profiler/merge.h"

#include "base/radix_sort.h"

/* Kinds of scheduled action. An action's index holds its kind in the low bits and its subject
 * above. */
enum { ALLOC, FREE, STEP_MARK, POOL_CHANGE, KINDS };

typedef struct {
    ebb_merge *merge;
    ebb_trace *trace;
    EBB_VEC(ebb_keyed) actions, uses;
    uint32_t *trace_blocks; /* by merged block; EBB_NONE until it is allocated */
    uint32_t *last_use[2];  /* by merged block: 1 + the last op to read it, and to write it */
    size_t uses_added;
    uint32_t slot;
    int64_t now_ns;
} trace_builder;

static void schedule(trace_builder *w, ebb_merge_position position, size_t subject, uint32_t kind) {
    EBB_PUSH(w->actions, {position, (uint32_t)subject * KINDS + kind});
}

static size_t schedule_marks(trace_builder *w) {
    const ebb_trace *profile = &w->merge->profile;
    size_t count = 0;
    EBB_EACH (event, profile->events)
        if (event->kind == EBB_EVENT_STEP && ebb_merge_covers(w->merge, event->time_ns - 1)) {
            uint32_t slot = ebb_merge_slot_at(w->merge, event->time_ns - 1);
            uint32_t sequence = ebb_merge_has_lifetimes(w->merge)
                                    ? (uint32_t)(event - profile->events.at) + 1
                                    : UINT32_MAX;
            schedule(w, EBB_MERGE_POSITION(slot + slot % 2, sequence), 0, STEP_MARK);
            count++;
        }
    return count;
}

static void schedule_changes(trace_builder *w) {
    const ebb_trace *profile = &w->merge->profile;
    int64_t start_bytes = 0;
    for (size_t i = 0; profile->events.count && i < profile->history.changes.count; i++) {
        const ebb_pool_change *change = &profile->history.changes.at[i];
        int64_t time_ns =
            profile->events.at[EBB_MIN(change->event, profile->events.count - 1)].time_ns;
        if (i < profile->history.initial_changes || time_ns < w->merge->matching->window.begin_ns)
            start_bytes += ebb_reserved_change(change);
        else if (ebb_merge_covers(w->merge, time_ns))
            schedule(w, EBB_MERGE_POSITION(ebb_merge_slot_at(w->merge, time_ns), change->event + 1),
                     i, POOL_CHANGE);
    }
    if (start_bytes > 0)
        EBB_PUSH(w->trace->history.changes,
                 {0, start_bytes, -1, .site = EBB_NONE, .kind = EBB_POOL_RESERVE});
    w->trace->history.initial_changes = w->trace->history.changes.count;
}

/* With only one step, a block that is never freed would count for the whole step. Gradients and the
 * like are freed at its end instead, because the previous step's are already live at its start. */
static void schedule_blocks(trace_builder *w, bool single) {
    EBB_EACH (block, w->merge->blocks) {
        size_t index = (size_t)(block - w->merge->blocks.at);
        bool ends = single && block->alloc_at && block->phase != EBB_PHASE_OPTIMIZER;
        if (block->size_bytes)
            schedule(w, block->alloc_at, index, ALLOC);
        if (block->size_bytes && (ends || block->free_at != EBB_MERGE_NEVER))
            schedule(
                w, EBB_MIN(block->free_at, EBB_MERGE_POSITION(2 * w->merge->ops.count, UINT32_MAX)),
                index, FREE);
    }
}

static ebb_status add_event(trace_builder *w, uint32_t subject, ebb_event_kind kind,
                            ebb_error *err) {
    return ebb_trace_add(w->trace, (ebb_event){w->now_ns, subject, .kind = (uint8_t)kind}, err);
}

static ebb_status add_use(trace_builder *w, ebb_merged_use use, ebb_error *err) {
    uint32_t number = w->trace_blocks[use.block], *last_use = &w->last_use[use.written][use.block];
    if (number == EBB_NONE || w->trace->blocks.at[number].free_event != EBB_NONE ||
        *last_use > use.op)
        return EBB_OK;
    *last_use = use.op + 1;
    return add_event(w, number, use.written ? EBB_EVENT_WRITE : EBB_EVENT_READ, err);
}

static ebb_status advance_to_slot(trace_builder *w, uint32_t slot, ebb_error *err) {
    for (; w->slot < slot; w->slot++) {
        const ebb_merged_op *op = &w->merge->ops.at[w->slot / 2];
        bool ends = w->slot % 2;
        w->now_ns = op->start_ns + (ends ? op->duration_ns : 0);
        EBB_TRY(add_event(w, ends ? 0 : op->name, ends ? EBB_EVENT_OP_END : EBB_EVENT_OP, err));
        for (; w->uses_added < w->uses.count && w->uses.at[w->uses_added].key == w->slot / 2;
             w->uses_added++)
            EBB_TRY(add_use(w, w->merge->uses.at[w->uses.at[w->uses_added].index], err));
    }
    return EBB_OK;
}

static ebb_status add_alloc(trace_builder *w, uint32_t index, ebb_error *err) {
    const ebb_merged_block *from = &w->merge->blocks.at[index];
    ebb_trace *trace = w->trace;
    w->trace_blocks[index] = (uint32_t)trace->blocks.count;
    EBB_TRY(
        ebb_trace_alloc(trace, (ebb_event){.time_ns = w->now_ns}, from->size_bytes, EBB_NONE, err));
    ebb_block *block = &trace->blocks.at[w->trace_blocks[index]];
    block->site = from->site;
    block->phase = from->phase;
    block->no_swap_reasons = from->no_swap_reasons;
    trace->history.initial_blocks += !from->alloc_at;
    return w->slot % 2 ? add_use(w, (ebb_merged_use){w->slot / 2, index, true}, err) : EBB_OK;
}

static ebb_status add_action(trace_builder *w, ebb_keyed action, ebb_error *err) {
    uint32_t subject = action.index / KINDS;
    EBB_TRY(advance_to_slot(w, (uint32_t)(action.key >> 32), err));
    switch (action.index % KINDS) {
    case ALLOC:
        return add_alloc(w, subject, err);
    case FREE:
        return add_event(w, w->trace_blocks[subject], EBB_EVENT_FREE, err);
    case STEP_MARK:
        return add_event(w, 0, EBB_EVENT_STEP, err);
    default: {
        ebb_pool_change change = w->merge->profile.history.changes.at[subject];
        change.event = (uint32_t)w->trace->events.count;
        EBB_PUSH(w->trace->history.changes, change);
        return EBB_OK;
    }
    }
}

static ebb_status add_events(trace_builder *w, ebb_error *err) {
    const ebb_merge *merge = w->merge;
    for (size_t i = 0; i < merge->blocks.count; i++)
        w->trace_blocks[i] = EBB_NONE;
    for (uint32_t i = 0; i < merge->uses.count; i++)
        EBB_PUSH(w->uses, {merge->uses.at[i].op, i});
    ebb_sort_keyed(w->uses.at, w->uses.count);
    schedule_changes(w);
    size_t before = w->actions.count;
    bool single = schedule_marks(w) < 2;
    if (single)
        w->actions.count = before;
    schedule_blocks(w, single);
    ebb_sort_keyed(w->actions.at, w->actions.count);
    EBB_EACH (action, w->actions)
        EBB_TRY(add_action(w, *action, err));
    EBB_TRY(advance_to_slot(w, 2 * (uint32_t)merge->ops.count, err));
    EBB_EACH (work, merge->work) {
        if (work->end_ns > EBB_MAX_TIME_NS)
            return ebb_fail(err, EBB_BAD_INPUT, "the kernels' total duration is too large");
        EBB_PUSH(w->trace->gpu.work, *work);
    }
    return ebb_check_history(w->trace, err);
}

static void add_notes(const ebb_merge *merge, ebb_trace *trace) {
    const ebb_op_matching *matching = merge->matching;
    ebb_error note;
    if (!ebb_merge_has_lifetimes(merge))
        ebb_trace_note(trace,
                       "the profiler trace has no memory events here, so a block is freed after "
                       "its last use and the real peak may be higher; profile with "
                       "profile_memory=True to get real lifetimes");
    else if (!ebb_is_profiled_host(trace))
        EBB_EACH (old, merge->profile.gpu.notes)
            EBB_PUSH(trace->gpu.notes, *old);
    if (ebb_is_profiled_host(trace))
        ebb_trace_note(
            trace,
            "this is CPU memory, and op times include the overhead of ExecutionTraceObserver");
    else if (merge->timed_by_host)
        ebb_trace_note(trace,
                       "the profiler trace has no kernels, so the ops' times are the host's; "
                       "profile with ProfilerActivity.CUDA");
    else
        ebb_trace_note(trace,
                       "an op lasts as long as its work on the main stream, so a step's time "
                       "leaves out the GPU's idle time");
    ebb_error_set(
        &note, "%zu of the execution trace's %zu operators were found in the profiler trace, by %s",
        matching->matched, matching->operators, matching->by_id ? "id" : "name and order");
    if (!matching->by_id || matching->matched < matching->operators)
        ebb_trace_note(trace, note.message);
}

static ebb_status write_trace(ebb_merge *merge, ebb_trace *trace, ebb_error *err) {
    ebb_trace *profile = &merge->profile;
    *trace = (ebb_trace){profile->origin, .names = profile->names,
                         .gpu = {profile->gpu.ordinal, profile->gpu.name, .complete = true},
                         .history = {.capacity_bytes = profile->history.capacity_bytes,
                                     .records = profile->history.records,
                                     .host_records = profile->history.host_records}};
    trace->origin.source = EBB_SOURCE_EXECUTION;
    profile->names = (ebb_names){0};
    add_notes(merge, trace);
    ebb_kineto_note_damage(merge->kineto, trace);
    size_t count = merge->blocks.count;
    trace_builder w = {merge, trace, .trace_blocks = EBB_NEW(uint32_t, count),
                       .last_use = {EBB_NEW(uint32_t, count), EBB_NEW(uint32_t, count)}};
    ebb_status status = add_events(&w, err);
    free(w.actions.at);
    free(w.uses.at);
    free(w.trace_blocks);
    free(w.last_use[0]);
    free(w.last_use[1]);
    return status;
}

static ebb_status merge_device(ebb_merge merge, uint32_t device, ebb_traces *traces,
                               ebb_error *err) {
    ebb_status status = ebb_kineto_to_trace(merge.kineto, device, &merge.profile, err);
    if (status == EBB_OK) {
        ebb_merge_ops(&merge);
        ebb_merge_blocks(&merge);
    }
    if (status == EBB_OK && merge.uses.count) {
        EBB_PUSH(*traces, {0});
        status = write_trace(&merge, &traces->at[traces->count - 1], err);
    }
    ebb_trace_free(&merge.profile);
    free(merge.node_ops);
    free(merge.ops.at);
    free(merge.work.at);
    free(merge.blocks.at);
    free(merge.uses.at);
    return status;
}

ebb_status ebb_merge_traces(const ebb_execution_trace *execution, ebb_kineto *kineto,
                            ebb_traces *traces, ebb_error *err) {
    uint32_t busiest = 0;
    for (uint32_t gpu = 0; gpu < EBB_HOST_ORDINAL; gpu++)
        if (execution->tensor_counts[gpu] > execution->tensor_counts[busiest])
            busiest = gpu;
    if (execution->tensor_counts[busiest])
        ebb_kineto_reassign_work(kineto, busiest);
    size_t before = traces->count;
    ebb_op_matching matching;
    ebb_status status = ebb_match_ops(execution, kineto, &matching, err);
    for (uint32_t device = 0; status == EBB_OK && device < EBB_KINETO_DEVICES; device++)
        if (execution->tensor_counts[device])
            status = merge_device((ebb_merge){execution, kineto, .matching = &matching}, device,
                                  traces, err);
    free(matching.calls);
    return status == EBB_OK && traces->count == before
               ? ebb_fail(err, EBB_BAD_INPUT, "none of their operators uses a tensor")
               : status;
}
