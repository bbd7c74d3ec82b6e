#include "tool/plan/compile.h"

#include "base/radix_sort.h"
#include "base/view_operators.h"

#include <assert.h>
#include <string.h>

typedef struct {
    ebb_plan_instr instr;
    uint32_t tick, deadline, sequence;
    uint32_t op; /* of an op's beginning: its number, counted over all buffer copies */
} timed_instr;

typedef struct {
    ebb_live_in_block live_in;
    int64_t birth_order;
} dated_live_in;

typedef struct {
    const ebb_plan *plan;
    const ebb_cycle *cycle;
    ebb_compiled_plan header;
    uint64_t base_bytes; /* below this the plan holds only blocks that stay in the heap */
    uint32_t *first_place, *slot_of_place, *first_live_in;
    bool *swapped;
    uint32_t *replay_numbers; /* by op of the program's step: among those replayed, or EBB_NONE */
    ebb_op_class *op_classes; /* by op, from the blocks of a page or more that it uses */
    EBB_VEC(ebb_plan_slot) slots;
    EBB_VEC(ebb_extent) extents;
    EBB_VEC(dated_live_in) live_ins;
    EBB_VEC(timed_instr) instrs;
    EBB_VEC(uint32_t) uses;
} compiler;

/* Memory is given up first. A replay and its outputs take the place of an op. */
static int rank_within_tick(uint32_t kind) {
    switch (kind) {
    case EBB_INSTR_DROP:
    case EBB_INSTR_RELEASE:
        return -2;
    case EBB_INSTR_FORGET:
        return -1;
    default:
        return (int)kind;
    }
}

static int by_time(const void *left, const void *right) {
    const timed_instr *a = left, *b = right;
    EBB_ORDER_BY(a->tick, b->tick);
    EBB_ORDER_BY(rank_within_tick(a->instr.kind), rank_within_tick(b->instr.kind));
    EBB_ORDER_BY(a->deadline, b->deadline);
    return EBB_COMPARE(a->sequence, b->sequence);
}

static int by_size_then_birth(const void *left, const void *right) {
    const dated_live_in *a = left, *b = right;
    EBB_ORDER_BY(a->live_in.size_bytes, b->live_in.size_bytes);
    return EBB_COMPARE(a->birth_order, b->birth_order);
}

static bool is_in_arena(const compiler *c, const ebb_place *place) {
    const ebb_cycle_block *block = &c->cycle->blocks.at[place->block];
    return block->size_bytes &&
           ((block->life == EBB_LIFE_TRANSIENT && !block->size_varies) || c->swapped[place->block]);
}

static ebb_slot_role role_of(const compiler *c, uint32_t index) {
    const ebb_cycle *cycle = ebb_original_cycle(c->plan);
    if (!c->header.has_uses || index >= cycle->blocks.count)
        return EBB_SLOT_OTHER;
    const ebb_cycle_block *block = &cycle->blocks.at[index];
    if (block->life != EBB_LIFE_PERSISTENT) {
        uint32_t ops = ebb_ops_before(cycle, block->birth_tick);
        return ops && block->birth_tick < cycle->ops.at[ops - 1].end ? EBB_SLOT_RESULT
                                                                     : EBB_SLOT_OTHER;
    }
    if (!block->use_count || cycle->use_flags.at[block->first_use] == EBB_USE_READ)
        return EBB_SLOT_WEIGHT;
    return c->swapped[index] ? EBB_SLOT_STATE : EBB_SLOT_OTHER;
}

static void measure_arena(compiler *c) {
    uint64_t page_bytes = c->cycle->page_bytes, low = UINT64_MAX, high = 0;
    EBB_EACH (place, c->plan->places)
        for (uint32_t i = 0; is_in_arena(c, place) && i < place->extent_count; i++) {
            const ebb_extent *extent = &c->plan->extents.at[place->first_extent + i];
            low = EBB_MIN(low, extent->offset_bytes);
            high = EBB_MAX(high, extent->offset_bytes + extent->size_bytes);
        }
    c->base_bytes = high ? low / page_bytes * page_bytes : 0;
    c->header.arena_bytes = ebb_round_up(high, page_bytes) - c->base_bytes;
}

/* A block whose size varies may grow into all of its extents. */
static uint32_t window_pages(const compiler *c, const ebb_place *place) {
    const ebb_cycle_block *block = &c->cycle->blocks.at[place->block];
    uint64_t bytes = block->size_varies ? 0 : block->size_bytes;
    for (uint32_t i = 0; block->size_varies && i < place->extent_count; i++)
        bytes += c->plan->extents.at[place->first_extent + i].size_bytes;
    return (uint32_t)ebb_divide_up(bytes, c->cycle->page_bytes);
}

/* Until a plan is flexible, the executor takes every slot that is allocated to be in the arena. */
static bool has_slot_in_heap(const compiler *c, const ebb_cycle_block *block) {
    return block->size_bytes &&
           (c->cycle->flexible || (c->header.has_uses && block->life == EBB_LIFE_PERSISTENT));
}

static void add_slots(compiler *c) {
    uint64_t page_bytes = c->cycle->page_bytes;
    for (uint32_t index = 0; index < c->plan->places.count; index++) {
        const ebb_place *place = &c->plan->places.at[index];
        const ebb_cycle_block *block = &c->cycle->blocks.at[place->block];
        if (place->buffer_copy == 0)
            c->first_place[place->block] = index;
        if (block->rebuilt) { /* it continues a dropped block, in that block's slot */
            uint32_t origin = c->plan->rebuilds->block_origins.at[place->block];
            c->slot_of_place[index] = c->slot_of_place[c->first_place[origin] + place->buffer_copy];
            continue;
        }
        bool has_slot = is_in_arena(c, place) || has_slot_in_heap(c, block);
        c->slot_of_place[index] = has_slot ? (uint32_t)c->slots.count : EBB_NONE;
        ebb_plan_slot slot = {.persistent = block->life == EBB_LIFE_PERSISTENT,
                              .role = (uint8_t)role_of(c, place->block)};
        if (!is_in_arena(c, place)) {
            if (has_slot)
                EBB_PUSH(c->slots, slot);
            continue;
        }
        const ebb_extent *extents = &c->plan->extents.at[place->first_extent];
        slot.offset_bytes = extents->offset_bytes - c->base_bytes;
        slot.size_bytes = extents->size_bytes;
        slot.first_extent = (uint32_t)c->extents.count;
        slot.extent_count = place->extent_count;
        for (uint32_t i = 0; i < place->extent_count; i++)
            EBB_PUSH(c->extents, {extents[i].offset_bytes - c->base_bytes, extents[i].size_bytes});
        if (c->swapped[place->block] || place->extent_count > 1) {
            slot.window_pages = window_pages(c, place);
            slot.size_bytes = slot.persistent ? block->size_bytes : slot.window_pages * page_bytes;
            slot.offset_bytes = c->header.arena_bytes + c->header.windows_bytes;
            c->header.windows_bytes += slot.persistent ? 0 : slot.window_pages * page_bytes;
        }
        EBB_PUSH(c->slots, slot);
    }
}

static uint32_t slot_of(const compiler *c, uint32_t block, uint32_t copy) {
    assert(c->cycle->buffer_copies > 0);
    copy %= ebb_block_buffer_copies(c->cycle, &c->cycle->blocks.at[block]);
    return c->slot_of_place[c->first_place[block] + copy];
}

static void add_instr(compiler *c, uint32_t copy, uint32_t tick, uint32_t deadline,
                      ebb_plan_instr instr) {
    uint32_t ticks = c->cycle->tick_count;
    if (c->cycle->kind == EBB_STEPS_NONE && tick >= ticks)
        return;
    tick = (copy * ticks + tick) % (c->cycle->buffer_copies * ticks);
    EBB_PUSH(c->instrs, {instr, tick, deadline, (uint32_t)c->instrs.count, EBB_NONE});
}

static void add_swap_instrs(compiler *c, uint32_t copy, const ebb_swap *swap) {
    uint32_t slot = slot_of(c, swap->block, copy);
    uint32_t ops[] = {swap->out_after + 1, swap->out_by, swap->in_after + 1, swap->in_by};
    for (uint32_t i = 0; slot != EBB_NONE && i < EBB_LENGTH(ops); i++)
        add_instr(c, copy, ebb_span_tick(c->cycle, ops[i]), ops[i | 1] - ops[i],
                  (ebb_plan_instr){0, EBB_INSTR_OUT_START + i, slot});
}

static ebb_op_class *classify_ops(const ebb_cycle *cycle) {
    ebb_op_class *op_classes = EBB_NEW(ebb_op_class, cycle->ops.count);
    EBB_EACH (block, cycle->blocks)
        for (uint32_t i = 0; block->size_bytes >= cycle->page_bytes && i < block->use_count; i++) {
            ebb_op_class *op_class =
                &op_classes[cycle->uses.at[block->first_use + i] % cycle->ops.count];
            *op_class = EBB_MAX(*op_class, block->life == EBB_LIFE_PERSISTENT ? EBB_OP_PERSISTENT
                                                                              : EBB_OP_TRANSIENT);
        }
    /* aten::item reads one number, but a loss may be a view of a large block. */
    uint32_t item = ebb_names_find(&cycle->names, "aten::item");
    EBB_EACH (op, cycle->ops)
        if (op->name == item)
            op_classes[op - cycle->ops.at] = EBB_OP_SMALL;
    return op_classes;
}

/* Ops that the runtime never sees. Plans of format 2 record a pin between ops as an op named
 * "lend". */
static bool is_hidden_from_runtime(const char *name) {
    return ebb_is_view_operator(name) || strcmp(name, "lend") == 0;
}

static void number_replays(compiler *c) {
    const ebb_rebuilds *rebuilds = c->plan->rebuilds;
    size_t count = rebuilds->original->ops.count;
    c->replay_numbers = EBB_NEW(uint32_t, count);
    EBB_EACH (origin, rebuilds->op_origins)
        c->replay_numbers[origin->op] |= origin->replay;
    for (size_t op = 0; op < count; op++)
        c->replay_numbers[op] = c->replay_numbers[op] ? c->header.replay_count++ : EBB_NONE;
}

static uint32_t replay_number(const compiler *c, const ebb_cycle_op *op) {
    const ebb_rebuilds *rebuilds = c->plan->rebuilds;
    return rebuilds ? c->replay_numbers[rebuilds->op_origins.at[op - c->cycle->ops.at].op]
                    : EBB_NONE;
}

/* Whether it lasts until the end of a replay, which the program cannot know of. */
static bool ends_with_replay(const compiler *c, const ebb_cycle_block *block) {
    uint32_t ops = ebb_ops_before(c->cycle, block->death_tick);
    return ops && ops <= c->cycle->ops.count && ebb_is_replay(c->plan->rebuilds, ops - 1) &&
           c->cycle->ops.at[ops - 1].end + 1 == block->death_tick;
}

static void add_block_instrs(compiler *c, uint32_t copy, uint32_t index) {
    const ebb_rebuilds *rebuilds = c->plan->rebuilds;
    const ebb_cycle_block *block = &c->cycle->blocks.at[index];
    uint32_t slot = slot_of(c, index, copy);
    uint32_t origin = rebuilds ? rebuilds->block_origins.at[index] : index;
    if (origin == index)
        add_instr(c, copy, block->birth_tick, 0,
                  (ebb_plan_instr){block->size_bytes, EBB_INSTR_ALLOC, slot});
    else if (c->cycle->flexible ? slot_of(c, origin, copy) != EBB_NONE
                                : is_in_arena(c, &c->plan->places.at[c->first_place[origin]]))
        add_instr(c, copy, block->birth_tick, 0,
                  (ebb_plan_instr){slot_of(c, origin, copy), EBB_INSTR_OUTPUT, slot});
    if (slot == EBB_NONE)
        return;
    if (!block->rebuilt_as && rebuilds && ends_with_replay(c, block)) {
        c->slots.at[slot].kept_longer = true;
        add_instr(c, copy, block->death_tick, 0, (ebb_plan_instr){0, EBB_INSTR_RELEASE, slot});
    }
    add_instr(c, copy, block->death_tick, 0,
              (ebb_plan_instr){0, block->rebuilt_as ? EBB_INSTR_DROP : EBB_INSTR_FREE, slot});
}

static void add_replay_instrs(compiler *c, uint32_t copy) {
    uint32_t end = 0;
    EBB_EACH (op, c->cycle->ops)
        if (ebb_is_replay(c->plan->rebuilds, op - c->cycle->ops.at)) {
            add_instr(c, copy, op->begin, 0,
                      (ebb_plan_instr){replay_number(c, op), EBB_INSTR_REPLAY, EBB_NONE});
            end = op->end + 1;
        }
    if (end)
        add_instr(c, copy, end, 0, (ebb_plan_instr){0, EBB_INSTR_FORGET, EBB_NONE});
}

static void add_step_instrs(compiler *c, uint32_t copy) {
    const ebb_cycle *cycle = c->cycle;
    EBB_EACH (block, cycle->blocks)
        if (block->life != EBB_LIFE_PERSISTENT && block->size_bytes)
            add_block_instrs(c, copy, (uint32_t)(block - cycle->blocks.at));
    add_replay_instrs(c, copy);
    EBB_EACH (op, cycle->ops) {
        if (is_hidden_from_runtime(ebb_name(&cycle->names, op->name)) ||
            ebb_is_replay(c->plan->rebuilds, op - cycle->ops.at))
            continue;
        uint64_t name = ebb_hash_text(ebb_name(&cycle->names, op->name), EBB_NAME_BYTES);
        add_instr(c, copy, op->begin, 0,
                  (ebb_plan_instr){name, EBB_INSTR_OP, c->op_classes[op - cycle->ops.at]});
        c->instrs.at[c->instrs.count - 1].op =
            (uint32_t)(copy * cycle->ops.count + (op - cycle->ops.at));
        add_instr(c, copy, op->end, 0, (ebb_plan_instr){0, EBB_INSTR_OP_END, replay_number(c, op)});
        if (copy == 0) {
            c->header.ops_hash = ebb_rolling_hash(c->header.ops_hash, name);
            c->header.op_count++;
        }
    }
    EBB_EACH (swap, c->plan->swaps)
        add_swap_instrs(c, copy, swap);
    EBB_EACH (mark, cycle->marks)
        add_instr(c, copy, *mark, 0, (ebb_plan_instr){0, EBB_INSTR_STEP, EBB_NONE});
    if (cycle->kind != EBB_STEPS_MARKED)
        add_instr(c, copy, cycle->tick_count - 1, 0, (ebb_plan_instr){0, EBB_INSTR_STEP, EBB_NONE});
}

/* Call once the instructions are sorted. */
static void add_uses(compiler *c) {
    const ebb_cycle *cycle = c->cycle;
    size_t op_count = cycle->buffer_copies * cycle->ops.count;
    uint32_t *instr_after = EBB_NEW(uint32_t, op_count); /* 0 if the runtime never sees the op */
    EBB_EACH (timed, c->instrs)
        if (timed->op != EBB_NONE)
            instr_after[timed->op] = (uint32_t)(timed - c->instrs.at) + 1;
    EBB_VEC(ebb_keyed) all = {0}; /* key: the slot, then the instruction */
    EBB_EACH (block, cycle->blocks)
        for (uint32_t copy = 0; block->size_bytes && copy < cycle->buffer_copies; copy++)
            for (uint32_t i = 0; i < block->use_count; i++) {
                uint64_t slot = slot_of(c, (uint32_t)(block - cycle->blocks.at), copy);
                size_t op = copy * cycle->ops.count + cycle->uses.at[block->first_use + i];
                if (slot != EBB_NONE && instr_after[op % op_count])
                    EBB_PUSH(all, {slot << 32 | (instr_after[op % op_count] - 1), 0});
            }
    ebb_sort_keyed(all.at, all.count);
    EBB_EACH (use, all) {
        ebb_plan_slot *slot = &c->slots.at[use->key >> 32];
        if (!slot->use_count++)
            slot->first_use = (uint32_t)c->uses.count;
        EBB_PUSH(c->uses, (uint32_t)use->key);
    }
    if (c->uses.count % 2)
        EBB_PUSH(c->uses, 0);
    free(all.at);
    free(instr_after);
}

/* How many instances of a block are live at the step boundary: one for each later step that the
 * block lives into. */
static uint32_t generations(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    if (!block->size_bytes)
        return 0;
    return block->life == EBB_LIFE_PERSISTENT ? 1 : (block->death_tick - 1) / cycle->tick_count;
}

/* Whether one more instance is live when the runtime attaches, and is freed before anything else
 * happens. It needs no slot, but must be listed, or it would be mistaken for an older block of the
 * same size. */
static bool is_freed_at_boundary(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    uint32_t early = 0; /* ticks from the attach point to the step's end */
    if (cycle->kind == EBB_STEPS_REPEATED && cycle->ops.count)
        early = cycle->tick_count - 1 - cycle->ops.at[cycle->ops.count - 1].end;
    else if (cycle->kind != EBB_STEPS_MARKED)
        return false;
    return block->size_bytes && block->life == EBB_LIFE_TRANSIENT &&
           (block->death_tick + early) / cycle->tick_count > generations(cycle, block);
}

static void add_live_ins(compiler *c) {
    const ebb_cycle *cycle = c->cycle;
    for (uint32_t index = 0; index < cycle->blocks.count; index++) {
        const ebb_cycle_block *block = &cycle->blocks.at[index];
        bool persistent = block->life == EBB_LIFE_PERSISTENT;
        c->first_live_in[index] = (uint32_t)c->live_ins.count;
        for (uint32_t steps_ago = 1; steps_ago <= generations(cycle, block); steps_ago++) {
            uint32_t slot =
                slot_of(c, index, EBB_MAX_BUFFER_COPIES * cycle->buffer_copies - steps_ago);
            bool window = slot < c->slots.count && c->slots.at[slot].window_pages;
            ebb_live_in_block live_in = {block->size_bytes, slot,
                                         persistent ? block->ordinal : EBB_NONE, EBB_RESIDENT,
                                         window};
            int64_t birth_order =
                (int64_t)block->birth_tick - (int64_t)steps_ago * cycle->tick_count;
            EBB_PUSH(c->live_ins, {live_in, persistent ? INT64_MIN + block->ordinal : birth_order});
        }
        if (is_freed_at_boundary(cycle, block))
            EBB_PUSH(c->live_ins, {{block->size_bytes, EBB_NONE, EBB_NONE, EBB_RESIDENT, false},
                                   block->birth_tick - ((int64_t)generations(cycle, block) + 1) *
                                                           cycle->tick_count});
    }
    EBB_EACH (swap, c->plan->swaps)
        for (uint32_t steps_ago = 1;
             steps_ago <= generations(cycle, &cycle->blocks.at[swap->block]); steps_ago++) {
            ebb_live_in_block *live_in =
                &c->live_ins.at[c->first_live_in[swap->block] + steps_ago - 1].live_in;
            uint32_t next_op = steps_ago * (uint32_t)cycle->ops.count;
            if (swap->out_after + 1 < next_op && next_op <= swap->in_after + 1)
                live_in->residency = next_op <= swap->out_by ? EBB_SWAPPING_OUT : EBB_SWAPPED;
        }
    EBB_SORT(c->live_ins, by_size_then_birth);
}

/* Returns the bytes that persistent blocks without a slot take in the heap. */
static uint64_t size_live_ins(compiler *c) {
    ebb_map paged_sizes = {0};
    uint64_t paged_bytes = 0;
    EBB_EACH (dated, c->live_ins)
        if (dated->live_in.whole_pages)
            ebb_map_put(&paged_sizes, dated->live_in.size_bytes, 1);
    EBB_EACH (dated, c->live_ins) {
        ebb_live_in_block *live_in = &dated->live_in;
        live_in->whole_pages = ebb_map_get(&paged_sizes, live_in->size_bytes) != EBB_NONE;
        if (live_in->ordinal == EBB_NONE ||
            (live_in->slot != EBB_NONE && c->slots.at[live_in->slot].extent_count))
            continue;
        if (live_in->whole_pages)
            paged_bytes += ebb_round_up(live_in->size_bytes, c->header.page_bytes);
        else
            c->header.packed_bytes += ebb_round_up(live_in->size_bytes, c->header.alignment_bytes);
    }
    ebb_map_free(&paged_sizes);
    return paged_bytes + ebb_round_up(c->header.packed_bytes, c->header.page_bytes);
}

static void *append(void *cursor, const void *item, size_t size) {
    return (char *)memcpy(cursor, item, size) + size;
}

static ebb_compiled_plan *assemble(compiler *c) {
    ebb_compiled_plan *header = &c->header;
    header->slot_count = (uint32_t)c->slots.count;
    header->extent_count = (uint32_t)c->extents.count;
    header->live_in_count = (uint32_t)c->live_ins.count;
    header->instr_count = (uint32_t)c->instrs.count;
    header->use_count = (uint32_t)c->uses.count;
    header->part_bytes =
        sizeof *header + c->uses.count * sizeof(uint32_t) + c->slots.count * sizeof(ebb_plan_slot) +
        c->extents.count * sizeof(ebb_extent) + c->live_ins.count * sizeof(ebb_live_in_block) +
        c->instrs.count * sizeof(ebb_plan_instr);
    ebb_compiled_plan *compiled = ebb_calloc(1, header->part_bytes);
    void *cursor = append(compiled, header, sizeof *header);
    EBB_EACH (slot, c->slots)
        cursor = append(cursor, slot, sizeof *slot);
    EBB_EACH (extent, c->extents)
        cursor = append(cursor, extent, sizeof *extent);
    EBB_EACH (dated, c->live_ins)
        cursor = append(cursor, &dated->live_in, sizeof dated->live_in);
    EBB_EACH (timed, c->instrs)
        cursor = append(cursor, &timed->instr, sizeof timed->instr);
    EBB_EACH (use, c->uses)
        cursor = append(cursor, use, sizeof *use);
    return compiled;
}

/* An old plan does not say which of its uses are reads, and so which blocks are weights. */
static bool can_become_flexible(const ebb_cycle *cycle) {
    bool has_reads = false;
    EBB_EACH (flags, cycle->use_flags)
        has_reads |= *flags == EBB_USE_READ;
    return has_reads && ebb_is_recording(cycle->source) && cycle->kind == EBB_STEPS_MARKED &&
           !cycle->usage.workers;
}

static ebb_compiled_plan make_header(const ebb_plan *plan) {
    const ebb_cycle *cycle = plan->cycle;
    uint32_t marks = (uint32_t)EBB_MAX(cycle->marks.count, 1);
    ebb_step_boundary boundary = EBB_BEGINS_AFTER_OPS;
    if (cycle->kind == EBB_STEPS_MARKED)
        boundary = EBB_BEGINS_AT_MARK;
    else if (cycle->kind == EBB_STEPS_NONE)
        boundary = EBB_BEGINS_AT_START;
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
        .swap_none = strcmp(plan->swap_name, "none") == 0,
        .has_recipes = cycle->has_recipes,
        .flexible = cycle->flexible,
        .has_uses = cycle->flexible || can_become_flexible(ebb_original_cycle(plan)),
        .boundary = boundary,
        .marks_per_cycle = marks,
        .mark_phase = cycle->marks_before % marks,
    };
}

static ebb_compiled_plan *compile_part(const ebb_plan *plan) {
    const ebb_cycle *cycle = plan->cycle;
    compiler c = {
        .plan = plan,
        .cycle = cycle,
        .header = make_header(plan),
        .first_place = EBB_NEW(uint32_t, cycle->blocks.count),
        .slot_of_place = EBB_NEW(uint32_t, plan->places.count),
        .first_live_in = EBB_NEW(uint32_t, cycle->blocks.count),
        .swapped = ebb_swapped_blocks(cycle, &plan->swaps),
        .op_classes = classify_ops(cycle),
    };
    measure_arena(&c);
    add_slots(&c);
    if (plan->rebuilds)
        number_replays(&c);
    for (uint32_t copy = 0; copy < cycle->buffer_copies; copy++)
        add_step_instrs(&c, copy);
    EBB_SORT(c.instrs, by_time);
    if (c.header.has_uses)
        add_uses(&c);
    add_live_ins(&c);
    /* A plan for a recording has counted the heap already; one for an imported trace has not. */
    uint64_t height_bytes = c.header.arena_bytes + size_live_ins(&c);
    bool recorded = ebb_is_recording(cycle->source);
    uint64_t spare_bytes = recorded ? plan->spare_bytes : ebb_unplanned_allowance_bytes(cycle, 0);
    c.header.footprint_bytes = EBB_MAX(height_bytes + spare_bytes, plan->footprint_bytes);
    /* If the footprint reserves less than this, the pager makes room for the rest. */
    c.header.spare_bytes =
        EBB_MAX(spare_bytes, ebb_unplanned_allowance_bytes(cycle, recorded ? height_bytes : 0));
    ebb_compiled_plan *compiled = assemble(&c);

    free(c.first_place);
    free(c.slot_of_place);
    free(c.first_live_in);
    free(c.swapped);
    free(c.replay_numbers);
    free(c.op_classes);
    free(c.slots.at);
    free(c.extents.at);
    free(c.live_ins.at);
    free(c.instrs.at);
    free(c.uses.at);
    return compiled;
}

ebb_status ebb_plan_compile(const ebb_plan *plan, ebb_compiled_plan **compiled, ebb_error *err) {
    EBB_TRY(ebb_plan_check_runnable(plan, err));
    EBB_TRY(ebb_plan_validate(plan, err));
    if (!plan->cycle->page_bytes)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "it was made from a buffer list and cannot be run; record the program with "
                        "'ebbtide record' and plan that");
    EBB_VEC(ebb_compiled_plan *) parts = {0};
    uint64_t total_bytes = 0, footprint_bytes = 0;
    EBB_EACH_PLAN (part, plan) {
        ebb_compiled_plan *flat = compile_part(part);
        total_bytes += flat->part_bytes;
        footprint_bytes = EBB_MAX(footprint_bytes, flat->footprint_bytes);
        EBB_PUSH(parts, flat);
    }
    void *cursor = *compiled = ebb_calloc(1, total_bytes);
    EBB_EACH (part, parts) {
        (*part)->total_bytes = total_bytes;
        total_bytes -= (*part)->part_bytes;
        cursor = append(cursor, *part, (*part)->part_bytes);
        free(*part);
    }
    (*compiled)->footprint_bytes = footprint_bytes;
    free(parts.at);
    return EBB_OK;
}
