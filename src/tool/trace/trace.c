#include "tool/trace/trace.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const char *const ebb_event_names[] = {"alloc", "free", "read", "write", "op", "op_end", "step"};
const char *const ebb_source_names[] = {"host",     "accesses", "buffers",  "cuda",
                                        "snapshot", "profile",  "execution"};

static ebb_status append(ebb_trace *trace, ebb_event event, ebb_error *err) {
    if (trace->events.count == EBB_MAX_EVENTS)
        return ebb_fail(err, EBB_BAD_INPUT, "a trace may hold at most %" PRIu32 " events",
                        EBB_MAX_EVENTS);
    if (event.time_ns < 0 || event.time_ns > EBB_MAX_TIME_NS)
        return ebb_fail(err, EBB_BAD_INPUT, "time %" PRId64 " is out of range", event.time_ns);
    trace->load_bytes += (uint64_t)ebb_load_change(trace, &event);
    if (trace->load_bytes > trace->peak_load_bytes) {
        trace->peak_load_bytes = trace->load_bytes;
        trace->peak_event = trace->events.count;
    }
    trace->counts[event.kind]++;
    EBB_PUSH(trace->events, event);
    return EBB_OK;
}

ebb_status ebb_trace_alloc(ebb_trace *trace, ebb_event event, uint64_t size_bytes, uint32_t label,
                           ebb_error *err) {
    /* These limits keep every later sum of sizes within 63 bits. */
    if (size_bytes > EBB_MAX_BLOCK_BYTES)
        return ebb_fail(err, EBB_BAD_INPUT, "size %" PRIu64 " is over the limit of 1 PiB",
                        size_bytes);
    trace->allocated_bytes += size_bytes;
    if (trace->allocated_bytes > UINT64_C(1) << 59)
        return ebb_fail(err, EBB_BAD_INPUT, "the sizes add up to over the limit of 512 PiB");
    event.kind = EBB_EVENT_ALLOC;
    event.subject = (uint32_t)trace->blocks.count;
    EBB_PUSH(trace->blocks,
             {size_bytes, label, (uint32_t)trace->events.count, EBB_NONE, .site = EBB_NONE});
    return append(trace, event, err);
}

ebb_status ebb_trace_add(ebb_trace *trace, ebb_event event, ebb_error *err) {
    if (event.kind == EBB_EVENT_ALLOC || event.kind >= EBB_EVENT_KINDS)
        return ebb_fail(err, EBB_BAD_INPUT, "%d is not a kind of event", event.kind);
    if (event.kind == EBB_EVENT_OP && event.subject >= trace->names.starts.count)
        return ebb_fail(err, EBB_BAD_INPUT, "an op has no name");
    if (ebb_refers_to_block(&event)) {
        ebb_text scratch;
        if (event.subject >= trace->blocks.count)
            return ebb_fail(err, EBB_BAD_INPUT, "%s of unknown block %" PRIu32,
                            ebb_event_names[event.kind], event.subject);
        ebb_block *block = &trace->blocks.at[event.subject];
        if (block->free_event != EBB_NONE)
            return ebb_fail(err, EBB_BAD_INPUT, "%s of block '%s', which is already freed",
                            ebb_event_names[event.kind],
                            ebb_block_label(trace, event.subject, &scratch));
        if (event.kind == EBB_EVENT_FREE)
            block->free_event = (uint32_t)trace->events.count;
    }
    return append(trace, event, err);
}

void ebb_trace_note(ebb_trace *trace, const char *text) {
    EBB_PUSH(trace->gpu.notes, {ebb_names_add(&trace->names, text), false});
}

void ebb_traces_free(ebb_traces *traces) {
    EBB_EACH (trace, *traces)
        ebb_trace_free(trace);
    free(traces->at);
    *traces = (ebb_traces){0};
}

void ebb_trace_free(ebb_trace *trace) {
    ebb_allocator_history_free(&trace->history);
    ebb_pauses_free(&trace->pauses);
    free(trace->title);
    free(trace->command);
    free(trace->ending);
    free(trace->events.at);
    free(trace->blocks.at);
    free(trace->gpu.work.at);
    free(trace->gpu.ranges.at);
    free(trace->gpu.usage.at);
    free(trace->gpu.hits.at);
    free(trace->gpu.notes.at);
    free(trace->gpu.other_peaks.at);
    free(trace->gpu.corrected_ns.at);
    free(trace->gpu.transfers.at);
    ebb_names_free(&trace->names);
    *trace = (ebb_trace){0};
}

const char *ebb_block_label(const ebb_trace *trace, uint32_t block, ebb_text *scratch) {
    if (trace->blocks.at[block].label != EBB_NONE)
        return ebb_name(&trace->names, trace->blocks.at[block].label);
    snprintf(scratch->text, sizeof scratch->text, "%" PRIu32, block);
    return scratch->text;
}

int64_t ebb_load_change(const ebb_trace *trace, const ebb_event *event) {
    if (event->kind > EBB_EVENT_FREE)
        return 0;
    int64_t size_bytes = (int64_t)trace->blocks.at[event->subject].size_bytes;
    return event->kind == EBB_EVENT_ALLOC ? size_bytes : -size_bytes;
}

/* While an exception unwinds, a thread allocates almost nothing, but other threads may. */
bool ebb_trace_ends_in_failure(const ebb_trace *trace) {
    enum { MAX_LATER_ALLOCATIONS = 16 };
    size_t allocations = 0;
    if (!trace->failure.request_bytes)
        return false;
    for (size_t i = trace->failure_event; i < trace->events.count; i++) {
        if (trace->events.at[i].kind == EBB_EVENT_STEP)
            return false;
        allocations += trace->events.at[i].kind == EBB_EVENT_ALLOC;
    }
    bool failed = trace->ending && strcmp(trace->ending, "exited with status 0") != 0;
    return failed || allocations <= MAX_LATER_ALLOCATIONS;
}
