#include "lib/recompute/bans.h"

#include <stdio.h>

enum { STEPS_BEFORE_BAN = 3, MOST_NAMES = 1 << 16 /* a program may number its ops */ };

void ebb_keep_op_name(ebb_recompute *rc, uint64_t name_hash, const char *name) {
    if (ebb_map_get(&rc->name_numbers, name_hash) == EBB_NONE &&
        rc->name_numbers.count < MOST_NAMES)
        ebb_map_put(&rc->name_numbers, name_hash, ebb_names_add(&rc->names, name));
}

void ebb_ban_op(ebb_recompute *rc, uint64_t name_hash, const char *reason) {
    ebb_run_stats *stats = rc->runtime->stats;
    uint32_t number = ebb_map_get(&rc->name_numbers, name_hash);
    if (ebb_map_get(&rc->banned, name_hash) == EBB_NONE)
        ebb_log("warning: %.*s is no longer replayed, because %s; results are not affected",
                EBB_NAME_BYTES, number == EBB_NONE ? "an op" : ebb_name(&rc->names, number),
                reason);
    ebb_map_put(&rc->banned, name_hash, 1);
    stats->banned_ops = rc->banned.count;
    snprintf(stats->ban_reason, sizeof stats->ban_reason, "%s", reason);
    ebb_runtime_detach(rc->runtime, reason);
    if (rc->hooks->banned)
        rc->hooks->banned(rc);
}

/* A step that leaves the plan is the last of its attach, so that number tells such steps apart. */
static void blame(ebb_recompute *rc, uint64_t name_hash, const char *reason) {
    uint32_t step = (uint32_t)ebb_recompute_worker(rc)->attach_id;
    if (ebb_map_get(&rc->banned, name_hash) != EBB_NONE ||
        ebb_map_get(&rc->last_blamed_in, name_hash) == step)
        return;
    uint32_t earlier = ebb_map_get(&rc->blamed_steps, name_hash);
    uint32_t steps = earlier == EBB_NONE ? 1 : earlier + 1;
    ebb_map_put(&rc->last_blamed_in, name_hash, step);
    ebb_map_put(&rc->blamed_steps, name_hash, steps);
    if (steps >= STEPS_BEFORE_BAN)
        ebb_ban_op(rc, name_hash, reason);
}

void ebb_blame_writers(ebb_recompute *rc, const ebb_tracked_block *block, const char *reason) {
    EBB_EACH (writer, block->writers)
        blame(rc, rc->lineage.ops.at[*writer].name_hash, reason);
}

void ebb_blame_readers(ebb_recompute *rc, const ebb_tracked_block *block, const char *reason) {
    const ebb_lineage *l = &rc->lineage;
    EBB_EACH (op, l->ops)
        EBB_EACH_REPLAY_OPERAND (operand, l, op)
            if (op->claims && operand->role == EBB_AS_SOURCE &&
                &l->blocks.at[operand->block] == block)
                blame(rc, op->name_hash, reason);
}

static bool was_captured(const ebb_lineage *l, uint32_t number) {
    return number < l->ops.count && l->ops.at[number].recipe.replay;
}

/* Returns whether there were any. */
static bool blame_uncaptured(ebb_recompute *rc, const ebb_plan_instr *end, const char *reason) {
    const ebb_plan_instr *first = end;
    while (first > ebb_recompute_worker(rc)->executor.instrs && first[-1].kind != EBB_INSTR_FORGET)
        first--;
    uint64_t name_hash = 0;
    bool any = false;
    for (const ebb_plan_instr *instr = first; instr < end; instr++) {
        if (instr->kind == EBB_INSTR_OP)
            name_hash = instr->value;
        if (instr->kind == EBB_INSTR_OP_END && instr->slot != EBB_NONE &&
            !was_captured(&rc->lineage, instr->slot)) {
            blame(rc, name_hash, reason);
            any = true;
        }
    }
    return any;
}

void ebb_blame_for_refusal(ebb_recompute *rc, const ebb_plan_instr *instr, const char *reason) {
    const ebb_lineage *l = &rc->lineage;
    const ebb_slot *slots = ebb_recompute_worker(rc)->executor.arena.slots;
    if (blame_uncaptured(rc, instr, reason))
        return;
    if (instr->kind == EBB_INSTR_REPLAY && was_captured(l, (uint32_t)instr->value))
        blame(rc, l->ops.at[instr->value].name_hash, reason);
    const ebb_tracked_block *block =
        instr->kind == EBB_INSTR_DROP ? ebb_lineage_find(l, slots[instr->slot].offset_bytes) : NULL;
    if (block)
        ebb_blame_writers(rc, block, reason);
}

void ebb_clear_blame(ebb_recompute *rc) {
    ebb_map_free(&rc->blamed_steps);
    ebb_map_free(&rc->last_blamed_in);
}
