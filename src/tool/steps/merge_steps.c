#include "tool/steps/merge_steps.h"

#include "base/binary_search.h"

/* The reference step's counterpart of a block in the steady step `from`: the block allocated at the
 * same offset, or else the same block. It must be live at `event` of the reference step. */
static uint32_t counterpart(const ebb_trace *trace, const uint64_t *sizes_bytes, uint32_t block,
                            ebb_event_range from, ebb_event_range reference, size_t event) {
    const ebb_block *blocks = trace->blocks.at;
    uint32_t same =
        blocks[block].alloc_event <= event && blocks[block].free_event > event ? block : EBB_NONE;
    size_t age = from.begin - EBB_MIN(from.begin, blocks[block].alloc_event);
    bool persists = age && blocks[block].alloc_event < reference.begin &&
                    blocks[block].free_event >= EBB_MAX(from.end, reference.end);
    if (persists || age > reference.begin)
        return same;
    const ebb_event *alloc =
        &trace->events.at[blocks[block].alloc_event + reference.begin - from.begin];
    if (alloc->kind != EBB_EVENT_ALLOC)
        return same;
    uint32_t found = alloc->subject;
    return sizes_bytes[found] == sizes_bytes[block] && blocks[found].free_event > event ? found
                                                                                        : same;
}

static const ebb_event_range *steady_step_at(const ebb_steps *steps, size_t event) {
    size_t low = EBB_PARTITION_POINT(i, steps->steady.count, steps->steady.at[i].end <= event);
    return low < steps->steady.count && steps->steady.at[low].begin <= event
               ? &steps->steady.at[low]
               : NULL;
}

/* By event of the reference step: the last numbered op that began at or before it. */
static uint32_t *ops_by_event(const ebb_step_index *step_index, size_t count) {
    uint32_t *ops = EBB_NEW(uint32_t, count);
    for (uint32_t i = 0, op = 0; i < count; i++) {
        op += op + 1 < step_index->op_events.count && step_index->op_events.at[op + 1] == i;
        ops[i] = op;
    }
    return ops;
}

/* Blocks that are too small to swap could be many, so they are marked as used unseen instead. */
static void add_escaped_uses(const ebb_trace *trace, ebb_event_range reference, const bool *foreign,
                             const uint32_t *ops, const uint64_t *sizes_bytes,
                             uint8_t *no_swap_reasons, ebb_step_index *step_index) {
    EBB_VEC(uint32_t) launches = {0}; /* event offsets in the reference step */
    for (uint32_t i = 0; i < reference.end - reference.begin; i++)
        if (foreign[i])
            EBB_PUSH(launches, i);
    for (uint32_t index = 0; index < trace->blocks.count; index++) {
        const ebb_block *block = &trace->blocks.at[index];
        if (no_swap_reasons[index] != 1 << EBB_NO_SWAP_ESCAPED ||
            block->alloc_event >= reference.end || block->free_event < reference.begin)
            continue;
        if (sizes_bytes[index] < ebb_min_swap_bytes(trace->origin.page_bytes)) {
            if (launches.count && trace->origin.has_recipes)
                no_swap_reasons[index] |= 1 << EBB_NO_SWAP_UNNAMED;
            continue;
        }
        EBB_EACH (at, launches)
            if (block->alloc_event < reference.begin + *at &&
                block->free_event > reference.begin + *at)
                EBB_PUSH(step_index->accesses,
                         {index, ops[*at], step_index->op_events.at[ops[*at]] != *at, 0});
    }
    free(launches.at);
}

/* A hit with no counterpart is dropped: the runtime handles an unexpected use safely. */
static void merge_hits(const ebb_trace *trace, const ebb_steps *steps, const uint64_t *sizes_bytes,
                       ebb_step_index *step_index, uint8_t *no_swap_reasons) {
    ebb_event_range reference = steps->steady.at[steps->reference];
    uint32_t *ops = ops_by_event(step_index, reference.end - reference.begin);
    bool *foreign = EBB_NEW(bool, reference.end - reference.begin); /* by event, as `ops` */
    uint32_t *begins = EBB_NEW(uint32_t, trace->counts[EBB_EVENT_OP]);
    for (uint32_t i = 0, op = 0; i < trace->events.count; i++)
        if (trace->events.at[i].kind == EBB_EVENT_OP)
            begins[op++] = i;
    EBB_EACH (hit, trace->gpu.hits) {
        const ebb_event_range *from = steady_step_at(steps, begins[hit->op]);
        if (!from)
            continue;
        size_t offset = begins[hit->op] - from->begin;
        if (hit->block == EBB_NONE) {
            foreign[offset] = step_index->ops.at[ops[offset]].opaque = true;
            continue;
        }
        const ebb_block *source = &trace->blocks.at[hit->block];
        if (source->alloc_event > begins[hit->op] || source->free_event < begins[hit->op])
            continue;
        uint32_t block =
            counterpart(trace, sizes_bytes, hit->block, *from, reference, reference.begin + offset);
        if (block != EBB_NONE)
            EBB_PUSH(step_index->accesses,
                     {block, ops[offset], step_index->op_events.at[ops[offset]] != offset, 0});
    }
    add_escaped_uses(trace, reference, foreign, ops, sizes_bytes, no_swap_reasons, step_index);
    ebb_step_index_sort(step_index);
    free(begins);
    free(foreign);
    free(ops);
}

/* Steps with the same ops may use different persistent blocks, as when all batches are made in
 * advance. */
static void merge_persistent_uses(const ebb_trace *trace, const ebb_steps *steps,
                                  ebb_step_index *step_index) {
    ebb_event_range reference = steps->steady.at[steps->reference];
    const ebb_event *events = trace->events.at;
    uint32_t *ops = ops_by_event(step_index, reference.end - reference.begin);
    ebb_map added = {0};
    EBB_EACH (range, steps->steady)
        for (size_t i = 0; i < reference.end - reference.begin; i++) {
            const ebb_event *event = &events[range->begin + i];
            if (!ebb_is_access(event) || event->subject == events[reference.begin + i].subject)
                continue;
            const ebb_block *block = &trace->blocks.at[event->subject];
            uint64_t use = (uint64_t)event->subject << 32 | ops[i];
            if (block->alloc_event >= steps->steady.at[0].begin ||
                block->free_event < steps->steady.at[steps->steady.count - 1].end ||
                ebb_map_get(&added, use) != EBB_NONE)
                continue;
            ebb_map_put(&added, use, 1);
            EBB_PUSH(step_index->accesses,
                     {event->subject, ops[i], false, ebb_use_flags_of(event)});
        }
    if (added.count)
        ebb_step_index_sort(step_index);
    ebb_map_free(&added);
    free(ops);
}

/* An op is replayable only if every steady step describes it alike. */
static void merge_recipes(const ebb_trace *trace, const ebb_steps *steps,
                          ebb_step_index *step_index) {
    ebb_event_range reference = steps->steady.at[steps->reference];
    const ebb_event *events = trace->events.at;
    uint32_t *ops = ops_by_event(step_index, reference.end - reference.begin);
    EBB_EACH (range, steps->steady)
        for (size_t i = 0; i < reference.end - reference.begin; i++)
            if (events[range->begin + i].flags != events[reference.begin + i].flags)
                step_index->ops.at[ops[i]].replayable = false;
    free(ops);
}

uint8_t *ebb_merge_steady_steps(const ebb_trace *trace, const ebb_steps *steps,
                                const uint64_t *sizes_bytes, ebb_step_index *step_index) {
    ebb_event_range reference = steps->steady.at[steps->reference];
    uint8_t *no_swap_reasons = EBB_NEW(uint8_t, trace->blocks.count);
    EBB_EACH (block, trace->blocks) {
        const ebb_event_range *from =
            block->no_swap_reasons ? steady_step_at(steps, block->alloc_event) : NULL;
        no_swap_reasons[block - trace->blocks.at] |= block->no_swap_reasons;
        if (from)
            no_swap_reasons[trace->events.at[reference.begin + block->alloc_event - from->begin]
                                .subject] |= block->no_swap_reasons;
    }
    if (ebb_is_recording(trace->origin.source) && step_index->ops.count)
        merge_persistent_uses(trace, steps, step_index);
    if (trace->origin.has_recipes && step_index->ops.count)
        merge_recipes(trace, steps, step_index);
    if (trace->gpu.hits.count && step_index->ops.count)
        merge_hits(trace, steps, sizes_bytes, step_index, no_swap_reasons);
    return no_swap_reasons;
}
