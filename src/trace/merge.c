#include "trace/merge.h"

/* The block that is to the model what `block` is to another steady stretch: that born as far from
 * its beginning, or else the same one. It must be live at `event` of the model. */
static uint32_t counterpart(const ebb_trace *trace, const uint64_t *sizes_bytes, uint32_t block,
                            ebb_stretch from, ebb_stretch model, size_t event) {
    const ebb_block *blocks = trace->blocks.at;
    uint32_t same = blocks[block].born <= event && blocks[block].died > event ? block : EBB_NONE;
    size_t age = from.begin - EBB_MIN(from.begin, blocks[block].born);
    bool persists = age && blocks[block].born < model.begin &&
                    blocks[block].died >= EBB_MAX(from.end, model.end);
    if (persists || age > model.begin)
        return same;
    const ebb_event *birth = &trace->events.at[blocks[block].born + model.begin - from.begin];
    if (birth->kind != EBB_EVENT_ALLOC)
        return same;
    uint32_t found = birth->subject;
    return sizes_bytes[found] == sizes_bytes[block] && blocks[found].died > event ? found : same;
}

static const ebb_stretch *steady_around(const ebb_steps *steps, size_t event) {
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
static uint32_t *ops_by_event(const ebb_reading *reading, size_t count) {
    uint32_t *ops = EBB_NEW(uint32_t, count);
    for (uint32_t i = 0, op = 0; i < count; i++) {
        op += op + 1 < reading->op_events.count && reading->op_events.at[op + 1] == i;
        ops[i] = op;
    }
    return ops;
}

/* A hit with no counterpart is left out: the runtime copes with one that it does not expect. */
static void merge_hits(const ebb_trace *trace, const ebb_steps *steps, const uint64_t *sizes_bytes,
                       ebb_reading *reading, uint8_t *stays) {
    ebb_stretch model = steps->steady.at[steps->model];
    uint32_t *ops = ops_by_event(reading, model.end - model.begin);
    uint32_t *begins = EBB_NEW(uint32_t, trace->counts[EBB_EVENT_OP]);
    for (uint32_t i = 0, op = 0; i < trace->events.count; i++)
        if (trace->events.at[i].kind == EBB_EVENT_OP)
            begins[op++] = i;
    EBB_EACH (hit, trace->gpu.hits) {
        const ebb_stretch *from = steady_around(steps, begins[hit->op]);
        const ebb_block *source = &trace->blocks.at[hit->block];
        if (!from || source->born > begins[hit->op] || source->died < begins[hit->op])
            continue;
        size_t offset = begins[hit->op] - from->begin;
        uint32_t block =
            counterpart(trace, sizes_bytes, hit->block, *from, model, model.begin + offset);
        if (block == EBB_NONE)
            continue;
        EBB_PUSH(reading->touches,
                 {block, ops[offset], reading->op_events.at[ops[offset]] != offset});
        stays[block] |= 1 << EBB_STAYS_SCANNED;
    }
    ebb_reading_sort(reading);
    free(begins);
    free(ops);
}

/* Steps with the same ops may use different blocks that outlast them all, as when batches are made
 * ahead. */
static void merge_lasting(const ebb_trace *trace, const ebb_steps *steps, ebb_reading *reading) {
    ebb_stretch model = steps->steady.at[steps->model];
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
            if (block->born >= steps->steady.at[0].begin ||
                block->died < steps->steady.at[steps->steady.count - 1].end ||
                ebb_map_get(&added, use) != EBB_NONE)
                continue;
            ebb_map_put(&added, use, 1);
            EBB_PUSH(reading->touches, {event->subject, ops[i], false});
        }
    if (added.count)
        ebb_reading_sort(reading);
    ebb_map_free(&added);
    free(ops);
}

uint8_t *ebb_merge_steady(const ebb_trace *trace, const ebb_steps *steps,
                          const uint64_t *sizes_bytes, ebb_reading *reading) {
    ebb_stretch model = steps->steady.at[steps->model];
    uint8_t *stays = EBB_NEW(uint8_t, trace->blocks.count);
    EBB_EACH (block, trace->blocks) {
        const ebb_stretch *from = block->stays ? steady_around(steps, block->born) : NULL;
        stays[block - trace->blocks.at] |= block->stays;
        if (from)
            stays[trace->events.at[model.begin + block->born - from->begin].subject] |=
                block->stays;
    }
    if (ebb_is_recording(trace->origin.source) && reading->ops.count)
        merge_lasting(trace, steps, reading);
    if (trace->gpu.hits.count && reading->ops.count)
        merge_hits(trace, steps, sizes_bytes, reading, stays);
    return stays;
}
