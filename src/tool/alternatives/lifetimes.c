#include "tool/alternatives/lifetimes.h"

#include "base/radix_sort.h"
#include "tool/allocators/registry.h"
#include "tool/allocators/torch_config.h"

#include <string.h>

/* The split ops follow their marker, up to the next marker or step mark. */
static void join_chunks(const ebb_trace *trace, ebb_lifetimes *lifetimes) {
    uint32_t marker = ebb_names_find(&trace->names, EBB_SPLIT_MARKER_OP);
    EBB_VEC(uint32_t) made = {0};
    ebb_moment last_free = 0;
    bool split = false, in_list_op = false;
    for (uint32_t i = 0; marker != EBB_NONE && i < trace->events.count; i++) {
        const ebb_event *event = &trace->events.at[i];
        bool marks = event->kind == EBB_EVENT_OP && event->subject == marker;
        if (marks || event->kind == EBB_EVENT_STEP) {
            EBB_EACH (block, made)
                if (lifetimes->at[*block].death < ebb_at_event(i))
                    last_free = EBB_MAX(last_free, lifetimes->at[*block].death);
            EBB_EACH (block, made)
                lifetimes->at[*block].death = EBB_MAX(lifetimes->at[*block].death, last_free);
            made.count = 0;
            split = marks;
        }
        if (event->kind == EBB_EVENT_OP)
            in_list_op = split && strstr(ebb_name(&trace->names, event->subject), "_foreach_");
        if (event->kind == EBB_EVENT_ALLOC && in_list_op)
            EBB_PUSH(made, event->subject);
    }
    free(made.at);
}

ebb_lifetimes ebb_stock_lifetimes(const ebb_trace *trace) {
    ebb_lifetimes lifetimes = {0};
    EBB_RESERVE(lifetimes, trace->blocks.count);
    EBB_EACH (block, trace->blocks)
        EBB_PUSH(lifetimes, {block->size_bytes, ebb_at_event(block->alloc_event),
                             ebb_at_event(block->free_event), block->stream});
    join_chunks(trace, &lifetimes);
    return lifetimes;
}

static uint64_t reserved_bytes(const ebb_stock_allocator *allocator, const ebb_trace *trace) {
    if (!ebb_is_on_gpu(allocator->trace))
        return trace->peak_load_bytes;
    bool expandable =
        allocator->expandable || ebb_torch_config_parse(trace->history.settings).expandable;
    const ebb_allocator *model =
        expandable ? &ebb_allocator_torch_expandable : &ebb_allocator_torch;
    uint64_t bytes = model->footprint_bytes(trace, 0), budget_bytes = allocator->budget_bytes;
    if (bytes > budget_bytes && budget_bytes >= EBB_MAX(trace->peak_load_bytes, 1)) {
        uint64_t limited_bytes = model->footprint_bytes(trace, budget_bytes);
        bytes = EBB_MIN(bytes, limited_bytes);
    }
    return EBB_MIN(bytes, (uint64_t)INT64_MAX);
}

ebb_stock_memory ebb_memory_of_lifetimes(const ebb_stock_allocator *allocator,
                                         const ebb_lifetimes *lifetimes, size_t end_event) {
    ebb_moment end = ebb_before_event((uint32_t)end_event, 0);
    EBB_VEC(ebb_keyed) order = {0}; /* a lifetime's first entry is its birth */
    for (uint32_t i = 0; i < lifetimes->count; i++) {
        const ebb_lifetime *life = &lifetimes->at[i];
        if (life->birth < end)
            EBB_PUSH(order, {life->birth, i});
        if (life->birth < end && life->death < end)
            EBB_PUSH(order, {life->death, i});
    }
    ebb_sort_keyed(order.at, order.count);
    ebb_trace trace = {.origin = allocator->trace->origin,
                       .history.settings = allocator->trace->history.settings};
    uint32_t *numbers = EBB_NEW(uint32_t, lifetimes->count); /* each block's, plus 1 */
    ebb_status status = EBB_OK;
    ebb_error err;
    for (size_t i = 0; status == EBB_OK && i < order.count; i++) {
        uint32_t index = order.at[i].index;
        if (numbers[index]) {
            ebb_event event = {.subject = numbers[index] - 1, .kind = EBB_EVENT_FREE};
            status = ebb_trace_add(&trace, event, &err);
            continue;
        }
        status = ebb_trace_alloc(&trace, (ebb_event){0}, lifetimes->at[index].size_bytes, EBB_NONE,
                                 &err);
        numbers[index] = (uint32_t)trace.blocks.count;
        if (status == EBB_OK)
            trace.blocks.at[trace.blocks.count - 1].stream = lifetimes->at[index].stream;
    }
    ebb_stock_memory memory = {trace.peak_load_bytes,
                               status == EBB_OK ? reserved_bytes(allocator, &trace) : INT64_MAX};
    trace.history.settings = NULL;
    ebb_trace_free(&trace);
    free(numbers);
    free(order.at);
    return memory;
}

ebb_stock_memory ebb_memory_of_trace(const ebb_stock_allocator *allocator) {
    const ebb_trace *trace = allocator->trace;
    if (!ebb_has_split_steps(trace))
        return (ebb_stock_memory){trace->peak_load_bytes, reserved_bytes(allocator, trace)};
    ebb_lifetimes lifetimes = ebb_stock_lifetimes(trace);
    ebb_stock_memory memory = ebb_memory_of_lifetimes(allocator, &lifetimes, trace->events.count);
    free(lifetimes.at);
    return memory;
}
