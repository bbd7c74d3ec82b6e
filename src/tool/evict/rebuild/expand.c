#include "tool/evict/rebuild/expand.h"

#include "base/radix_sort.h"

enum { REPLAY_TICKS = 2 }; /* its begin and its end */

typedef struct {
    const ebb_drop_set *set;
    const ebb_cycle *original;
    ebb_rebuilds *rebuilds;
    ebb_cycle *cycle;
    uint32_t *ticks;         /* by original tick */
    uint32_t *positions;     /* by original op: its new number */
    uint32_t *holders;       /* by original block: the block that has its contents now */
    EBB_VEC(ebb_keyed) uses; /* key: the block; index: the op */
} expander;

static void add_ops(expander *e) {
    const ebb_cycle *original = e->original;
    const ebb_op_state *states = e->set->ops;
    ebb_cycle *cycle = e->cycle;
    uint32_t shift = 0, tick = 0;
    for (uint32_t op = 0; op < original->ops.count; op++) {
        ebb_cycle_op own = original->ops.at[op];
        for (; tick < own.span; tick++)
            e->ticks[tick] = tick + shift;
        for (uint32_t next = states[op].first_before; next != EBB_NONE; next = states[next].next) {
            const ebb_cycle_op *repeated = &original->ops.at[next];
            uint32_t begin = own.span + shift;
            EBB_PUSH(cycle->ops, {repeated->duration_ns, repeated->name, begin, begin,
                                  .end = begin + REPLAY_TICKS - 1});
            EBB_PUSH(e->rebuilds->op_origins, {next, true});
            cycle->step_ns += repeated->duration_ns;
            shift += REPLAY_TICKS;
        }
        own.span += shift;
        own.begin += shift;
        own.end += shift;
        e->positions[op] = (uint32_t)cycle->ops.count;
        EBB_PUSH(cycle->ops, own);
        EBB_PUSH(e->rebuilds->op_origins, {op, false});
    }
    for (; tick < original->tick_count; tick++)
        e->ticks[tick] = tick + shift;
    cycle->tick_count += shift;
}

static uint32_t end_tick(const expander *e, uint32_t original_end) {
    uint32_t last = original_end - 1, count = e->original->tick_count;
    return last / count * e->cycle->tick_count + e->ticks[last % count] + 1;
}

static void add_original_blocks(expander *e) {
    for (uint32_t index = 0; index < e->original->blocks.count; index++) {
        ebb_cycle_block block = e->original->blocks.at[index];
        uint32_t dropped = e->set->blocks[index].dropped;
        block.birth_tick = e->ticks[block.birth_tick];
        block.death_tick = dropped < e->set->problem->blocks[index].last_op
                               ? e->cycle->ops.at[e->positions[dropped] + 1].span
                               : end_tick(e, block.death_tick);
        EBB_PUSH(e->cycle->blocks, block);
        EBB_PUSH(e->rebuilds->block_origins, index);
        e->holders[index] = index;
    }
}

/* Named after the original and the replay that creates it, as "ID@OP". */
static uint32_t add_block(expander *e, uint32_t origin, uint32_t op) {
    const ebb_cycle_block *own = &e->original->blocks.at[origin];
    ebb_names *names = &e->cycle->names;
    char *label = ebb_format("%s@%u", ebb_name(names, own->label), op);
    while (ebb_names_find(names, label) != EBB_NONE) { /* the trace may use any id */
        char *longer = ebb_format("%s@", label);
        free(label);
        label = longer;
    }
    uint32_t begin = e->cycle->ops.at[op].begin;
    EBB_PUSH(e->cycle->blocks, {own->size_bytes, ebb_names_add(names, label), begin,
                                .death_tick = begin + REPLAY_TICKS});
    EBB_PUSH(e->rebuilds->block_origins, origin);
    free(label);
    return (uint32_t)e->cycle->blocks.count - 1;
}

static void add_replay_use(expander *e, uint32_t block, uint32_t op) {
    uint32_t *death_tick = &e->cycle->blocks.at[block].death_tick;
    *death_tick = EBB_MAX(*death_tick, e->cycle->ops.at[op].end + 1);
    EBB_PUSH(e->uses, {block, op});
}

static void add_replay_operand(expander *e, const ebb_operand *operand, uint32_t op) {
    uint32_t origin = operand->block, dropped = e->set->blocks[origin].dropped;
    if (operand->effect != EBB_CREATES)
        add_replay_use(e, e->holders[origin], op);
    if (operand->effect != EBB_CREATES && operand->effect != EBB_SIDE_EFFECT)
        return;
    uint32_t added = add_block(e, origin, op);
    add_replay_use(e, added, op);
    if (dropped == EBB_NONE)
        return;
    e->holders[origin] = added;
    if (dropped == e->set->problem->blocks[origin].last_op)
        return;
    e->cycle->blocks.at[origin].rebuilt_as = added;
    e->cycle->blocks.at[added].rebuilt = e->cycle->has_drops = true;
    e->cycle->blocks.at[added].death_tick = end_tick(e, e->original->blocks.at[origin].death_tick);
}

static void add_original_uses(expander *e, uint32_t index) {
    const ebb_cycle_block *block = &e->original->blocks.at[index];
    uint32_t count = (uint32_t)e->original->ops.count;
    for (uint32_t i = 0; i < block->use_count; i++) {
        uint32_t op = e->original->uses.at[block->first_use + i];
        EBB_PUSH(e->uses, {op > e->set->blocks[index].dropped ? e->holders[index] : index,
                           op / count * (uint32_t)e->cycle->ops.count + e->positions[op % count]});
    }
}

static void store_uses(expander *e) {
    EBB_EACH (use, e->uses)
        use->key = use->key << 32 | use->index;
    ebb_sort_keyed(e->uses.at, e->uses.count);
    size_t next = 0;
    for (uint32_t index = 0; index < e->cycle->blocks.count; index++) {
        ebb_cycle_block *block = &e->cycle->blocks.at[index];
        block->first_use = (uint32_t)next;
        for (; next < e->uses.count && e->uses.at[next].key >> 32 == index; next++)
            EBB_PUSH(e->cycle->uses, e->uses.at[next].index);
        block->use_count = (uint32_t)next - block->first_use;
    }
}

/* All but its lists. Names keep their numbers. */
static ebb_cycle copy_settings(const ebb_cycle *original) {
    ebb_cycle cycle = {original->source,          original->kind,
                       original->alignment_bytes, original->page_bytes,
                       original->widest_op_bytes, original->max_footprint_bytes,
                       original->step_ns,         original->tick_count,
                       original->buffer_copies,   original->marks_before,
                       original->swap_scanned,    original->lengths_vary,
                       original->has_recipes,     .usage = original->usage};
    for (uint32_t name = 0; name < original->names.starts.count; name++)
        ebb_names_add(&cycle.names, ebb_name(&original->names, name));
    return cycle;
}

ebb_rebuilds *ebb_expand_step(const ebb_drop_set *set) {
    const ebb_cycle *original = set->problem->cycle;
    ebb_rebuilds *rebuilds = EBB_NEW(ebb_rebuilds, 1);
    *rebuilds = (ebb_rebuilds){1, original, .cycle = copy_settings(original)};
    expander e = {set,
                  original,
                  rebuilds,
                  &rebuilds->cycle,
                  EBB_NEW(uint32_t, original->tick_count),
                  EBB_NEW(uint32_t, original->ops.count),
                  .holders = EBB_NEW(uint32_t, original->blocks.count)};
    add_ops(&e);
    EBB_EACH (mark, original->marks)
        EBB_PUSH(e.cycle->marks, e.ticks[*mark]);
    add_original_blocks(&e);
    for (uint32_t op = 0; op < e.cycle->ops.count; op++)
        if (rebuilds->op_origins.at[op].replay)
            EBB_EACH_OPERAND (operand, &set->problem->flow, rebuilds->op_origins.at[op].op)
                add_replay_operand(&e, operand, op);
    for (uint32_t block = 0; block < original->blocks.count; block++)
        add_original_uses(&e, block);
    store_uses(&e);
    free(e.ticks);
    free(e.positions);
    free(e.holders);
    free(e.uses.at);
    return rebuilds;
}
