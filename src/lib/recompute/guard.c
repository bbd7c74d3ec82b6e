#include "lib/recompute/guard.h"

#include "lib/recompute/bans.h"
#include "lib/recompute/capture.h"
#include "lib/recompute/replay.h"

#define LENT "a block that was dropped, or that a rebuild needed, was given to other code"

/* Why the step leaves the plan, by what the block turns out to be. */
typedef struct {
    const char *dropped, *source;
} reasons;

static const reasons ACCESS_REASONS = {"the program used a block that the plan had dropped",
                                       "the program wrote to a block that a rebuild needed"};
static const reasons LOAN_REASONS = {LENT, LENT};

static ebb_tracked_block *block_at(const ebb_recompute *rc, const void *address) {
    return ebb_lineage_find(&rc->lineage, ebb_recompute_offset(rc, address));
}

bool ebb_recompute_must_wait(const ebb_recompute *rc, const ebb_access *accesses, size_t count) {
    for (size_t i = 0; (rc->dropped_count || rc->busy) && ebb_replaying != rc && i < count; i++) {
        const ebb_tracked_block *block = block_at(rc, accesses[i].address);
        if (block && (!ebb_is_complete(block) ||
                      (accesses[i].mode & EBB_WRITE && (block->readers || block->in_use))))
            return true;
    }
    return false;
}

/* Off plan and under a flexible plan, it is normal for an op to name a dropped block. */
static void make_safe(ebb_recompute *rc, const ebb_access *access, bool unforeseen,
                      const reasons *why) {
    ebb_tracked_block *block = block_at(rc, access->address);
    if (!block)
        return;
    if (unforeseen && !ebb_is_complete(block))
        ebb_blame_writers(rc, block, why->dropped);
    ebb_rebuild_block(rc, block, why->dropped);
    if (!(access->mode & EBB_WRITE) || !block->readers)
        return;
    if (unforeseen)
        ebb_blame_readers(rc, block, why->source);
    ebb_rebuild_all(rc, why->source);
}

static void guard(ebb_recompute *rc, const ebb_open_op *op, const ebb_access *accesses,
                  size_t count, const reasons *why) {
    if (ebb_recompute_must_wait(rc, accesses, count)) {
        ebb_recompute_begin_turn(rc);
        const ebb_worker *w = ebb_recompute_worker(rc);
        bool unforeseen = !op || (w->on_plan && !ebb_worker_is_flexible(w));
        for (size_t i = 0; i < count; i++)
            make_safe(rc, &accesses[i], unforeseen, why);
        ebb_recompute_end_turn(rc);
    }
    for (size_t i = 0; i < count; i++) {
        ebb_tracked_block *block =
            accesses[i].mode & EBB_WRITE ? block_at(rc, accesses[i].address) : NULL;
        /* An op may name a block twice, and write it only the second time. */
        bool seeks_block = !block && op && rc->capture.op == op;
        ebb_capture_access(rc, op, &accesses[i],
                           seeks_block ? block_at(rc, accesses[i].address) : block);
        if (!block)
            continue;
        block->version++;
        block->described = false;
        ebb_recompute_protect(rc, block, EBB_READ_WRITE);
    }
}

/* An op that is captured after an unseen write must not take the block for its older version. */
void ebb_recompute_guard(ebb_recompute *rc, const ebb_open_op *op, const ebb_access *accesses,
                         size_t count) {
    if (ebb_replaying == rc)
        return;
    for (size_t i = 0; rc->hooks->was_written && op && rc->capture.op == op && i < count; i++) {
        const ebb_tracked_block *block = block_at(rc, accesses[i].address);
        if (block && ebb_recompute_was_written(rc, block))
            guard(rc, NULL, &(ebb_access){accesses[i].address, EBB_WRITE}, 1, &ACCESS_REASONS);
    }
    guard(rc, op, accesses, count, &ACCESS_REASONS);
}

void ebb_recompute_guard_loan(ebb_recompute *rc, const void *address) {
    if (ebb_replaying != rc)
        guard(rc, NULL, &(ebb_access){address, EBB_READ_WRITE}, 1, &LOAN_REASONS);
}

static bool plan_keeps(const ebb_recompute *rc, const ebb_tracked_block *block) {
    const ebb_arena *arena = &ebb_recompute_worker(rc)->executor.arena;
    uint32_t slot = ebb_runtime_find_block(rc->runtime, block->extent.offset_bytes).slot;
    return slot != EBB_NONE && ebb_planned_slot(arena, slot)->kept_longer &&
           !arena->slots[slot].late_free;
}

/* On plan, a source that the plan does not keep is rebuilt when it is needed. But a flexible plan
 * rebuilds on demand too, and a rebuild that is under way counts on the sources that it found. */
bool ebb_recompute_keeps(ebb_recompute *rc, const void *address) {
    ebb_capture_free(rc, address);
    ebb_tracked_block *block = block_at(rc, address);
    if (!block || block->extent.offset_bytes != ebb_recompute_offset(rc, address))
        return false;
    const ebb_worker *w = ebb_recompute_worker(rc);
    bool on_plan = w->on_plan && !(rc->busy && ebb_worker_is_flexible(w));
    bool held = block->held_at != EBB_NOT_HELD;
    rc->dropped_count -= !ebb_is_complete(block);
    ebb_recompute_discard_original(rc, block);
    ebb_lineage_note_free(&rc->lineage, block);
    block->kept = held && on_plan && plan_keeps(rc, block);
    rc->plan_keeps_blocks |= block->kept;
    ebb_recompute_protect(rc, block, EBB_READ_WRITE);
    bool keeps =
        held && (block->kept || block->in_use ||
                 (block->readers && !(on_plan && ebb_lineage_can_rebuild(&rc->lineage, block))));
    if (held && !keeps)
        ebb_lineage_hold(&rc->lineage, block, EBB_NOT_HELD);
    ebb_recompute_update(rc);
    return keeps;
}

void ebb_recompute_settle(ebb_recompute *rc, const char *reason) {
    if (!rc->runtime->has_lineage || ebb_replaying == rc)
        return;
    ebb_recompute_begin_turn(rc);
    if (rc->runtime->has_lineage)
        ebb_runtime_detach(rc->runtime, reason);
    ebb_rebuild_all(rc, reason);
    ebb_recompute_forget(rc);
    ebb_recompute_end_turn(rc);
}
