/* Folding reads one model stretch. A block that leaves it alive takes its future from the block
 * that entered it in the same role: the one of the same planned size and rank by birth. */
#include "tool/steps/collective_lifetimes.h"
#include "tool/steps/max_sizes.h"
#include "tool/steps/merge_steps.h"
#include "tool/steps/op_times.h"

enum { NO_GROWTH = INT32_MAX };

typedef struct {
    uint64_t size_bytes;
    uint32_t block, died;
    bool paired;
} crosser;

typedef EBB_VEC(crosser) crossers;

typedef struct {
    const ebb_trace *trace;
    ebb_event_range model;
    ebb_event_range steady; /* the unbroken steady steps that the model is in */
    ebb_map growth;         /* by size: the model's births less its deaths, plus NO_GROWTH */
    ebb_step_index reading;
    uint32_t *role;        /* for a block that leaves alive, the one that entered in its place */
    uint8_t *stays;        /* by block */
    uint64_t *sizes_bytes; /* by block: the envelope */
    ebb_cycle *cycle;
} folder;

static int by_size_then_birth(const void *left, const void *right) {
    const crosser *a = left, *b = right;
    EBB_ORDER_BY(a->size_bytes, b->size_bytes);
    return EBB_COMPARE(a->block, b->block);
}

static int by_death(const void *left, const void *right) {
    const crosser *a = left, *b = right;
    EBB_ORDER_BY(a->died, b->died);
    return EBB_COMPARE(a->block, b->block);
}

static uint32_t growth_of(const folder *f, uint32_t block) {
    uint32_t growth = ebb_map_get(&f->growth, f->sizes_bytes[block]);
    return growth == EBB_NONE ? NO_GROWTH : growth;
}

static void count_growth(folder *f) {
    for (size_t i = f->model.begin; f->steady.begin < f->model.begin && i < f->model.end; i++) {
        const ebb_event *event = &f->trace->events.at[i];
        if (event->kind <= EBB_EVENT_FREE)
            ebb_map_put(&f->growth, f->sizes_bytes[event->subject],
                        growth_of(f, event->subject) + (event->kind == EBB_EVENT_ALLOC ? 1 : -1));
    }
}

/* A block that a steady step made has a twin in every step, so unless those pile up it will die,
 * though the trace may end first. Such is a batch that is fetched ahead. */
static bool persists(const folder *f, const ebb_block *block) {
    if (f->cycle->kind == EBB_STEPS_SINGLE)
        return block->free_event == EBB_NONE;
    return block->alloc_event < f->model.begin && block->free_event >= f->steady.end &&
           (block->alloc_event < f->steady.begin ||
            growth_of(f, (uint32_t)(block - f->trace->blocks.at)) != NO_GROWTH);
}

static crossers list_crossers(const folder *f, size_t event) {
    crossers all = {0};
    EBB_RESERVE(all, 1);
    for (uint32_t i = 0; i < f->trace->blocks.count; i++) {
        const ebb_block *block = &f->trace->blocks.at[i];
        if (block->alloc_event < event && block->free_event >= event && !persists(f, block))
            EBB_PUSH(all, {f->sizes_bytes[i], i, block->free_event, false});
    }
    EBB_SORT(all, by_size_then_birth);
    return all;
}

static size_t end_of_size(const crossers *all, size_t from, uint64_t size_bytes) {
    while (from < all->count && all->at[from].size_bytes <= size_bytes)
        from++;
    return from;
}

static int by_birth(const void *left, const void *right) {
    return EBB_COMPARE(((const crosser *)left)->block, ((const crosser *)right)->block);
}

/* When the step before was of another shape, its batch may have had a size that the envelope does
 * not know. So the blocks still without a role are paired by rank alone, from the youngest, so long
 * as each that left is seen to die or the trace ends first. */
static void match_leftovers(folder *f, crossers *in, crossers *out) {
    EBB_SORT(*in, by_birth);
    EBB_SORT(*out, by_birth);
    size_t i = in->count;
    bool last_step = 2 * f->model.end - f->model.begin > f->trace->events.count;
    for (size_t o = out->count; o-- > 0;) {
        if (f->role[out->at[o].block] != EBB_NONE || (out->at[o].died == EBB_NONE && !last_step))
            continue;
        while (i && in->at[i - 1].paired)
            i--;
        if (i)
            f->role[out->at[o].block] = in->at[--i].block;
    }
}

static void match_roles(folder *f) {
    crossers in = list_crossers(f, f->model.begin), out = list_crossers(f, f->model.end);
    for (size_t o = 0, i = 0; o < out.count;) {
        uint64_t size_bytes = out.at[o].size_bytes;
        while (i < in.count && in.at[i].size_bytes < size_bytes)
            i++;
        size_t out_end = end_of_size(&out, o, size_bytes), in_end = end_of_size(&in, i, size_bytes);
        size_t pairs = EBB_MIN(out_end - o, in_end - i);
        if (pairs < out_end - o) { /* more leave than enter: those that live longest are leaks */
            qsort(&out.at[o], out_end - o, sizeof *out.at, by_death);
            qsort(&out.at[o], pairs, sizeof *out.at, by_size_then_birth);
        }
        for (size_t k = 0; k < pairs; k++) { /* if more enter, the oldest are left from set-up */
            f->role[out.at[o + k].block] = in.at[in_end - pairs + k].block;
            in.at[in_end - pairs + k].paired = true;
        }
        o = out_end;
    }
    if (f->steady.begin == f->model.begin)
        match_leftovers(f, &in, &out);
    free(in.at);
    free(out.at);
}

/* Adds the uses that a trace block has in the model, `turn` steps after the cycle block's birth. */
static void add_uses(folder *f, ebb_cycle_block *into, uint32_t block, uint32_t turn) {
    const ebb_step_index *reading = &f->reading;
    ebb_cycle *cycle = f->cycle;
    into->scanned |= f->stays[block] >> EBB_NO_SWAP_SCANNED & 1;
    into->unswappable |= (f->stays[block] & ((1 << EBB_NO_SWAP_SCANNED) - 1)) != 0;
    for (size_t i = ebb_step_index_find(reading, block);
         reading->ops.count && i < reading->touches.count && reading->touches.at[i].block == block;
         i++) {
        uint32_t op = reading->touches.at[i].op + turn * (uint32_t)reading->ops.count;
        into->unswappable |= reading->touches.at[i].shared;
        if (into->use_count && cycle->uses.at[cycle->uses.count - 1] == op)
            continue;
        EBB_PUSH(cycle->uses, op);
        into->use_count++;
    }
}

static ebb_cycle_block begin_block(folder *f, uint32_t block) {
    ebb_text scratch;
    ebb_cycle_block fresh = {
        .size_bytes = f->sizes_bytes[block],
        .label = ebb_names_add(&f->cycle->names, ebb_block_label(f->trace, block, &scratch)),
        .death_tick = f->cycle->tick_count,
        .first_use = (uint32_t)f->cycle->uses.count,
    };
    add_uses(f, &fresh, block, 0);
    return fresh;
}

static void add_persistent(folder *f) {
    ebb_map made = {0}; /* blocks so far of each size */
    size_t unseen = 0;
    for (uint32_t block = 0; block < f->trace->blocks.count; block++) {
        ebb_count_paused_allocations(&f->trace->pauses, block, &unseen, &made);
        const ebb_block *source = &f->trace->blocks.at[block];
        uint32_t ordinal = ebb_map_get(&made, source->size_bytes);
        ordinal = ordinal == EBB_NONE ? 0 : ordinal;
        ebb_map_put(&made, source->size_bytes, ordinal + 1);
        if (!persists(f, source))
            continue;
        ebb_cycle_block fresh = begin_block(f, block);
        fresh.size_bytes = source->size_bytes;
        fresh.life = EBB_LIFE_PERSISTENT;
        fresh.ordinal = ordinal;
        EBB_PUSH(f->cycle->blocks, fresh);
    }
    ebb_map_free(&made);
}

static void add_transient(folder *f, uint32_t block) {
    const ebb_block *blocks = f->trace->blocks.at;
    ebb_cycle *cycle = f->cycle;
    ebb_cycle_block fresh = begin_block(f, block);
    fresh.birth_tick = f->reading.ticks[blocks[block].alloc_event - f->model.begin];

    uint32_t last = block, turn = 0;
    for (; last != EBB_NONE && blocks[last].free_event >= f->model.end; turn++)
        last = turn + 1 < EBB_MAX_BUFFER_COPIES ? f->role[last] : EBB_NONE;
    if (last != EBB_NONE) {
        fresh.death_tick =
            turn * cycle->tick_count + f->reading.ticks[blocks[last].free_event - f->model.begin];
        for (uint32_t later = 1; later <= turn; later++)
            add_uses(f, &fresh, block = f->role[block], later);
    } else if (cycle->kind != EBB_STEPS_NONE) {
        fresh.life = EBB_LIFE_LEAKED;
    }
    uint32_t turns =
        (uint32_t)ebb_divide_up(fresh.death_tick - fresh.birth_tick, cycle->tick_count);
    cycle->buffer_copies = EBB_MAX(cycle->buffer_copies, turns);
    EBB_PUSH(cycle->blocks, fresh);
}

static void add_ops(folder *f, const ebb_steps *steps) {
    ebb_cycle *cycle = f->cycle;
    EBB_EACH (read, f->reading.ops) {
        ebb_cycle_op op = *read;
        op.name = ebb_names_add(
            &cycle->names, op.name == EBB_NONE ? "access" : ebb_name(&f->trace->names, op.name));
        EBB_PUSH(cycle->ops, op);
    }
    ebb_time_ops(f->trace, steps, &f->reading, cycle);
}

static ebb_event_range unbroken_run(const ebb_steps *steps) {
    const ebb_event_range *steady = steps->steady.at;
    ebb_event_range run = steady[steps->reference];
    for (size_t i = steps->reference; i > 0 && steady[i - 1].end == run.begin; i--)
        run.begin = steady[i - 1].begin;
    for (size_t i = steps->reference + 1; i < steps->steady.count && steady[i].begin == run.end;
         i++)
        run.end = steady[i].end;
    return run;
}

void ebb_cycle_build(const ebb_trace *trace, const ebb_steps *steps, ebb_cycle *cycle) {
    folder f = {.trace = trace, .model = steps->steady.at[steps->reference], .cycle = cycle};
    f.steady = unbroken_run(steps);
    ebb_step_index_make(trace, f.model, &f.reading);
    f.sizes_bytes = ebb_max_block_sizes(trace, steps);
    f.stays = ebb_merge_steady_steps(trace, steps, f.sizes_bytes, &f.reading);

    *cycle = (ebb_cycle){
        .source = trace->origin.source,
        .kind = steps->kind,
        .alignment_bytes = trace->origin.alignment_bytes,
        .page_bytes = trace->origin.page_bytes,
        .tick_count = EBB_MAX(f.reading.tick_count, 1),
        .buffer_copies = 1,
        .marks_before =
            (uint32_t)(steps->marks_before + ebb_skipped_steps(&trace->pauses, f.model.begin)),
    };
    if (ebb_is_recording(cycle->source)) {
        if (!trace->origin.page_is_fixed)
            cycle->page_bytes = ebb_page_for_load(cycle->page_bytes, trace->peak_load_bytes);
        cycle->widest_op_bytes = ebb_widest_op_bytes(trace, cycle->page_bytes);
    }
    EBB_EACH (mark, f.reading.marks)
        EBB_PUSH(cycle->marks, *mark);
    add_ops(&f, steps);

    f.role = EBB_NEW(uint32_t, trace->blocks.count);
    for (size_t block = 0; block < trace->blocks.count; block++)
        f.role[block] = EBB_NONE;
    count_growth(&f);
    match_roles(&f);
    add_persistent(&f);
    for (uint32_t block = 0; block < trace->blocks.count; block++) {
        const ebb_block *source = &trace->blocks.at[block];
        if (source->alloc_event >= f.model.begin && source->alloc_event < f.model.end &&
            !persists(&f, source))
            add_transient(&f, block);
    }
    ebb_extend_collective_lifetimes(trace, f.model, cycle);
    ebb_map_free(&f.growth);
    free(f.role);
    free(f.stays);
    free(f.sizes_bytes);
    ebb_step_index_free(&f.reading);
}

bool ebb_lifetimes_are_uncertain(const ebb_cycle *cycle, const ebb_steps *steps) {
    if (steps->kind == EBB_STEPS_NONE || steps->kind == EBB_STEPS_SINGLE)
        return false;
    ebb_map permanent = {0};
    bool guesses = false;
    EBB_EACH (block, cycle->blocks) {
        if (block->life == EBB_LIFE_PERSISTENT)
            ebb_map_put(&permanent, block->size_bytes, 0);
        guesses |= block->life == EBB_LIFE_TRANSIENT &&
                   block->death_tick / cycle->tick_count >= steps->steady.count &&
                   ebb_map_get(&permanent, block->size_bytes) != EBB_NONE;
    }
    ebb_map_free(&permanent);
    return guesses;
}
