#include "tool/steps/merge_steps.h"

/* The block that is to the model what `block` is to another steady stretch: that born as far from
 * its beginning, or else the same one. It must be live at `event` of the model. */
static uint32_t counterpart(const ebb_trace *trace, const uint64_t *sizes_bytes, uint32_t block,
                            ebb_event_range from, ebb_event_range model, size_t event) {
    const ebb_block *blocks = trace->blocks.at;
    uint32_t same =
        blocks[block].alloc_event <= event && blocks[block].free_event > event ? block : EBB_NONE;
    size_t age = from.begin - EBB_MIN(from.begin, blocks[block].alloc_event);
    bool persists = age && blocks[block].alloc_event < model.begin &&
                    blocks[block].free_event >= EBB_MAX(from.end, model.end);
    if (persists || age > model.begin)
        return same;
    const ebb_event *birth =
        &trace->events.at[blocks[block].alloc_event + model.begin - from.begin];
    if (birth->kind != EBB_EVENT_ALLOC)
        return same;
    uint32_t found = birth->subject;
    return sizes_bytes[found] == sizes_bytes[block] && blocks[found].free_event > event ? found
                                                                                        : same;
}

static const ebb_event_range *steady_around(const ebb_steps *steps, size_t event) {
    size_t low = 0, high = steps->steady.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (steps->steady.at[middle].end <= event)
            low = middle + 1;
        else
            high = middle;
    }
    return low < steps->steady.count && steps->steady.at[low].begin <= event
               ? &steps->steady.at[low]
               : NULL;
}

/* By event of the model: the numbered op that began there or last before it. */
static uint32_t *ops_by_event(const ebb_step_index *reading, size_t count) {
    uint32_t *ops = EBB_NEW(uint32_t, count);
    for (uint32_t i = 0, op = 0; i < count; i++) {
        op += op + 1 < reading->op_events.count && reading->op_events.at[op + 1] == i;
        ops[i] = op;
    }
    return ops;
}

/* Blocks that are too small to swap are left out, since they could be many. */
static void use_escaped(const ebb_trace *trace, ebb_event_range model, const bool *foreign,
                        const uint32_t *ops, const uint64_t *sizes_bytes, const uint8_t *stays,
                        ebb_step_index *reading) {
    EBB_VEC(uint32_t) launches = {0}; /* events of the model, from its beginning */
    for (uint32_t i = 0; i < model.end - model.begin; i++)
        if (foreign[i])
            EBB_PUSH(launches, i);
    for (uint32_t index = 0; index < trace->blocks.count; index++) {
        const ebb_block *block = &trace->blocks.at[index];
        if (stays[index] != 1 << EBB_NO_SWAP_ESCAPED || block->alloc_event >= model.end ||
            block->free_event < model.begin ||
            sizes_bytes[index] < ebb_min_swap_bytes(trace->origin.page_bytes))
            continue;
        EBB_EACH (at, launches)
            if (block->alloc_event < model.begin + *at && block->free_event > model.begin + *at)
                EBB_PUSH(reading->touches,
                         {index, ops[*at], reading->op_events.at[ops[*at]] != *at});
    }
    free(launches.at);
}

/* A hit with no counterpart is left out: the runtime copes with one that it does not expect. */
static void merge_hits(const ebb_trace *trace, const ebb_steps *steps, const uint64_t *sizes_bytes,
                       ebb_step_index *reading, const uint8_t *stays) {
    ebb_event_range model = steps->steady.at[steps->reference];
    uint32_t *ops = ops_by_event(reading, model.end - model.begin);
    bool *foreign = EBB_NEW(bool, model.end - model.begin); /* by event, as `ops` */
    uint32_t *begins = EBB_NEW(uint32_t, trace->counts[EBB_EVENT_OP]);
    for (uint32_t i = 0, op = 0; i < trace->events.count; i++)
        if (trace->events.at[i].kind == EBB_EVENT_OP)
            begins[op++] = i;
    EBB_EACH (hit, trace->gpu.hits) {
        const ebb_event_range *from = steady_around(steps, begins[hit->op]);
        if (!from)
            continue;
        size_t offset = begins[hit->op] - from->begin;
        if (hit->block == EBB_NONE) {
            foreign[offset] = true;
            continue;
        }
        const ebb_block *source = &trace->blocks.at[hit->block];
        if (source->alloc_event > begins[hit->op] || source->free_event < begins[hit->op])
            continue;
        uint32_t block =
            counterpart(trace, sizes_bytes, hit->block, *from, model, model.begin + offset);
        if (block != EBB_NONE)
            EBB_PUSH(reading->touches,
                     {block, ops[offset], reading->op_events.at[ops[offset]] != offset});
    }
    use_escaped(trace, model, foreign, ops, sizes_bytes, stays, reading);
    ebb_step_index_sort(reading);
    free(begins);
    free(foreign);
    free(ops);
}

/* Steps with the same ops may use different blocks that outlast them all, as when batches are made
 * ahead. */
static void merge_lasting(const ebb_trace *trace, const ebb_steps *steps, ebb_step_index *reading) {
    ebb_event_range model = steps->steady.at[steps->reference];
    const ebb_event *events = trace->events.at;
    uint32_t *ops = ops_by_event(reading, model.end - model.begin);
    ebb_map added = {0};
    EBB_EACH (stretch, steps->steady)
        for (size_t i = 0; i < model.end - model.begin; i++) {
            const ebb_event *event = &events[stretch->begin + i];
            if (!ebb_is_access(event) || event->subject == events[model.begin + i].subject)
                continue;
            const ebb_block *block = &trace->blocks.at[event->subject];
            uint64_t use = (uint64_t)event->subject << 32 | ops[i];
            if (block->alloc_event >= steps->steady.at[0].begin ||
                block->free_event < steps->steady.at[steps->steady.count - 1].end ||
                ebb_map_get(&added, use) != EBB_NONE)
                continue;
            ebb_map_put(&added, use, 1);
            EBB_PUSH(reading->touches, {event->subject, ops[i], false});
        }
    if (added.count)
        ebb_step_index_sort(reading);
    ebb_map_free(&added);
    free(ops);
}

uint8_t *ebb_merge_steady_steps(const ebb_trace *trace, const ebb_steps *steps,
                                const uint64_t *sizes_bytes, ebb_step_index *reading) {
    ebb_event_range model = steps->steady.at[steps->reference];
    uint8_t *stays = EBB_NEW(uint8_t, trace->blocks.count);
    EBB_EACH (block, trace->blocks) {
        const ebb_event_range *from =
            block->no_swap_reasons ? steady_around(steps, block->alloc_event) : NULL;
        stays[block - trace->blocks.at] |= block->no_swap_reasons;
        if (from)
            stays[trace->events.at[model.begin + block->alloc_event - from->begin].subject] |=
                block->no_swap_reasons;
    }
    if (ebb_is_recording(trace->origin.source) && reading->ops.count)
        merge_lasting(trace, steps, reading);
    if (trace->gpu.hits.count && reading->ops.count)
        merge_hits(trace, steps, sizes_bytes, reading, stays);
    return stays;
}
