#include "tool/import/torch_profiler/merge.h"

#include "base/radix_sort.h"

/* What happens at a moment: its kind is in the low bits of its index, and its subject above. */
enum { BIRTH, DEATH, MARK, CHANGE, KINDS };

typedef struct {
    ebb_merge *join;
    ebb_trace *trace;
    EBB_VEC(ebb_keyed) happenings, uses;
    uint32_t *numbers;    /* by the join's block: the trace's, or EBB_NONE before its birth */
    uint32_t *touched[2]; /* by the same: 1 more than the last op that read it, and that wrote it */
    size_t uses_made;
    uint32_t slot;
    int64_t now_ns;
} writer;

static void schedule(writer *w, ebb_merge_position moment, size_t subject, uint32_t kind) {
    EBB_PUSH(w->happenings, {moment, (uint32_t)subject * KINDS + kind});
}

static size_t schedule_marks(writer *w) {
    const ebb_trace *profile = &w->join->profile;
    size_t count = 0;
    EBB_EACH (event, profile->events)
        if (event->kind == EBB_EVENT_STEP && ebb_merge_covers(w->join, event->time_ns - 1)) {
            uint32_t slot = ebb_merge_slot_at(w->join, event->time_ns - 1);
            uint32_t rank = ebb_merge_has_lifetimes(w->join)
                                ? (uint32_t)(event - profile->events.at) + 1
                                : UINT32_MAX;
            schedule(w, EBB_MERGE_POSITION(slot + slot % 2, rank), 0, MARK);
            count++;
        }
    return count;
}

static void schedule_changes(writer *w) {
    const ebb_trace *profile = &w->join->profile;
    int64_t start_bytes = 0;
    for (size_t i = 0; profile->events.count && i < profile->history.changes.count; i++) {
        const ebb_pool_change *change = &profile->history.changes.at[i];
        int64_t time_ns =
            profile->events.at[EBB_MIN(change->event, profile->events.count - 1)].time_ns;
        if (i < profile->history.initial_changes || time_ns < w->join->matching->window.begin_ns)
            start_bytes += ebb_reserved_change(change);
        else if (ebb_merge_covers(w->join, time_ns))
            schedule(w, EBB_MERGE_POSITION(ebb_merge_slot_at(w->join, time_ns), change->event + 1),
                     i, CHANGE);
    }
    if (start_bytes > 0)
        EBB_PUSH(w->trace->history.changes,
                 {0, start_bytes, -1, .site = EBB_NONE, .kind = EBB_POOL_RESERVE});
    w->trace->history.initial_changes = w->trace->history.changes.count;
}

/* In a single step, what is never freed counts for all of it. Gradients and the like are freed at
 * its end instead, since those of the step before stand for them at its start. */
static void schedule_blocks(writer *w, bool single) {
    EBB_EACH (block, w->join->blocks) {
        size_t index = (size_t)(block - w->join->blocks.at);
        bool ends = single && block->born && block->phase != EBB_PHASE_OPTIMIZER;
        if (block->size_bytes)
            schedule(w, block->born, index, BIRTH);
        if (block->size_bytes && (ends || block->died != EBB_MERGE_NEVER))
            schedule(w,
                     EBB_MIN(block->died, EBB_MERGE_POSITION(2 * w->join->ops.count, UINT32_MAX)),
                     index, DEATH);
    }
}

static ebb_status add_event(writer *w, uint32_t subject, ebb_event_kind kind, ebb_error *err) {
    return ebb_trace_add(w->trace, (ebb_event){w->now_ns, subject, .kind = (uint8_t)kind}, err);
}

static ebb_status add_use(writer *w, ebb_merged_use use, ebb_error *err) {
    uint32_t number = w->numbers[use.block], *touched = &w->touched[use.written][use.block];
    if (number == EBB_NONE || w->trace->blocks.at[number].free_event != EBB_NONE ||
        *touched > use.op)
        return EBB_OK;
    *touched = use.op + 1;
    return add_event(w, number, use.written ? EBB_EVENT_WRITE : EBB_EVENT_READ, err);
}

static ebb_status reach_slot(writer *w, uint32_t slot, ebb_error *err) {
    for (; w->slot < slot; w->slot++) {
        const ebb_merged_op *op = &w->join->ops.at[w->slot / 2];
        bool ends = w->slot % 2;
        w->now_ns = op->start_ns + (ends ? op->duration_ns : 0);
        EBB_TRY(add_event(w, ends ? 0 : op->name, ends ? EBB_EVENT_OP_END : EBB_EVENT_OP, err));
        for (; w->uses_made < w->uses.count && w->uses.at[w->uses_made].key == w->slot / 2;
             w->uses_made++)
            EBB_TRY(add_use(w, w->join->uses.at[w->uses.at[w->uses_made].index], err));
    }
    return EBB_OK;
}

static ebb_status add_birth(writer *w, uint32_t index, ebb_error *err) {
    const ebb_merged_block *from = &w->join->blocks.at[index];
    ebb_trace *trace = w->trace;
    w->numbers[index] = (uint32_t)trace->blocks.count;
    EBB_TRY(
        ebb_trace_alloc(trace, (ebb_event){.time_ns = w->now_ns}, from->size_bytes, EBB_NONE, err));
    ebb_block *block = &trace->blocks.at[w->numbers[index]];
    block->site = from->site;
    block->phase = from->phase;
    block->no_swap_reasons = from->stays;
    trace->history.initial_blocks += !from->born;
    return w->slot % 2 ? add_use(w, (ebb_merged_use){w->slot / 2, index, true}, err) : EBB_OK;
}

static ebb_status add_happening(writer *w, ebb_keyed happening, ebb_error *err) {
    uint32_t subject = happening.index / KINDS;
    EBB_TRY(reach_slot(w, (uint32_t)(happening.key >> 32), err));
    switch (happening.index % KINDS) {
    case BIRTH:
        return add_birth(w, subject, err);
    case DEATH:
        return add_event(w, w->numbers[subject], EBB_EVENT_FREE, err);
    case MARK:
        return add_event(w, 0, EBB_EVENT_STEP, err);
    default: {
        ebb_pool_change change = w->join->profile.history.changes.at[subject];
        change.event = (uint32_t)w->trace->events.count;
        EBB_PUSH(w->trace->history.changes, change);
        return EBB_OK;
    }
    }
}

static ebb_status add_events(writer *w, ebb_error *err) {
    const ebb_merge *join = w->join;
    for (size_t i = 0; i < join->blocks.count; i++)
        w->numbers[i] = EBB_NONE;
    for (uint32_t i = 0; i < join->uses.count; i++)
        EBB_PUSH(w->uses, {join->uses.at[i].op, i});
    ebb_sort_keyed(w->uses.at, w->uses.count);
    schedule_changes(w);
    size_t before = w->happenings.count;
    bool single = schedule_marks(w) < 2;
    if (single)
        w->happenings.count = before;
    schedule_blocks(w, single);
    ebb_sort_keyed(w->happenings.at, w->happenings.count);
    EBB_EACH (happening, w->happenings)
        EBB_TRY(add_happening(w, *happening, err));
    EBB_TRY(reach_slot(w, 2 * (uint32_t)join->ops.count, err));
    EBB_EACH (work, join->work) {
        if (work->end_ns > EBB_MAX_TIME_NS)
            return ebb_fail(err, EBB_BAD_INPUT,
                            "its kernels take too long to count in nanoseconds");
        EBB_PUSH(w->trace->gpu.work, *work);
    }
    return ebb_check_history(w->trace, err);
}

static void add_notes(const ebb_merge *join, ebb_trace *trace) {
    const ebb_op_matching *matching = join->matching;
    ebb_error note;
    if (!ebb_merge_has_lifetimes(join))
        ebb_trace_note(trace,
                       "the profiler trace has no memory events here, so a block is freed after "
                       "its last use and the real peak may be higher; profile_memory=True "
                       "gives the real lives");
    else if (!ebb_is_profiled_host(trace))
        EBB_EACH (old, join->profile.gpu.notes)
            EBB_PUSH(trace->gpu.notes, *old);
    if (ebb_is_profiled_host(trace))
        ebb_trace_note(trace,
                       "this is the CPU's memory, and its ops' times include the observer's");
    else if (join->timed_by_host)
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

static ebb_status write_trace(ebb_merge *join, ebb_trace *trace, ebb_error *err) {
    ebb_trace *profile = &join->profile;
    *trace = (ebb_trace){profile->origin, .names = profile->names,
                         .gpu = {profile->gpu.ordinal, profile->gpu.name, .complete = true},
                         .history = {.capacity_bytes = profile->history.capacity_bytes,
                                     .records = profile->history.records,
                                     .host_records = profile->history.host_records}};
    trace->origin.source = EBB_SOURCE_EXECUTION;
    profile->names = (ebb_names){0};
    add_notes(join, trace);
    size_t count = join->blocks.count;
    writer w = {join, trace, .numbers = EBB_NEW(uint32_t, count),
                .touched = {EBB_NEW(uint32_t, count), EBB_NEW(uint32_t, count)}};
    ebb_status status = add_events(&w, err);
    free(w.happenings.at);
    free(w.uses.at);
    free(w.numbers);
    free(w.touched[0]);
    free(w.touched[1]);
    return status;
}

static ebb_status join_device(ebb_merge join, uint32_t device, ebb_traces *traces, ebb_error *err) {
    ebb_status status = ebb_kineto_to_trace(join.kineto, device, &join.profile, err);
    if (status == EBB_OK) {
        ebb_merge_ops(&join);
        ebb_merge_blocks(&join);
    }
    if (status == EBB_OK && join.uses.count) {
        EBB_PUSH(*traces, {0});
        status = write_trace(&join, &traces->at[traces->count - 1], err);
    }
    ebb_trace_free(&join.profile);
    free(join.node_ops);
    free(join.ops.at);
    free(join.work.at);
    free(join.blocks.at);
    free(join.uses.at);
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
            status = join_device((ebb_merge){execution, kineto, .matching = &matching}, device,
                                 traces, err);
    free(matching.calls);
    return status == EBB_OK && traces->count == before
               ? ebb_fail(err, EBB_BAD_INPUT, "none of their operators uses a tensor")
               : status;
}
