#include "tool/plan/compile.h"

#include "base/view_operators.h"

#include <assert.h>
#include <string.h>

typedef struct {
    ebb_plan_instr cue;
    uint32_t tick, deadline, rank;
} timed_cue;

typedef struct {
    ebb_live_in_block survivor;
    int64_t age; /* rising with birth */
} aged_survivor;

typedef struct {
    const ebb_plan *plan;
    const ebb_cycle *cycle;
    ebb_compiled_plan head;
    uint64_t base_bytes; /* below this the plan holds only blocks that stay in the heap */
    uint32_t *first_place, *slot_of_place, *first_survivor;
    bool *swapped;
    ebb_op_class *weights; /* by op, from the blocks of a page or more that it uses */
    EBB_VEC(ebb_plan_slot) slots;
    EBB_VEC(ebb_extent) extents;
    EBB_VEC(aged_survivor) survivors;
    EBB_VEC(timed_cue) cues;
} flattener;

static int by_time(const void *left, const void *right) {
    const timed_cue *a = left, *b = right;
    EBB_ORDER_BY(a->tick, b->tick);
    EBB_ORDER_BY(a->cue.kind, b->cue.kind);
    EBB_ORDER_BY(a->deadline, b->deadline);
    return EBB_COMPARE(a->rank, b->rank);
}

static int by_size_then_age(const void *left, const void *right) {
    const aged_survivor *a = left, *b = right;
    EBB_ORDER_BY(a->survivor.size_bytes, b->survivor.size_bytes);
    return EBB_COMPARE(a->age, b->age);
}

static bool has_slot(const flattener *f, const ebb_place *place) {
    const ebb_cycle_block *block = &f->cycle->blocks.at[place->block];
    return block->size_bytes && (block->life == EBB_LIFE_TRANSIENT || f->swapped[place->block]);
}

static void measure_arena(flattener *f) {
    uint64_t page_bytes = f->cycle->page_bytes, low = UINT64_MAX, high = 0;
    EBB_EACH (place, f->plan->places)
        for (uint32_t i = 0; has_slot(f, place) && i < place->extent_count; i++) {
            const ebb_extent *extent = &f->plan->extents.at[place->first_extent + i];
            low = EBB_MIN(low, extent->offset_bytes);
            high = EBB_MAX(high, extent->offset_bytes + extent->size_bytes);
        }
    f->base_bytes = high ? low / page_bytes * page_bytes : 0;
    f->head.arena_bytes = ebb_round_up(high, page_bytes) - f->base_bytes;
}

static void add_slots(flattener *f) {
    uint64_t page_bytes = f->cycle->page_bytes;
    for (uint32_t index = 0; index < f->plan->places.count; index++) {
        const ebb_place *place = &f->plan->places.at[index];
        const ebb_cycle_block *block = &f->cycle->blocks.at[place->block];
        if (place->buffer_copy == 0)
            f->first_place[place->block] = index;
        f->slot_of_place[index] = has_slot(f, place) ? (uint32_t)f->slots.count : EBB_NONE;
        if (!has_slot(f, place))
            continue;
        const ebb_extent *extents = &f->plan->extents.at[place->first_extent];
        ebb_plan_slot slot = {extents->offset_bytes - f->base_bytes, (uint32_t)f->extents.count,
                              place->extent_count, 0, block->life == EBB_LIFE_PERSISTENT};
        for (uint32_t i = 0; i < place->extent_count; i++)
            EBB_PUSH(f->extents, {extents[i].offset_bytes - f->base_bytes, extents[i].size_bytes});
        if (f->swapped[place->block] || place->extent_count > 1) {
            slot.window_pages = (uint32_t)ebb_divide_up(block->size_bytes, page_bytes);
            slot.offset_bytes = f->head.arena_bytes + f->head.windows_bytes;
            f->head.windows_bytes += slot.persistent ? 0 : slot.window_pages * page_bytes;
        }
        EBB_PUSH(f->slots, slot);
    }
}

static uint32_t slot_of(const flattener *f, uint32_t block, uint32_t turn) {
    assert(f->cycle->buffer_copies > 0);
    turn %= ebb_block_buffer_copies(f->cycle, &f->cycle->blocks.at[block]);
    return f->slot_of_place[f->first_place[block] + turn];
}

static void add_cue(flattener *f, uint32_t turn, uint32_t tick, uint32_t deadline,
                    ebb_plan_instr cue) {
    uint32_t ticks = f->cycle->tick_count;
    if (f->cycle->kind == EBB_STEPS_NONE && tick >= ticks)
        return;
    tick = (turn * ticks + tick) % (f->cycle->buffer_copies * ticks);
    EBB_PUSH(f->cues, {cue, tick, deadline, (uint32_t)f->cues.count});
}

static void add_swap_cues(flattener *f, uint32_t turn, const ebb_swap *swap) {
    uint32_t slot = slot_of(f, swap->block, turn);
    uint32_t ops[] = {swap->out_after + 1, swap->out_by, swap->in_after + 1, swap->in_by};
    for (uint32_t i = 0; slot != EBB_NONE && i < EBB_LENGTH(ops); i++)
        add_cue(f, turn, ebb_span_tick(f->cycle, ops[i]), ops[i | 1] - ops[i],
                (ebb_plan_instr){0, EBB_INSTR_OUT_START + i, slot});
}

static ebb_op_class *weigh_ops(const ebb_cycle *cycle) {
    ebb_op_class *weights = EBB_NEW(ebb_op_class, cycle->ops.count);
    EBB_EACH (block, cycle->blocks)
        for (uint32_t i = 0; block->size_bytes >= cycle->page_bytes && i < block->use_count; i++) {
            ebb_op_class *weight =
                &weights[cycle->uses.at[block->first_use + i] % cycle->ops.count];
            *weight = EBB_MAX(*weight, block->life == EBB_LIFE_PERSISTENT ? EBB_OP_PERSISTENT
                                                                          : EBB_OP_TRANSIENT);
        }
    /* It reads one number, but a loss may be a view of a large block. */
    uint32_t item = ebb_names_find(&cycle->names, "aten::item");
    EBB_EACH (op, cycle->ops)
        if (op->name == item)
            weights[op - cycle->ops.at] = EBB_OP_SMALL;
    return weights;
}

/* In a plan of format 2, a loan between ops is an op named "lend". */
static bool is_never_announced(const char *name) {
    return ebb_is_view_operator(name) || strcmp(name, "lend") == 0;
}

static void add_cues(flattener *f, uint32_t turn) {
    const ebb_cycle *cycle = f->cycle;
    for (uint32_t index = 0; index < cycle->blocks.count; index++) {
        const ebb_cycle_block *block = &cycle->blocks.at[index];
        uint32_t slot = slot_of(f, index, turn);
        if (block->life == EBB_LIFE_PERSISTENT || !block->size_bytes)
            continue;
        add_cue(f, turn, block->birth_tick, 0,
                (ebb_plan_instr){block->size_bytes, EBB_INSTR_ALLOC, slot});
        if (slot != EBB_NONE)
            add_cue(f, turn, block->death_tick, 0, (ebb_plan_instr){0, EBB_INSTR_FREE, slot});
    }
    EBB_EACH (op, cycle->ops) {
        if (is_never_announced(ebb_name(&cycle->names, op->name)))
            continue;
        uint64_t name = ebb_hash_text(ebb_name(&cycle->names, op->name), EBB_NAME_BYTES);
        add_cue(f, turn, op->begin, 0,
                (ebb_plan_instr){name, EBB_INSTR_OP, f->weights[op - cycle->ops.at]});
        add_cue(f, turn, op->end, 0, (ebb_plan_instr){0, EBB_INSTR_OP_END, EBB_NONE});
        if (turn == 0) {
            f->head.ops_hash = ebb_rolling_hash(f->head.ops_hash, name);
            f->head.op_count++;
        }
    }
    EBB_EACH (swap, f->plan->swaps)
        add_swap_cues(f, turn, swap);
    EBB_EACH (mark, cycle->marks)
        add_cue(f, turn, *mark, 0, (ebb_plan_instr){0, EBB_INSTR_STEP, EBB_NONE});
    if (cycle->kind != EBB_STEPS_MARKED)
        add_cue(f, turn, cycle->tick_count - 1, 0, (ebb_plan_instr){0, EBB_INSTR_STEP, EBB_NONE});
}

/* A block survives into the script's beginning once for each later step that it lives into. */
static uint32_t generations(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    if (!block->size_bytes)
        return 0;
    return block->life == EBB_LIFE_PERSISTENT ? 1 : (block->death_tick - 1) / cycle->tick_count;
}

/* One more generation is alive at a join if it is freed before anything else happens. That needs no
 * slot, but it must be expected, or it would be taken for an older block of its size. */
static bool lingers(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    uint32_t early = 0; /* ticks from a join to the step's end */
    if (cycle->kind == EBB_STEPS_REPEATED && cycle->ops.count)
        early = cycle->tick_count - 1 - cycle->ops.at[cycle->ops.count - 1].end;
    else if (cycle->kind != EBB_STEPS_MARKED)
        return false;
    return block->size_bytes && block->life == EBB_LIFE_TRANSIENT &&
           (block->death_tick + early) / cycle->tick_count > generations(cycle, block);
}

static void add_survivors(flattener *f) {
    const ebb_cycle *cycle = f->cycle;
    for (uint32_t index = 0; index < cycle->blocks.count; index++) {
        const ebb_cycle_block *block = &cycle->blocks.at[index];
        bool persistent = block->life == EBB_LIFE_PERSISTENT;
        f->first_survivor[index] = (uint32_t)f->survivors.count;
        for (uint32_t ago = 1; ago <= generations(cycle, block); ago++) {
            uint32_t slot = slot_of(f, index, EBB_MAX_BUFFER_COPIES * cycle->buffer_copies - ago);
            bool window = slot < f->slots.count && f->slots.at[slot].window_pages;
            ebb_live_in_block survivor = {block->size_bytes, slot,
                                          persistent ? block->ordinal : EBB_NONE, EBB_RESIDENT,
                                          window};
            int64_t age = (int64_t)block->birth_tick - (int64_t)ago * cycle->tick_count;
            EBB_PUSH(f->survivors, {survivor, persistent ? INT64_MIN + block->ordinal : age});
        }
        if (lingers(cycle, block))
            EBB_PUSH(f->survivors, {{block->size_bytes, EBB_NONE, EBB_NONE, EBB_RESIDENT, false},
                                    block->birth_tick - ((int64_t)generations(cycle, block) + 1) *
                                                            cycle->tick_count});
    }
    EBB_EACH (swap, f->plan->swaps)
        for (uint32_t ago = 1; ago <= generations(cycle, &cycle->blocks.at[swap->block]); ago++) {
            ebb_live_in_block *survivor =
                &f->survivors.at[f->first_survivor[swap->block] + ago - 1].survivor;
            uint32_t next_op = ago * (uint32_t)cycle->ops.count;
            if (swap->out_after + 1 < next_op && next_op <= swap->in_after + 1)
                survivor->residency = next_op <= swap->out_by ? EBB_SWAPPING_OUT : EBB_SWAPPED;
        }
    EBB_SORT(f->survivors, by_size_then_age);
}

/* Returns the bytes that persistent blocks without a slot take in the heap. */
static uint64_t settle_survivors(flattener *f) {
    ebb_map paged_sizes = {0};
    uint64_t paged_bytes = 0;
    EBB_EACH (aged, f->survivors)
        if (aged->survivor.whole_pages)
            ebb_map_put(&paged_sizes, aged->survivor.size_bytes, 1);
    EBB_EACH (aged, f->survivors) {
        ebb_live_in_block *survivor = &aged->survivor;
        survivor->whole_pages = ebb_map_get(&paged_sizes, survivor->size_bytes) != EBB_NONE;
        if (survivor->slot != EBB_NONE || survivor->ordinal == EBB_NONE)
            continue;
        if (survivor->whole_pages)
            paged_bytes += ebb_round_up(survivor->size_bytes, f->head.page_bytes);
        else
            f->head.packed_bytes += ebb_round_up(survivor->size_bytes, f->head.alignment_bytes);
    }
    ebb_map_free(&paged_sizes);
    return paged_bytes + ebb_round_up(f->head.packed_bytes, f->head.page_bytes);
}

static void *append(void *cursor, const void *item, size_t size) {
    return (char *)memcpy(cursor, item, size) + size;
}

static ebb_compiled_plan *assemble(flattener *f) {
    ebb_compiled_plan *head = &f->head;
    head->slot_count = (uint32_t)f->slots.count;
    head->extent_count = (uint32_t)f->extents.count;
    head->live_in_count = (uint32_t)f->survivors.count;
    head->instr_count = (uint32_t)f->cues.count;
    head->variant_bytes = sizeof *head + f->slots.count * sizeof(ebb_plan_slot) +
                          f->extents.count * sizeof(ebb_extent) +
                          f->survivors.count * sizeof(ebb_live_in_block) +
                          f->cues.count * sizeof(ebb_plan_instr);
    ebb_compiled_plan *script = ebb_calloc(1, head->variant_bytes);
    void *cursor = append(script, head, sizeof *head);
    EBB_EACH (slot, f->slots)
        cursor = append(cursor, slot, sizeof *slot);
    EBB_EACH (extent, f->extents)
        cursor = append(cursor, extent, sizeof *extent);
    EBB_EACH (aged, f->survivors)
        cursor = append(cursor, &aged->survivor, sizeof aged->survivor);
    EBB_EACH (timed, f->cues)
        cursor = append(cursor, &timed->cue, sizeof timed->cue);
    return script;
}

static ebb_compiled_plan describe(const ebb_plan *plan) {
    const ebb_cycle *cycle = plan->cycle;
    uint32_t marks = (uint32_t)EBB_MAX(cycle->marks.count, 1);
    ebb_step_boundary beginning = EBB_BEGINS_AFTER_OPS;
    if (cycle->kind == EBB_STEPS_MARKED)
        beginning = EBB_BEGINS_AT_MARK;
    else if (cycle->kind == EBB_STEPS_NONE)
        beginning = EBB_BEGINS_AT_START;
    return (ebb_compiled_plan){
        .magic = EBB_COMPILED_PLAN_MAGIC,
        .workers = cycle->usage.workers,
        .first_mark = cycle->usage.first_mark,
        .mark_distance = cycle->usage.mark_distance,
        .page_bytes = cycle->page_bytes,
        .alignment_bytes = cycle->alignment_bytes,
        .budget_bytes = plan->budget_bytes,
        .step_ns = plan->step_ns / marks,
        .lengths_vary = cycle->lengths_vary,
        .swaps_scanned = ebb_plan_swaps_scanned(plan),
        .on_device = cycle->source == EBB_SOURCE_CUDA,
        .boundary = beginning,
        .marks_per_cycle = marks,
        .mark_phase = cycle->marks_before % marks,
    };
}

static ebb_compiled_plan *flatten_part(const ebb_plan *plan) {
    const ebb_cycle *cycle = plan->cycle;
    flattener f = {
        .plan = plan,
        .cycle = cycle,
        .head = describe(plan),
        .first_place = EBB_NEW(uint32_t, cycle->blocks.count),
        .slot_of_place = EBB_NEW(uint32_t, plan->places.count),
        .first_survivor = EBB_NEW(uint32_t, cycle->blocks.count),
        .swapped = ebb_swapped_blocks(cycle, &plan->swaps),
        .weights = weigh_ops(cycle),
    };
    measure_arena(&f);
    add_slots(&f);
    for (uint32_t turn = 0; turn < cycle->buffer_copies; turn++)
        add_cues(&f, turn);
    EBB_SORT(f.cues, by_time);
    add_survivors(&f);
    /* A plan for a recording has counted the heap already; one for an imported trace has not. */
    uint64_t height_bytes = f.head.arena_bytes + settle_survivors(&f);
    bool recorded = ebb_is_recording(cycle->source);
    uint64_t spare_bytes = recorded ? plan->spare_bytes : ebb_unplanned_allowance_bytes(cycle, 0);
    f.head.footprint_bytes = EBB_MAX(height_bytes + spare_bytes, plan->footprint_bytes);
    /* Where the footprint holds less than this, the pager makes room for the rest. */
    f.head.spare_bytes =
        EBB_MAX(spare_bytes, ebb_unplanned_allowance_bytes(cycle, recorded ? height_bytes : 0));
    ebb_compiled_plan *script = assemble(&f);

    free(f.first_place);
    free(f.slot_of_place);
    free(f.first_survivor);
    free(f.swapped);
    free(f.weights);
    free(f.slots.at);
    free(f.extents.at);
    free(f.survivors.at);
    free(f.cues.at);
    return script;
}

ebb_status ebb_plan_compile(const ebb_plan *plan, ebb_compiled_plan **script, ebb_error *err) {
    EBB_TRY(ebb_plan_validate(plan, err));
    if (!plan->cycle->page_bytes)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "it was made from a buffer list, so no program can run under it");
    EBB_VEC(ebb_compiled_plan *) parts = {0};
    uint64_t total_bytes = 0, footprint_bytes = 0;
    EBB_EACH_PLAN (part, plan) {
        ebb_compiled_plan *flat = flatten_part(part);
        total_bytes += flat->variant_bytes;
        footprint_bytes = EBB_MAX(footprint_bytes, flat->footprint_bytes);
        EBB_PUSH(parts, flat);
    }
    void *cursor = *script = ebb_calloc(1, total_bytes);
    EBB_EACH (part, parts) {
        (*part)->total_bytes = total_bytes;
        total_bytes -= (*part)->variant_bytes;
        cursor = append(cursor, *part, (*part)->variant_bytes);
        free(*part);
    }
    (*script)->footprint_bytes = footprint_bytes;
    free(parts.at);
    return EBB_OK;
}
