/* Builds the cycle from the reference step. A block that is still live at the end of that step gets
 * the rest of its lifetime from its predecessor: the block that was live at the start with the same
 * planned size and the same rank in allocation order. */
#include "tool/steps/collective_lifetimes.h"
#include "tool/steps/merge_steps.h"
#include "tool/steps/op_times.h"
#include "tool/steps/planned_sizes.h"

enum { NO_GROWTH = INT32_MAX };

typedef struct {
    uint64_t size_bytes;
    uint32_t block, free_event;
    bool paired;
} boundary_block;

typedef EBB_VEC(boundary_block) boundary_blocks;

typedef struct {
    const ebb_trace *trace;
    ebb_event_range reference;
    ebb_event_range steady; /* the consecutive steady steps around the reference */
    ebb_map growth;         /* by size: NO_GROWTH + allocations - frees in the reference */
    ebb_step_index step_index;
    uint32_t *predecessor;    /* by block, for those live at the step's end */
    uint8_t *no_swap_reasons; /* by block */
    ebb_planned_sizes sizes;
    bool routed;
    ebb_cycle *cycle;
} cycle_builder;

static int by_size_then_allocation(const void *left, const void *right) {
    const boundary_block *a = left, *b = right;
    EBB_ORDER_BY(a->size_bytes, b->size_bytes);
    return EBB_COMPARE(a->block, b->block);
}

static int by_free_event(const void *left, const void *right) {
    const boundary_block *a = left, *b = right;
    EBB_ORDER_BY(a->free_event, b->free_event);
    return EBB_COMPARE(a->block, b->block);
}

static uint32_t growth_of(const cycle_builder *b, uint32_t block) {
    uint32_t growth = ebb_map_get(&b->growth, b->sizes.bytes[block]);
    return growth == EBB_NONE ? NO_GROWTH : growth;
}

static void count_growth(cycle_builder *b) {
    for (size_t i = b->reference.begin;
         b->steady.begin < b->reference.begin && i < b->reference.end; i++) {
        const ebb_event *event = &b->trace->events.at[i];
        if (event->kind <= EBB_EVENT_FREE)
            ebb_map_put(&b->growth, b->sizes.bytes[event->subject],
                        growth_of(b, event->subject) + (event->kind == EBB_EVENT_ALLOC ? 1 : -1));
    }
}

/* A block allocated in a steady step has a counterpart in every step. Unless those accumulate, it
 * will be freed, even if the trace ends first. A prefetched batch is an example. */
static bool is_persistent(const cycle_builder *b, const ebb_block *block) {
    if (b->cycle->kind == EBB_STEPS_SINGLE)
        return block->free_event == EBB_NONE;
    return block->alloc_event < b->reference.begin && block->free_event >= b->steady.end &&
           (block->alloc_event < b->steady.begin ||
            growth_of(b, (uint32_t)(block - b->trace->blocks.at)) != NO_GROWTH);
}

static boundary_blocks list_live_at(const cycle_builder *b, size_t event) {
    boundary_blocks all = {0};
    EBB_RESERVE(all, 1);
    for (uint32_t i = 0; i < b->trace->blocks.count; i++) {
        const ebb_block *block = &b->trace->blocks.at[i];
        if (block->alloc_event < event && block->free_event >= event && !is_persistent(b, block))
            EBB_PUSH(all, {b->sizes.bytes[i], i, block->free_event, false});
    }
    EBB_SORT(all, by_size_then_allocation);
    return all;
}

static size_t end_of_size(const boundary_blocks *all, size_t from, uint64_t size_bytes) {
    while (from < all->count && all->at[from].size_bytes <= size_bytes)
        from++;
    return from;
}

static int by_allocation(const void *left, const void *right) {
    return EBB_COMPARE(((const boundary_block *)left)->block,
                       ((const boundary_block *)right)->block);
}

/* If the previous step was a different variant, its batch may have a size that no steady step has.
 * So the remaining blocks are paired by rank alone, newest first, provided that each is seen to be
 * freed or the trace ends first. */
static void match_leftovers(cycle_builder *b, boundary_blocks *in, boundary_blocks *out) {
    EBB_SORT(*in, by_allocation);
    EBB_SORT(*out, by_allocation);
    size_t i = in->count;
    bool last_step = 2 * b->reference.end - b->reference.begin > b->trace->events.count;
    for (size_t o = out->count; o-- > 0;) {
        if (b->predecessor[out->at[o].block] != EBB_NONE ||
            (out->at[o].free_event == EBB_NONE && !last_step))
            continue;
        while (i && in->at[i - 1].paired)
            i--;
        if (i)
            b->predecessor[out->at[o].block] = in->at[--i].block;
    }
}

static void match_predecessors(cycle_builder *b) {
    boundary_blocks in = list_live_at(b, b->reference.begin),
                    out = list_live_at(b, b->reference.end);
    for (size_t o = 0, i = 0; o < out.count;) {
        uint64_t size_bytes = out.at[o].size_bytes;
        while (i < in.count && in.at[i].size_bytes < size_bytes)
            i++;
        size_t out_end = end_of_size(&out, o, size_bytes), in_end = end_of_size(&in, i, size_bytes);
        size_t pairs = EBB_MIN(out_end - o, in_end - i);
        if (pairs < out_end - o) { /* more at the end: the longest-lived are leaks */
            qsort(&out.at[o], out_end - o, sizeof *out.at, by_free_event);
            qsort(&out.at[o], pairs, sizeof *out.at, by_size_then_allocation);
        }
        for (size_t k = 0; k < pairs; k++) { /* any extra at the start date from set-up */
            b->predecessor[out.at[o + k].block] = in.at[in_end - pairs + k].block;
            in.at[in_end - pairs + k].paired = true;
        }
        /* An expert that was idle in the previous step left no gradient. */
        for (size_t k = o + pairs; b->routed && pairs && k < out_end; k++)
            if (out.at[k].free_event != EBB_NONE)
                b->predecessor[out.at[k].block] = in.at[in_end - 1].block;
        o = out_end;
    }
    if (b->steady.begin == b->reference.begin)
        match_leftovers(b, &in, &out);
    free(in.at);
    free(out.at);
}

/* Adds a trace block's uses in the reference step to a cycle block, `step` steps after its
 * allocation. */
static void add_uses(cycle_builder *b, ebb_cycle_block *into, uint32_t block, uint32_t step) {
    const ebb_step_index *step_index = &b->step_index;
    ebb_cycle *cycle = b->cycle;
    unsigned reasons = b->no_swap_reasons[block];
    bool used_unseen = ebb_is_used_unseen(into) || (reasons & ((1 << EBB_NO_SWAP_SCANNED) - 1));
    into->scanned |= reasons >> EBB_NO_SWAP_SCANNED & 1;
    into->escaped |= reasons >> EBB_NO_SWAP_ESCAPED & 1;
    for (size_t i = ebb_step_index_find(step_index, block);
         step_index->ops.count && i < step_index->accesses.count &&
         step_index->accesses.at[i].block == block;
         i++) {
        uint32_t op = step_index->accesses.at[i].op + step * (uint32_t)step_index->ops.count;
        used_unseen |= step_index->accesses.at[i].concurrent;
        if (!into->use_count || cycle->uses.at[cycle->uses.count - 1] != op) {
            EBB_PUSH(cycle->uses, op);
            EBB_PUSH(cycle->use_flags, 0);
            into->use_count++;
        }
        cycle->use_flags.at[cycle->uses.count - 1] |= step_index->accesses.at[i].flags;
    }
    into->unswappable |= used_unseen || (reasons >> EBB_NO_SWAP_SHARES_PAGES & 1);
    into->shares_pages = into->unswappable && !used_unseen;
}

static ebb_cycle_block begin_block(cycle_builder *b, uint32_t block) {
    ebb_text scratch;
    ebb_cycle_block added = {
        .size_bytes = b->sizes.bytes[block],
        .label = ebb_names_add(&b->cycle->names, ebb_block_label(b->trace, block, &scratch)),
        .death_tick = b->cycle->tick_count,
        .first_use = (uint32_t)b->cycle->uses.count,
    };
    add_uses(b, &added, block, 0);
    return added;
}

static void add_persistent(cycle_builder *b) {
    ebb_map counts = {0}; /* blocks so far of each size */
    size_t next_paused = 0;
    for (uint32_t block = 0; block < b->trace->blocks.count; block++) {
        ebb_count_paused_allocations(&b->trace->pauses, block, &next_paused, &counts);
        const ebb_block *source = &b->trace->blocks.at[block];
        uint32_t ordinal = ebb_map_get(&counts, source->size_bytes);
        ordinal = ordinal == EBB_NONE ? 0 : ordinal;
        ebb_map_put(&counts, source->size_bytes, ordinal + 1);
        if (!is_persistent(b, source))
            continue;
        ebb_cycle_block added = begin_block(b, block);
        added.size_bytes = source->size_bytes;
        added.life = EBB_LIFE_PERSISTENT;
        added.ordinal = ordinal;
        EBB_PUSH(b->cycle->blocks, added);
    }
    ebb_map_free(&counts);
}

static void add_transient(cycle_builder *b, uint32_t block) {
    const ebb_block *blocks = b->trace->blocks.at;
    ebb_cycle *cycle = b->cycle;
    ebb_cycle_block added = begin_block(b, block);
    added.size_varies = b->sizes.varies_apart[block];
    added.birth_tick = b->step_index.ticks[blocks[block].alloc_event - b->reference.begin];

    uint32_t last = block, step = 0;
    for (; last != EBB_NONE && blocks[last].free_event >= b->reference.end; step++)
        last = step + 1 < EBB_MAX_BUFFER_COPIES ? b->predecessor[last] : EBB_NONE;
    if (last != EBB_NONE) {
        added.death_tick = step * cycle->tick_count +
                           b->step_index.ticks[blocks[last].free_event - b->reference.begin];
        for (uint32_t later = 1; later <= step; later++)
            add_uses(b, &added, block = b->predecessor[block], later);
    } else if (cycle->kind != EBB_STEPS_NONE) {
        added.life = EBB_LIFE_LEAKED;
    }
    uint32_t step_count =
        (uint32_t)ebb_divide_up(added.death_tick - added.birth_tick, cycle->tick_count);
    cycle->buffer_copies = EBB_MAX(cycle->buffer_copies, step_count);
    EBB_PUSH(cycle->blocks, added);
}

static void add_ops(cycle_builder *b, const ebb_steps *steps) {
    ebb_cycle *cycle = b->cycle;
    EBB_EACH (read, b->step_index.ops) {
        ebb_cycle_op op = *read;
        op.name = ebb_names_add(
            &cycle->names, op.name == EBB_NONE ? "access" : ebb_name(&b->trace->names, op.name));
        EBB_PUSH(cycle->ops, op);
    }
    ebb_time_ops(b->trace, steps, &b->step_index, cycle);
}

static ebb_event_range consecutive_steady_steps(const ebb_steps *steps) {
    const ebb_event_range *steady = steps->steady.at;
    ebb_event_range run = steady[steps->reference];
    for (size_t i = steps->reference; i > 0 && steady[i - 1].end == run.begin; i--)
        run.begin = steady[i - 1].begin;
    for (size_t i = steps->reference + 1; i < steps->steady.count && steady[i].begin == run.end;
         i++)
        run.end = steady[i].end;
    return run;
}

/* The most bytes that any one op of the trace needs resident, allowing for whole pages. */
static uint64_t widest_op_bytes(const ebb_trace *trace, uint64_t page_bytes) {
    size_t *counted_in = EBB_NEW(size_t, trace->blocks.count), op = 1, open = 0;
    uint64_t held_bytes = 0, widest_bytes = 0;
    EBB_EACH (event, trace->events) {
        if (event->kind == EBB_EVENT_OP_END && open)
            open--;
        if ((event->kind == EBB_EVENT_OP && !open++) || !open) {
            op++;
            held_bytes = 0;
        }
        if (!ebb_refers_to_block(event))
            continue;
        /* A large block may straddle one more page; small ones share theirs. */
        uint64_t bytes = trace->blocks.at[event->subject].size_bytes;
        bytes = bytes >= page_bytes ? ebb_round_up(bytes, page_bytes) + page_bytes
                                    : ebb_round_up(bytes, trace->origin.alignment_bytes);
        bool counted = counted_in[event->subject] == op;
        if (event->kind == EBB_EVENT_FREE) {
            held_bytes -= counted ? bytes : 0;
        } else if (!counted) {
            counted_in[event->subject] = op;
            held_bytes += bytes;
            widest_bytes = EBB_MAX(widest_bytes, held_bytes);
        }
    }
    free(counted_in);
    return widest_bytes;
}

void ebb_cycle_build(const ebb_trace *trace, const ebb_steps *steps, ebb_cycle *cycle) {
    cycle_builder b = {.trace = trace,
                       .reference = steps->steady.at[steps->reference],
                       .routed = steps->routed,
                       .cycle = cycle};
    b.steady = consecutive_steady_steps(steps);
    ebb_step_index_make(trace, b.reference, &b.step_index);
    b.sizes = ebb_plan_block_sizes(trace, steps);
    b.no_swap_reasons = ebb_merge_steady_steps(trace, steps, b.sizes.bytes, &b.step_index);

    *cycle = (ebb_cycle){
        .source = trace->origin.source,
        .kind = steps->kind,
        .alignment_bytes = trace->origin.alignment_bytes,
        .page_bytes = trace->origin.page_bytes,
        .tick_count = EBB_MAX(b.step_index.tick_count, 1),
        .buffer_copies = 1,
        .flexible = b.sizes.flexible,
        .has_recipes = trace->origin.has_recipes,
        .marks_before =
            (uint32_t)(steps->marks_before + ebb_skipped_steps(&trace->pauses, b.reference.begin)),
    };
    if (ebb_is_recording(cycle->source)) {
        if (!trace->origin.page_is_fixed)
            cycle->page_bytes = ebb_page_for_load(cycle->page_bytes, trace->peak_load_bytes);
        cycle->widest_op_bytes = widest_op_bytes(trace, cycle->page_bytes);
    }
    EBB_EACH (mark, b.step_index.marks)
        EBB_PUSH(cycle->marks, *mark);
    add_ops(&b, steps);

    b.predecessor = EBB_NEW(uint32_t, trace->blocks.count);
    for (size_t block = 0; block < trace->blocks.count; block++)
        b.predecessor[block] = EBB_NONE;
    count_growth(&b);
    match_predecessors(&b);
    add_persistent(&b);
    for (uint32_t block = 0; block < trace->blocks.count; block++) {
        const ebb_block *source = &trace->blocks.at[block];
        if (source->alloc_event >= b.reference.begin && source->alloc_event < b.reference.end &&
            !is_persistent(&b, source))
            add_transient(&b, block);
    }
    ebb_extend_collective_lifetimes(trace, b.reference, cycle);
    EBB_EACH (block, cycle->blocks)
        block->size_varies &=
            block->life == EBB_LIFE_TRANSIENT && block->death_tick <= cycle->tick_count;
    ebb_map_free(&b.growth);
    free(b.predecessor);
    free(b.no_swap_reasons);
    ebb_planned_sizes_free(&b.sizes);
    ebb_step_index_free(&b.step_index);
}

bool ebb_lifetimes_are_uncertain(const ebb_cycle *cycle, const ebb_steps *steps) {
    if (steps->kind == EBB_STEPS_NONE || steps->kind == EBB_STEPS_SINGLE)
        return false;
    ebb_map persistent = {0};
    bool uncertain = false;
    EBB_EACH (block, cycle->blocks) {
        if (block->life == EBB_LIFE_PERSISTENT)
            ebb_map_put(&persistent, block->size_bytes, 0);
        uncertain |= block->life == EBB_LIFE_TRANSIENT &&
                     block->death_tick / cycle->tick_count >= steps->steady.count &&
                     ebb_map_get(&persistent, block->size_bytes) != EBB_NONE;
    }
    ebb_map_free(&persistent);
    return uncertain;
}
