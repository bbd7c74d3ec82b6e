#include "tool/steps/subtrace.h"

typedef struct {
    const ebb_trace *whole;
    ebb_subtrace *subtrace;
    uint32_t *numbers; /* by original block: its new number plus 1, or 0 */
    size_t transfer;   /* the next of the whole trace's transfers */
} copier;

static copier copier_make(const ebb_trace *whole, ebb_subtrace *subtrace) {
    *subtrace = (ebb_subtrace){.trace.origin = whole->origin};
    for (uint32_t i = 0; i < whole->names.starts.count; i++)
        ebb_names_add(&subtrace->trace.names, ebb_name(&whole->names, i));
    /* All parts share one page table. */
    if (ebb_is_recording(whole->origin.source) && !whole->origin.page_is_fixed)
        subtrace->trace.origin.page_bytes =
            ebb_page_for_load(whole->origin.page_bytes, whole->peak_load_bytes);
    return (copier){whole, subtrace, EBB_NEW(uint32_t, whole->blocks.count), 0};
}

/* Copies the transfer of the op that was just copied. Ops come in order. */
static void copy_transfer(copier *c, size_t source) {
    const ebb_gpu_trace *whole = &c->whole->gpu;
    while (c->transfer < whole->transfers.count && whole->transfers.at[c->transfer].event < source)
        c->transfer++;
    if (c->transfer == whole->transfers.count || whole->transfers.at[c->transfer].event != source)
        return;
    ebb_gpu_transfer own = whole->transfers.at[c->transfer];
    own.event = (uint32_t)c->subtrace->trace.events.count - 1;
    EBB_PUSH(c->subtrace->trace.gpu.transfers, own);
}

/* Cannot fail: these events were already valid in the whole trace. */
static void copy_event(copier *c, ebb_event event, size_t source) {
    ebb_trace *trace = &c->subtrace->trace;
    ebb_error unused;
    if (event.kind == EBB_EVENT_ALLOC) {
        const ebb_block *block = &c->whole->blocks.at[event.subject];
        ebb_text scratch;
        uint32_t label =
            ebb_names_add(&trace->names, ebb_block_label(c->whole, event.subject, &scratch));
        ebb_trace_alloc(trace, event, block->size_bytes, label, &unused);
        trace->blocks.at[trace->blocks.count - 1].no_swap_reasons = block->no_swap_reasons;
        trace->blocks.at[trace->blocks.count - 1].phase = block->phase;
        c->numbers[event.subject] = (uint32_t)trace->blocks.count;
    } else {
        if (ebb_refers_to_block(&event) && !c->numbers[event.subject])
            return;
        if (ebb_refers_to_block(&event))
            event.subject = c->numbers[event.subject] - 1;
        ebb_trace_add(trace, event, &unused);
    }
    EBB_PUSH(c->subtrace->sources, (uint32_t)source);
    if (c->whole->gpu.corrected_ns.count)
        EBB_PUSH(trace->gpu.corrected_ns, c->whole->gpu.corrected_ns.at[source]);
    if (event.kind == EBB_EVENT_OP)
        copy_transfer(c, source);
    if (source < c->whole->gpu.timed_events)
        trace->gpu.timed_events = trace->events.count;
}

void ebb_subtrace_of_thread(const ebb_trace *whole, uint16_t thread, const bool *passed_on,
                            ebb_subtrace *subtrace) {
    copier c = copier_make(whole, subtrace);
    EBB_VEC(uint32_t) ops = {0}; /* by original op: its new number plus 1, or 0 */
    subtrace->passed_on = EBB_NEW(bool, whole->blocks.count);
    for (size_t i = 0; i < whole->events.count; i++) {
        ebb_event event = whole->events.at[i];
        if (event.thread == thread)
            copy_event(&c, event, i);
        if (event.kind == EBB_EVENT_OP)
            EBB_PUSH(ops,
                     event.thread == thread ? (uint32_t)subtrace->trace.counts[EBB_EVENT_OP] : 0);
        if (event.thread != thread || event.kind != EBB_EVENT_ALLOC || !passed_on[event.subject])
            continue;
        subtrace->passed_on[subtrace->trace.blocks.count - 1] = true;
        event.kind = EBB_EVENT_FREE;
        copy_event(&c, event, i);
        c.numbers[event.subject] = 0;
    }
    EBB_EACH (hit, whole->gpu.hits) {
        uint32_t number = hit->block == EBB_NONE ? 0 : c.numbers[hit->block];
        if (hit->op < ops.count && ops.at[hit->op] && (number || hit->block == EBB_NONE))
            EBB_PUSH(subtrace->trace.gpu.hits,
                     {ops.at[hit->op] - 1, number ? number - 1 : EBB_NONE});
    }
    free(ops.at);
    ebb_pauses_for_subtrace(&whole->pauses, subtrace->sources.at, subtrace->sources.count,
                            &subtrace->trace.pauses);
    free(c.numbers);
}

void ebb_subtrace_of_range(const ebb_trace *whole, ebb_event_range range, ebb_subtrace *subtrace) {
    copier c = copier_make(whole, subtrace);
    EBB_EACH (block, whole->blocks)
        if (block->alloc_event < range.begin && block->free_event >= range.begin)
            copy_event(&c, whole->events.at[block->alloc_event], block->alloc_event);
    for (size_t i = range.begin; i < range.end; i++)
        copy_event(&c, whole->events.at[i], i);
    ebb_pauses_for_subtrace(&whole->pauses, subtrace->sources.at, subtrace->sources.count,
                            &subtrace->trace.pauses);
    free(c.numbers);
}

void ebb_subtrace_free(ebb_subtrace *subtrace) {
    ebb_trace_free(&subtrace->trace);
    free(subtrace->sources.at);
    free(subtrace->passed_on);
    *subtrace = (ebb_subtrace){0};
}
