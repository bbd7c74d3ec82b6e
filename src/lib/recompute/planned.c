#include "lib/recompute/planned.h"

#include "lib/recompute/bans.h"
#include "lib/recompute/capture.h"
#include "lib/recompute/guard.h"
#include "lib/recompute/replay.h"
#include "lib/runtime/heap_slots.h"
#include "lib/runtime/vacate.h"

#define NO_LINEAGE "an op that the plan replays had no recipe, or its inputs had changed"

static bool save_original(ebb_recompute *rc, ebb_worker *w, ebb_tracked_block *block) {
    if (w->checked_steps[w->part] >= EBB_CHECKED_STEPS)
        return true;
    int64_t began_ns = ebb_now_ns();
    block->original = rc->hooks->save(rc, block->extent);
    w->executor.check_ns += ebb_now_ns() - began_ns;
    return block->original;
}

/* Where the slot's block begins, or EBB_NOT_HELD. */
static uint64_t offset_in_slot(const ebb_slot *slot) {
    if (slot->in_heap)
        return slot->heap_offset_bytes;
    return slot->residency == EBB_SLOT_EMPTY ? EBB_NOT_HELD : slot->offset_bytes;
}

/* These return why the plan cannot continue, or NULL. */

static const char *drop(ebb_recompute *rc, ebb_worker *w, uint32_t index) {
    ebb_arena *arena = &w->executor.arena;
    const ebb_slot *slot = &arena->slots[index];
    uint64_t offset_bytes = offset_in_slot(slot);
    if (offset_bytes == EBB_NOT_HELD)
        return NULL;
    ebb_tracked_block *block = slot->in_heap || slot->residency == EBB_RESIDENT
                                   ? ebb_lineage_find(&rc->lineage, offset_bytes)
                                   : NULL;
    if (!block || slot->late_free || !ebb_is_complete(block) ||
        !ebb_lineage_can_rebuild(&rc->lineage, block))
        return NO_LINEAGE;
    if (slot->pinned || (slot->in_heap ? !ebb_heap_slot_can_drop(arena, index) : slot->no_swap) ||
        rc->hooks->is_exposed(rc, block->extent) ||
        (rc->hooks->can_drop && !rc->hooks->can_drop(rc, block->extent)))
        return "a block that the plan drops was in use by other code";
    if (!save_original(rc, w, block))
        return "a block could not be copied to check its rebuild";
    if (rc->hooks->dropping)
        rc->hooks->dropping(rc, ebb_recompute_address(rc, offset_bytes));
    if (slot->in_heap)
        ebb_heap_slot_drop(arena, index);
    else
        ebb_arena_drop(arena, index);
    ebb_recompute_protect(rc, block, 0);
    ebb_lineage_hold(&rc->lineage, block, EBB_NOT_HELD);
    rc->dropped_count++;
    ebb_recompute_update(rc);
    return NULL;
}

static const char *replay(ebb_recompute *rc, const ebb_plan_instr *instr) {
    if (!ebb_lineage_can_replay(&rc->lineage, (uint32_t)instr->value))
        return NO_LINEAGE;
    ebb_replay_op(rc, (uint32_t)instr->value, instr + 1);
    return NULL;
}

/* A block that is still needed and cannot be rebuilt stays, as if it were freed late. */
static void release(ebb_recompute *rc, const ebb_slot *slot) {
    uint64_t offset_bytes = offset_in_slot(slot);
    uint32_t number =
        offset_bytes == EBB_NOT_HELD ? EBB_NONE : ebb_map_get(&rc->lineage.held, offset_bytes);
    if (number == EBB_NONE)
        return;
    ebb_tracked_block *block = &rc->lineage.blocks.at[number];
    block->kept = false;
    if (!block->readers || ebb_lineage_can_rebuild(&rc->lineage, block))
        ebb_recompute_release(rc, block);
    ebb_recompute_update(rc);
}

static const char *forget(ebb_recompute *rc, ebb_worker *w) {
    if (ebb_worker_is_flexible(w))
        ebb_rebuild_all(rc, NO_LINEAGE);
    if (rc->dropped_count)
        return NO_LINEAGE;
    if (w->checked_steps[w->part] < EBB_CHECKED_STEPS)
        w->checked_steps[w->part]++;
    ebb_clear_blame(rc);
    ebb_recompute_forget(rc);
    return NULL;
}

static const char *run(ebb_recompute *rc, ebb_worker *w, const ebb_plan_instr *instr) {
    switch (instr->kind) {
    case EBB_INSTR_DROP:
        return drop(rc, w, instr->slot);
    case EBB_INSTR_REPLAY:
        return replay(rc, instr);
    case EBB_INSTR_RELEASE:
        release(rc, &w->executor.arena.slots[instr->slot]);
        return NULL;
    default:
        return forget(rc, w);
    }
}

static const ebb_plan_instr *find_event(const ebb_worker *w, ebb_instr_kind kind, uint64_t value,
                                        ebb_operands operands) {
    return w->on_plan && w->executor.arena.plan->replay_count
               ? ebb_executor_find_beyond_due(&w->executor, kind, value, operands)
               : NULL;
}

/* A flexible plan goes on without a drop or a replay. A block that stays must leave the arena, and
 * one that is not rebuilt now will be when it is used. */
static bool can_do_without(ebb_worker *w, const ebb_plan_instr *instr) {
    return ebb_worker_is_flexible(w) &&
           (instr->kind == EBB_INSTR_REPLAY ||
            (instr->kind == EBB_INSTR_DROP && ebb_executor_vacate(&w->executor, instr->slot)));
}

/* No plan is attached while there is a lineage, so a worker that is on plan after a replay has
 * stayed on it. */
static void run_due(ebb_recompute *rc, ebb_instr_kind kind, uint64_t value, ebb_operands operands) {
    ebb_worker *w = ebb_recompute_worker(rc);
    if (!find_event(w, kind, value, operands))
        return;
    ebb_recompute_begin_turn(rc);
    const ebb_plan_instr *event = find_event(w, kind, value, operands), *due;
    while (event && w->on_plan && (due = ebb_executor_reach_due(&w->executor, event))) {
        const char *mismatch = run(rc, w, due);
        if (mismatch && can_do_without(w, due))
            mismatch = NULL;
        if (w->on_plan && mismatch)
            ebb_blame_for_refusal(rc, due, mismatch);
        if (w->on_plan && mismatch)
            ebb_worker_detach(rc->runtime, w, mismatch);
        else if (w->on_plan)
            ebb_executor_pass_due(&w->executor);
    }
    ebb_detach_on_mismatch(rc->runtime, w);
    ebb_recompute_end_turn(rc);
}

/* Blocks are rebuilt as they are used. A program that marks no steps gets a step's worth of ops for
 * that. */
static void continue_off_plan(ebb_recompute *rc) {
    ebb_recompute_stop_keeping(rc);
    if (!rc->dropped_count || !rc->ops_left--)
        ebb_recompute_settle(rc, NULL);
}

void ebb_recompute_before_op(ebb_recompute *rc, const ebb_open_op *op, uint64_t name_hash) {
    ebb_recompute_release_recipes(rc);
    if (rc->runtime->has_lineage && !ebb_recompute_worker(rc)->on_plan && !rc->busy)
        continue_off_plan(rc);
    ebb_worker_sort_frames_once(ebb_recompute_worker(rc));
    run_due(rc, EBB_INSTR_OP, name_hash, op->operands);
    ebb_capture_op_begin(rc, op);
}

void ebb_recompute_before_alloc(ebb_recompute *rc, uint64_t size_bytes) {
    run_due(rc, EBB_INSTR_ALLOC, size_bytes, (ebb_operands){0});
}

void ebb_recompute_before_step(ebb_recompute *rc) {
    const ebb_worker *w = ebb_recompute_worker(rc);
    if (ebb_worker_is_flexible(w))
        run_due(rc, EBB_INSTR_STEP, 0, (ebb_operands){0});
    if (!w->on_plan || (!w->matchers.count && !ebb_executor_expects_step(&w->executor)))
        ebb_recompute_settle(rc, EBB_STEP_MISMATCH);
    ebb_recompute_release_recipes(rc);
}
