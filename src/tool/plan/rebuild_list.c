#include "tool/plan/rebuild_list.h"

#include "base/radix_sort.h"

enum { REPLAY_TICKS = 2 }; /* its begin and its end */

typedef struct {
    const ebb_rebuild_list *list;
    const ebb_cycle *original;
    ebb_rebuilds *rebuilds;
    ebb_cycle *cycle;
    uint32_t *ticks;         /* by original tick */
    uint32_t *positions;     /* by original op: its new number */
    EBB_VEC(ebb_keyed) uses; /* key: the block in the high half, then the op */
    ebb_error *err;
} step_writer;

static ebb_status bad_block(const step_writer *w, uint32_t block, const char *what) {
    return ebb_fail(w->err, EBB_BAD_INPUT, "block %.200s %s",
                    ebb_name(&w->cycle->names, w->cycle->blocks.at[block].label), what);
}

static bool add_replay(step_writer *w, const ebb_listed_replay *replay, uint32_t begin) {
    ebb_cycle *cycle = w->cycle;
    if (replay->duration_ns < 0 || replay->duration_ns > EBB_MAX_TIME_NS - cycle->step_ns)
        return false;
    EBB_PUSH(cycle->ops, {replay->duration_ns, w->original->ops.at[replay->repeats].name, begin,
                          begin, .end = begin + REPLAY_TICKS - 1});
    EBB_PUSH(w->rebuilds->op_origins, {replay->repeats, true});
    cycle->step_ns += replay->duration_ns;
    return true;
}

static ebb_status add_ops(step_writer *w) {
    const ebb_cycle *original = w->original;
    const ebb_listed_replay *replays = w->list->replays.at;
    ebb_cycle *cycle = w->cycle;
    uint32_t shift = 0, tick = 0;
    size_t next = 0, count = w->list->replays.count;
    for (uint32_t op = 0; op < original->ops.count; op++) {
        ebb_cycle_op own = original->ops.at[op];
        for (; tick < own.span; tick++)
            w->ticks[tick] = tick + shift;
        for (; next < count && replays[next].op == cycle->ops.count && replays[next].repeats < op &&
               add_replay(w, &replays[next], own.span + shift);
             next++)
            shift += REPLAY_TICKS;
        own.span += shift;
        own.begin += shift;
        own.end += shift;
        w->positions[op] = (uint32_t)cycle->ops.count;
        EBB_PUSH(cycle->ops, own);
        EBB_PUSH(w->rebuilds->op_origins, {op, false});
    }
    for (; tick < original->tick_count; tick++)
        w->ticks[tick] = tick + shift;
    cycle->tick_count += shift;
    if (next < count)
        return ebb_fail(
            w->err, EBB_BAD_INPUT,
            "the replay at op %u is out of order; it must follow the op that it repeats "
            "and any earlier replay, and come before the step's last op",
            replays[next].op);
    return EBB_OK;
}

static uint32_t end_tick(const step_writer *w, uint32_t original_end) {
    uint32_t last = original_end - 1, count = w->original->tick_count;
    return last / count * w->cycle->tick_count + w->ticks[last % count] + 1;
}

static void add_original_blocks(step_writer *w) {
    for (uint32_t index = 0; index < w->original->blocks.count; index++) {
        ebb_cycle_block block = w->original->blocks.at[index];
        block.birth_tick = w->ticks[block.birth_tick];
        block.death_tick = end_tick(w, block.death_tick);
        EBB_PUSH(w->cycle->blocks, block);
        EBB_PUSH(w->rebuilds->block_origins, index);
    }
}

/* It is born at its first use. */
static ebb_status add_block(step_writer *w, const ebb_added_block *added) {
    ebb_cycle *cycle = w->cycle;
    const char *label = ebb_name(&w->list->names, added->label);
    if (added->original >= w->original->blocks.count)
        return ebb_fail(w->err, EBB_BAD_INPUT, "block %.200s stands for no block of the program",
                        label);
    uint32_t index = (uint32_t)cycle->blocks.count;
    const ebb_cycle_block *original = &w->original->blocks.at[added->original];
    EBB_PUSH(cycle->blocks, {original->size_bytes, ebb_names_add(&cycle->names, label),
                             .birth_tick = EBB_NONE, .size_varies = original->size_varies});
    EBB_PUSH(w->rebuilds->block_origins, added->original);
    if (added->dropped_after == EBB_NONE)
        return EBB_OK;
    ebb_cycle_block *dropped = &cycle->blocks.at[added->original];
    if (dropped->rebuilt_as)
        return bad_block(w, added->original, "is dropped twice");
    uint32_t tick = added->dropped_after + 1 < cycle->ops.count
                        ? cycle->ops.at[added->dropped_after + 1].span
                        : 0;
    if (tick <= dropped->birth_tick || tick >= dropped->death_tick)
        return bad_block(w, added->original, "is dropped outside its lifetime");
    cycle->blocks.at[index].rebuilt = cycle->has_drops = true;
    cycle->blocks.at[index].death_tick = dropped->death_tick;
    dropped->rebuilt_as = index;
    dropped->death_tick = tick;
    return EBB_OK;
}

static ebb_status add_replay_use(step_writer *w, ebb_replay_use use) {
    const ebb_cycle *cycle = w->cycle;
    if (use.op >= cycle->ops.count || !w->rebuilds->op_origins.at[use.op].replay ||
        use.block >= cycle->blocks.count)
        return ebb_fail(w->err, EBB_BAD_INPUT, "op %u is no replay, or uses no block of the step",
                        use.op);
    const ebb_cycle_op *op = &cycle->ops.at[use.op];
    ebb_cycle_block *block = &cycle->blocks.at[use.block];
    if (block->rebuilt_as && block->death_tick <= op->end)
        return bad_block(w, use.block, "is used by a replay after it is dropped");
    if (use.block >= w->original->blocks.count)
        block->birth_tick = EBB_MIN(block->birth_tick, op->begin);
    block->death_tick = EBB_MAX(block->death_tick, op->end + 1);
    EBB_PUSH(w->uses, {(uint64_t)use.block << 32 | use.op, use.op});
    return EBB_OK;
}

static void add_original_uses(step_writer *w, uint32_t index) {
    const ebb_cycle *cycle = w->cycle;
    const ebb_cycle_block *own = &w->original->blocks.at[index], *block = &cycle->blocks.at[index];
    uint32_t count = (uint32_t)w->original->ops.count;
    for (uint32_t i = 0; i < own->use_count; i++) {
        uint32_t op = w->original->uses.at[own->first_use + i];
        op = op / count * (uint32_t)cycle->ops.count + w->positions[op % count];
        bool after_drop = block->rebuilt_as && ebb_span_tick(cycle, op) >= block->death_tick;
        EBB_PUSH(w->uses, {(uint64_t)(after_drop ? block->rebuilt_as : index) << 32 | op, op});
    }
}

static ebb_status store_uses(step_writer *w) {
    ebb_sort_keyed(w->uses.at, w->uses.count);
    size_t next = 0;
    for (uint32_t index = 0; index < w->cycle->blocks.count; index++) {
        ebb_cycle_block *block = &w->cycle->blocks.at[index];
        if (block->birth_tick == EBB_NONE)
            return bad_block(w, index, "is used by no replay");
        block->first_use = (uint32_t)next;
        for (; next < w->uses.count && w->uses.at[next].key >> 32 == index; next++) {
            if (next && w->uses.at[next].key == w->uses.at[next - 1].key)
                return bad_block(w, index, "is listed twice for one replay");
            EBB_PUSH(w->cycle->uses, w->uses.at[next].index);
        }
        block->use_count = (uint32_t)next - block->first_use;
    }
    return EBB_OK;
}

/* All but its lists. Names keep their numbers. */
static ebb_cycle copy_settings(const ebb_cycle *original) {
    ebb_cycle cycle = {original->source,          original->kind,
                       original->alignment_bytes, original->page_bytes,
                       original->widest_op_bytes, original->max_footprint_bytes,
                       original->step_ns,         original->tick_count,
                       original->buffer_copies,   original->marks_before,
                       original->swap_scanned,    original->lengths_vary,
                       original->flexible,        original->has_recipes,
                       .usage = original->usage};
    for (uint32_t name = 0; name < original->names.starts.count; name++)
        ebb_names_add(&cycle.names, ebb_name(&original->names, name));
    return cycle;
}

static ebb_status write_step(step_writer *w) {
    EBB_TRY(add_ops(w));
    EBB_EACH (mark, w->original->marks)
        EBB_PUSH(w->cycle->marks, w->ticks[*mark]);
    add_original_blocks(w);
    EBB_EACH (added, w->list->blocks)
        EBB_TRY(add_block(w, added));
    EBB_EACH (use, w->list->uses)
        EBB_TRY(add_replay_use(w, *use));
    for (uint32_t block = 0; block < w->original->blocks.count; block++)
        add_original_uses(w, block);
    return store_uses(w);
}

ebb_status ebb_rebuilds_make(const ebb_cycle *original, const ebb_rebuild_list *list,
                             ebb_rebuilds **made, ebb_error *err) {
    ebb_rebuilds *rebuilds = EBB_NEW(ebb_rebuilds, 1);
    *rebuilds = (ebb_rebuilds){1, original, .cycle = copy_settings(original)};
    step_writer w = {list,
                     original,
                     rebuilds,
                     &rebuilds->cycle,
                     EBB_NEW(uint32_t, original->tick_count),
                     EBB_NEW(uint32_t, original->ops.count),
                     .err = err};
    ebb_status status = write_step(&w);
    if (status != EBB_OK)
        ebb_rebuilds_release(rebuilds);
    *made = status == EBB_OK ? rebuilds : NULL;
    free(w.ticks);
    free(w.positions);
    free(w.uses.at);
    return status;
}

static int by_op_then_block(const void *left, const void *right) {
    const ebb_replay_use *a = left, *b = right;
    EBB_ORDER_BY(a->op, b->op);
    return EBB_COMPARE(a->block, b->block);
}

ebb_rebuild_list ebb_rebuild_list_of(const ebb_rebuilds *rebuilds) {
    const ebb_cycle *cycle = &rebuilds->cycle;
    ebb_rebuild_list list = {0};
    for (uint32_t op = 0; op < cycle->ops.count; op++)
        if (rebuilds->op_origins.at[op].replay)
            EBB_PUSH(list.replays,
                     {op, rebuilds->op_origins.at[op].op, cycle->ops.at[op].duration_ns});
    for (uint32_t index = 0; index < cycle->blocks.count; index++) {
        const ebb_cycle_block *block = &cycle->blocks.at[index];
        uint32_t original = rebuilds->block_origins.at[index];
        if (index != original)
            EBB_PUSH(list.blocks,
                     {ebb_names_add(&list.names, ebb_name(&cycle->names, block->label)), original,
                      block->rebuilt ? ebb_dropped_ops(cycle, original).after : EBB_NONE});
        for (uint32_t i = 0; i < block->use_count; i++) {
            uint32_t op = cycle->uses.at[block->first_use + i];
            if (op < cycle->ops.count && rebuilds->op_origins.at[op].replay)
                EBB_PUSH(list.uses, {op, index});
        }
    }
    EBB_SORT(list.uses, by_op_then_block);
    return list;
}

void ebb_rebuild_list_free(ebb_rebuild_list *list) {
    ebb_names_free(&list->names);
    free(list->replays.at);
    free(list->blocks.at);
    free(list->uses.at);
    *list = (ebb_rebuild_list){0};
}
