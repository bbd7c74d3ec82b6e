#include "tool/steps/subtrace.h"

typedef struct {
    const ebb_trace *whole;
    ebb_subtrace *cut;
    uint32_t *numbers; /* by block of the whole: its number in the cut, from 1; 0 if absent */
    size_t transfer;   /* the first of the whole that has not been passed */
} cutter;

static cutter begin(const ebb_trace *whole, ebb_subtrace *cut) {
    *cut = (ebb_subtrace){.trace.origin = whole->origin};
    for (uint32_t i = 0; i < whole->names.starts.count; i++)
        ebb_names_add(&cut->trace.names, ebb_name(&whole->names, i));
    /* All parts share one page table. */
    if (ebb_is_recording(whole->origin.source) && !whole->origin.page_is_fixed)
        cut->trace.origin.page_bytes =
            ebb_page_for_load(whole->origin.page_bytes, whole->peak_load_bytes);
    return (cutter){whole, cut, EBB_NEW(uint32_t, whole->blocks.count), 0};
}

/* Of the op that has just been copied. Ops come in order. */
static void copy_transfer(cutter *c, size_t source) {
    const ebb_gpu_trace *whole = &c->whole->gpu;
    while (c->transfer < whole->transfers.count && whole->transfers.at[c->transfer].event < source)
        c->transfer++;
    if (c->transfer == whole->transfers.count || whole->transfers.at[c->transfer].event != source)
        return;
    ebb_gpu_transfer own = whole->transfers.at[c->transfer];
    own.event = (uint32_t)c->cut->trace.events.count - 1;
    EBB_PUSH(c->cut->trace.gpu.transfers, own);
}

/* What the whole has accepted, a part of it cannot refuse. */
static void copy(cutter *c, ebb_event event, size_t source) {
    ebb_trace *trace = &c->cut->trace;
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
    EBB_PUSH(c->cut->sources, (uint32_t)source);
    if (c->whole->gpu.corrected_ns.count)
        EBB_PUSH(trace->gpu.corrected_ns, c->whole->gpu.corrected_ns.at[source]);
    if (event.kind == EBB_EVENT_OP)
        copy_transfer(c, source);
    if (source < c->whole->gpu.timed_events)
        trace->gpu.timed_events = trace->events.count;
}

void ebb_subtrace_of_thread(const ebb_trace *whole, uint16_t thread, const bool *given,
                            ebb_subtrace *cut) {
    cutter c = begin(whole, cut);
    EBB_VEC(uint32_t) ops = {0}; /* by op of the whole, as `numbers` */
    cut->given = EBB_NEW(bool, whole->blocks.count);
    for (size_t i = 0; i < whole->events.count; i++) {
        ebb_event event = whole->events.at[i];
        if (event.thread == thread)
            copy(&c, event, i);
        if (event.kind == EBB_EVENT_OP)
            EBB_PUSH(ops, event.thread == thread ? (uint32_t)cut->trace.counts[EBB_EVENT_OP] : 0);
        if (event.thread != thread || event.kind != EBB_EVENT_ALLOC || !given[event.subject])
            continue;
        cut->given[cut->trace.blocks.count - 1] = true;
        event.kind = EBB_EVENT_FREE;
        copy(&c, event, i);
        c.numbers[event.subject] = 0;
    }
    EBB_EACH (hit, whole->gpu.hits) {
        uint32_t number = hit->block == EBB_NONE ? 0 : c.numbers[hit->block];
        if (hit->op < ops.count && ops.at[hit->op] && (number || hit->block == EBB_NONE))
            EBB_PUSH(cut->trace.gpu.hits, {ops.at[hit->op] - 1, number ? number - 1 : EBB_NONE});
    }
    free(ops.at);
    ebb_pauses_for_subtrace(&whole->pauses, cut->sources.at, cut->sources.count,
                            &cut->trace.pauses);
    free(c.numbers);
}

void ebb_subtrace_of_range(const ebb_trace *whole, ebb_event_range stretch, ebb_subtrace *cut) {
    cutter c = begin(whole, cut);
    EBB_EACH (block, whole->blocks)
        if (block->alloc_event < stretch.begin && block->free_event >= stretch.begin)
            copy(&c, whole->events.at[block->alloc_event], block->alloc_event);
    for (size_t i = stretch.begin; i < stretch.end; i++)
        copy(&c, whole->events.at[i], i);
    ebb_pauses_for_subtrace(&whole->pauses, cut->sources.at, cut->sources.count,
                            &cut->trace.pauses);
    free(c.numbers);
}

void ebb_subtrace_free(ebb_subtrace *cut) {
    ebb_trace_free(&cut->trace);
    free(cut->sources.at);
    free(cut->given);
    *cut = (ebb_subtrace){0};
}
