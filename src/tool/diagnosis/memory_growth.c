#include "tool/diagnosis/memory_growth.h"

#include "base/binary_search.h"
#include "tool/diagnosis/older_leaks.h"

static void list_steps(const ebb_trace *trace, const ebb_steps *steps, ebb_growth *growth) {
    bool unmarked = steps->kind == EBB_STEPS_REPEATED || steps->kind == EBB_STEPS_SINGLE;
    bool profiled = trace->history.steps.count == trace->counts[EBB_EVENT_STEP];
    ebb_step_memory step = {0};
    for (size_t i = 0; i < trace->events.count; i++) {
        const ebb_event *event = &trace->events.at[i];
        size_t count = growth->steps.count;
        step.end_bytes += ebb_load_change(trace, event);
        step.peak_bytes = EBB_MAX(step.peak_bytes, step.end_bytes);
        step.allocations += event->kind == EBB_EVENT_ALLOC && i >= trace->history.initial_blocks;
        if (unmarked ? count == steps->steady.count || steps->steady.at[count].end != i + 1
                     : event->kind != EBB_EVENT_STEP)
            continue;
        if (unmarked)
            step.time_ns = ebb_event_range_ns(trace, steps->steady.at[count]);
        else if (profiled)
            step.time_ns =
                trace->history.steps.at[count].end_ns - trace->history.steps.at[count].begin_ns;
        else
            step.time_ns =
                count ? ebb_event_range_ns(trace, (ebb_event_range){step.end, i + 1}) : -1;
        bool whole = unmarked || !ebb_is_paused_in(&trace->pauses, step.end, i + 1);
        step.time_ns = ebb_is_timed(trace) && whole ? step.time_ns : -1;
        step.number = count + 1 + ebb_skipped_steps(&trace->pauses, i);
        step.end = i + 1;
        EBB_PUSH(growth->steps, step);
        step.allocations = 0;
        step.peak_bytes = step.end_bytes;
    }
}

static const ebb_step_memory *lowest(const ebb_step_memory *from, const ebb_step_memory *to) {
    const ebb_step_memory *found = from;
    for (; from < to; from++)
        found = from->end_bytes < found->end_bytes ? from : found;
    return found;
}

/* Steps may end at different loads, with longer batches or several optimizers. A leak raises even
 * the lowest of those, from each third of the trace to the next. */
static void measure_rise(const ebb_trace *trace, ebb_growth *growth) {
    const ebb_step_memory *all = growth->steps.at;
    size_t count = growth->steps.count, third = count / 3;
    if (!third)
        return;
    const ebb_step_memory *first = lowest(all, all + third);
    const ebb_step_memory *middle = lowest(all + third, all + count - third);
    const ebb_step_memory *last = lowest(all + count - third, all + count);
    growth->step_bytes = growth->total_bytes = 0;
    if (first->end_bytes >= middle->end_bytes || middle->end_bytes >= last->end_bytes)
        return;
    int64_t retained_bytes = 0; /* growing batches retain nothing */
    EBB_EACH (block, trace->blocks)
        retained_bytes += ebb_is_retained(growth, block) ? (int64_t)block->size_bytes : 0;
    growth->step_bytes =
        EBB_MIN((last->end_bytes - first->end_bytes) / (int64_t)(last->number - first->number),
                retained_bytes / (int64_t)(all[count - 2].number - all->number));
    growth->total_bytes = growth->step_bytes * (int64_t)(all[count - 1].number - all->number);
}

void ebb_growth_measure(const ebb_trace *trace, const ebb_steps *steps, ebb_growth *growth) {
    *growth = (ebb_growth){.step_bytes = -1, .total_bytes = -1};
    list_steps(trace, steps, growth);
    measure_rise(trace, growth);
    ebb_add_older_leaks(trace, growth);
}

void ebb_growth_free(ebb_growth *growth) {
    free(growth->steps.at);
    ebb_map_free(&growth->older);
}

size_t ebb_steps_before(const ebb_growth *growth, size_t event) {
    return EBB_PARTITION_POINT(i, growth->steps.count, growth->steps.at[i].end <= event);
}

bool ebb_is_retained(const ebb_growth *growth, const ebb_block *block) {
    const ebb_step_memory *all = growth->steps.at;
    size_t count = growth->steps.count;
    if (ebb_map_get(&growth->older, block->alloc_event) != EBB_NONE)
        return true;
    return count >= 3 && block->alloc_event >= all[0].end &&
           block->alloc_event < all[count - 2].end && block->free_event >= all[count - 1].end;
}
