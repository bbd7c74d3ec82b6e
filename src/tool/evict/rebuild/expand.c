#include "tool/evict/rebuild/expand.h"

#include "tool/plan/rebuild_list.h"
#include "tool/steps/replay_cost.h"

#include <assert.h>

typedef struct {
    const ebb_drop_set *set;
    const ebb_cycle *original;
    ebb_rebuild_list list;
    uint32_t *positions; /* by original op: its new number */
    uint32_t *holders;   /* by original block: the block that has its contents now */
} expander;

/* Named after the original and the replay that creates it, as "ID@OP". */
static uint32_t add_block(expander *e, uint32_t origin, uint32_t op, uint32_t dropped_after) {
    const ebb_names *names = &e->original->names;
    char *label = ebb_format("%s@%u", ebb_name(names, e->original->blocks.at[origin].label), op);
    while (ebb_names_find(names, label) != EBB_NONE || /* the trace may use any id */
           ebb_names_find(&e->list.names, label) != EBB_NONE) {
        char *longer = ebb_format("%s@", label);
        free(label);
        label = longer;
    }
    EBB_PUSH(e->list.blocks, {ebb_names_add(&e->list.names, label), origin, dropped_after});
    free(label);
    return (uint32_t)(e->original->blocks.count + e->list.blocks.count) - 1;
}

static void add_operand(expander *e, const ebb_operand *operand, uint32_t op) {
    uint32_t origin = operand->block, dropped = e->set->blocks[origin].dropped;
    if (operand->effect != EBB_CREATES && operand->effect != EBB_SKIPPED_WRITE)
        EBB_PUSH(e->list.uses, {op, e->holders[origin]});
    if (operand->effect != EBB_CREATES && operand->effect != EBB_SIDE_EFFECT)
        return;
    bool is_scratch = dropped >= e->set->problem->blocks[origin].last_op;
    uint32_t added = add_block(e, origin, op, is_scratch ? EBB_NONE : e->positions[dropped]);
    EBB_PUSH(e->list.uses, {op, added});
    if (dropped != EBB_NONE)
        e->holders[origin] = added;
}

ebb_rebuilds *ebb_expand_step(const ebb_drop_set *set) {
    const ebb_cycle *original = set->problem->cycle;
    const ebb_dataflow *flow = &set->problem->flow;
    expander e = {set, original, .positions = EBB_NEW(uint32_t, original->ops.count),
                  .holders = EBB_NEW(uint32_t, original->blocks.count)};
    for (uint32_t block = 0; block < original->blocks.count; block++)
        e.holders[block] = block;
    for (uint32_t op = 0, position = 0; op < original->ops.count; e.positions[op++] = position++)
        for (uint32_t next = set->ops[op].first_before; next != EBB_NONE;
             next = set->ops[next].next, position++) {
            EBB_PUSH(e.list.replays, {position, next, flow->replay_ns[next]});
            EBB_EACH_OPERAND (operand, flow, next)
                add_operand(&e, operand, position);
        }
    EBB_EACH (replay, e.list.replays)
        replay->duration_ns += ebb_lineage_cost_ns(original) / (int64_t)e.list.replays.count;
    ebb_rebuilds *rebuilds;
    ebb_error err;
    ebb_rebuilds_make(original, &e.list, &rebuilds, &err);
    assert(rebuilds);
    ebb_rebuild_list_free(&e.list);
    free(e.positions);
    free(e.holders);
    return rebuilds;
}
