#include "tool/batches/scaled_trace.h"

#include "tool/trace/time_correction.h"

#include <math.h>

/* Of the recorded allocator, only the settings still apply. */
static void copy_context(const ebb_trace *from, ebb_trace *to) {
    *to =
        (ebb_trace){from->origin, ebb_format("%s", from->title), .gpu.ordinal = from->gpu.ordinal};
    for (uint32_t i = 0; i < from->names.starts.count; i++)
        ebb_names_add(&to->names, ebb_name(&from->names, i));
    if (from->history.settings)
        to->history.settings = ebb_format("%s", from->history.settings);
    to->gpu.complete = from->gpu.complete;
    to->gpu.timed_events = from->gpu.timed_events;
    EBB_EACH (hit, from->gpu.hits)
        EBB_PUSH(to->gpu.hits, *hit);
    EBB_EACH (note, from->gpu.notes)
        EBB_PUSH(to->gpu.notes, *note);
    EBB_EACH (pause, from->pauses.list)
        EBB_PUSH(to->pauses.list, *pause);
}

static bool add_event(const ebb_batch_model *model, uint32_t batch, ebb_event event,
                      ebb_trace *to) {
    ebb_error unused;
    if (event.kind != EBB_EVENT_ALLOC)
        return ebb_trace_add(to, event, &unused) == EBB_OK;
    ebb_block block = model->large.analyzed->trace.blocks.at[event.subject];
    double bytes = (double)block.size_bytes * ebb_growth_factor(model, event.subject, batch);
    block.size_bytes = (uint64_t)fmin(fmax(round(bytes), block.size_bytes > 0), 0x1p62);
    block.free_event = EBB_NONE;
    if (ebb_trace_alloc(to, event, block.size_bytes, block.label, &unused) != EBB_OK)
        return false;
    to->blocks.at[event.subject] = block;
    return true;
}

/* The program's own copies, such as the upload of a batch, grow as their op's time does. */
static void add_transfers(const ebb_batch_model *model, uint32_t batch, ebb_trace *to) {
    EBB_EACH (transfer, model->large.analyzed->trace.gpu.transfers) {
        const ebb_op_span *op =
            &model->ops.at[ebb_spans_before(&model->ops, transfer->event + 1) - 1];
        ebb_gpu_transfer scaled = *transfer;
        for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
            scaled.bytes[direction] = (uint64_t)fmin(
                ceil((double)scaled.bytes[direction] * ebb_time_factor(model, op, batch)),
                (double)EBB_MAX_BLOCK_BYTES);
        EBB_PUSH(to->gpu.transfers, scaled);
    }
}

bool ebb_scale_trace(const ebb_batch_model *model, uint32_t batch, ebb_trace *scaled) {
    const ebb_trace *from = &model->large.analyzed->trace;
    copy_context(from, scaled);
    EBB_RESERVE(scaled->events, from->events.count);
    double now_ns = 0, factor = 1;
    const ebb_op_span *op = model->ops.at;
    for (size_t i = 0; i < from->events.count; i++) {
        ebb_event event = from->events.at[i];
        if (i)
            now_ns += factor * (double)(ebb_corrected_ns(from, i) - ebb_corrected_ns(from, i - 1));
        if (event.kind == EBB_EVENT_OP)
            factor = ebb_time_factor(model, op++, batch);
        event.time_ns = (int64_t)fmin(fmax(now_ns, 0), 0x1.8p62);
        if (!add_event(model, batch, event, scaled)) {
            ebb_trace_free(scaled);
            return false;
        }
    }
    add_transfers(model, batch, scaled);
    return true;
}
