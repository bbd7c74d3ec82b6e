#include "lib/recompute/replay.h"

#include "base/error.h"
#include "lib/recompute/bans.h"

#include <string.h>

enum { SMALL_SOURCE_BYTES = 256 << 10 };

/* A dropped block has no other copy, so going on would compute with wrong bytes. */
static _Noreturn void abort_rebuild(const char *cause) {
    ebb_log("cannot rebuild a dropped block: %s; aborting to avoid computing with wrong data; "
            "--recompute none avoids this",
            cause);
    abort();
}

/* An operand's planned slot, until it has a place. */
static uint32_t output_slot(const ebb_plan_instr *outputs, const ebb_replay_operand *operand) {
    for (; outputs && outputs->kind == EBB_INSTR_OUTPUT; outputs++)
        if (outputs->value == operand->slot)
            return outputs->slot;
    return EBB_NONE;
}

static ebb_tracked_block *block_of(const ebb_recompute *rc, const ebb_replay_operand *operand) {
    return operand->block == EBB_NONE ? NULL : &rc->lineage.blocks.at[operand->block];
}

/* On plan, a result is kept if the plan has a place for it, even before anything needs it. */
static bool fills_block(const ebb_tracked_block *block, uint32_t number, bool planned,
                        uint32_t slot, bool is_own_slot) {
    if (!block || block->held_at != EBB_NOT_HELD || !block->described ||
        block->writers.at[0] != number)
        return false;
    if (!planned)
        return ebb_is_wanted(block);
    return slot != EBB_NONE && (!block->live || is_own_slot);
}

static void place_output(ebb_recompute *rc, ebb_open_op *op, uint32_t number, bool planned,
                         ebb_replay_place *place) {
    ebb_tracked_block *block = block_of(rc, &place->operand);
    uint32_t slot = (uint32_t)place->at;
    bool is_own_slot = slot == place->operand.slot;
    place->fills_block = fills_block(block, number, planned, slot, is_own_slot);
    void *memory;
    rc->runtime->rebuilding = true;
    if (place->fills_block && block->live) {
        memory = ebb_recompute_address(rc, block->extent.offset_bytes);
        op->next_slot = slot;
        memory = rc->hooks->restore(rc, memory) ? memory : NULL;
    } else {
        op->next_slot = is_own_slot ? EBB_NONE : slot;
        memory = rc->hooks->alloc(rc, place->operand.extent.size_bytes);
    }
    rc->runtime->rebuilding = false;
    if (!memory)
        abort_rebuild("there is no memory for it");
    place->at = ebb_recompute_offset(rc, memory);
    if (!place->fills_block)
        return;
    ebb_lineage_hold(&rc->lineage, block, place->at);
    block->in_use = true;
    block->kept = planned && !is_own_slot;
    rc->plan_keeps_blocks |= block->kept;
}

/* Outputs come first, since they must be in fast memory and a source need not be. */
static void place_operands(ebb_recompute *rc, uint32_t number, const ebb_plan_instr *outputs) {
    const ebb_captured_op *captured = &rc->lineage.ops.at[number];
    EBB_VEC(ebb_extent) inputs = {0};
    rc->places.count = 0;
    EBB_EACH_REPLAY_OPERAND (operand, &rc->lineage, captured) {
        ebb_tracked_block *block = block_of(rc, operand);
        if (operand->role > EBB_AS_UPDATED) {
            EBB_PUSH(rc->places, {*operand, .at = output_slot(outputs, operand)});
            continue;
        }
        block->in_use = true;
        EBB_PUSH(rc->places,
                 {*operand, block->held_at, .fills_block = operand->role == EBB_AS_UPDATED});
        EBB_PUSH(inputs, {block->held_at, block->extent.size_bytes});
    }
    ebb_open_op *op = rc->hooks->begin_replay(rc, captured->stream);
    EBB_EACH (place, rc->places)
        if (place->operand.role > EBB_AS_UPDATED)
            place_output(rc, op, number, outputs, place);
    rc->hooks->use(rc, inputs.at, inputs.count);
    free(inputs.at);
    EBB_EACH (place, rc->places) {
        const ebb_tracked_block *block = block_of(rc, &place->operand);
        place->memory = place->fills_block && !block->allowed && rc->hooks->hidden_address
                            ? rc->hooks->hidden_address(rc, block->extent)
                            : ebb_recompute_address(rc, place->at);
    }
}

static bool reads_written_source(ebb_recompute *rc, const ebb_replay_place *place) {
    return place->operand.role == EBB_AS_SOURCE && !place->is_copy &&
           ebb_recompute_was_written(rc, block_of(rc, &place->operand));
}

static void copy_source(ebb_recompute *rc, ebb_replay_place *place) {
    ebb_extent extent = block_of(rc, &place->operand)->extent;
    char *copy = aligned_alloc(EBB_ALIGNMENT, ebb_round_up(extent.size_bytes, EBB_ALIGNMENT));
    if (!copy)
        ebb_exit_out_of_memory();
    place->memory = memcpy(copy, place->memory, extent.size_bytes);
    place->is_copy = true;
    rc->hooks->undo_writes(rc, extent, copy);
}

/* Has the replay read a copy of each source that has been written unseen, as its op found it.
 * Returns whether there were any. */
static bool copy_written_sources(ebb_recompute *rc) {
    bool any = false;
    EBB_EACH (place, rc->places)
        if (reads_written_source(rc, place)) {
            copy_source(rc, place);
            any = true;
        }
    return any;
}

static bool is_update(const ebb_recompute *rc) {
    EBB_EACH (place, rc->places)
        if (place->operand.role == EBB_AS_UPDATED)
            return true;
    return false;
}

static void copy_small_sources(ebb_recompute *rc) {
    EBB_EACH (place, rc->places)
        if (place->operand.role == EBB_AS_SOURCE && !place->is_copy && rc->hooks->was_written &&
            place->operand.extent.size_bytes <= SMALL_SOURCE_BYTES &&
            block_of(rc, &place->operand)->allowed == EBB_READ)
            copy_source(rc, place);
}

/* Another thread may write a source unseen while the recipe runs, and it is then run again. An
 * update cannot be, so it reads copies where those are cheap. Returns whether it succeeded. */
static bool run_recipe(ebb_recompute *rc, ebb_recipe recipe) {
    copy_written_sources(rc);
    if (is_update(rc))
        copy_small_sources(rc);
    for (;;) {
        rc->hooks->unlock(rc);
        bool succeeded = recipe.replay(recipe.context) == 0;
        rc->hooks->lock(rc);
        if (!succeeded || !copy_written_sources(rc))
            return succeeded;
        if (is_update(rc))
            abort_rebuild("another thread wrote to a source, outside any op, during its replay");
        EBB_EACH (place, rc->places)
            if (place->operand.role != EBB_AS_TEMPORARY || place->returned)
                place->given = place->returned = false;
    }
}

static void ban(ebb_recompute *rc, uint32_t number, const char *reason) {
    ebb_ban_op(rc, rc->lineage.ops.at[number].name_hash, reason);
}

static void check_against_original(ebb_recompute *rc, ebb_tracked_block *block) {
    int64_t began_ns = ebb_now_ns();
    if (!rc->hooks->check(rc, block->extent, block->original) && !rc->replay_failed)
        EBB_EACH (writer, block->writers)
            ban(rc, *writer, "a rebuilt block differed from its original");
    ebb_recompute_discard_original(rc, block);
    ebb_recompute_worker(rc)->executor.check_ns += ebb_now_ns() - began_ns;
}

/* The plan replays an op at most once. So if no replay is left to read a rebuilt block, it is
 * cheaper to count the block as written than to protect it. */
static void protect_rebuilt(ebb_recompute *rc, ebb_tracked_block *block) {
    bool is_needed = !rc->hooks->protect || !block->live || block->readers || block->unreplayed;
    if (!is_needed) {
        block->version++;
        block->described = false;
    }
    ebb_recompute_protect(rc, block, is_needed ? EBB_READ : EBB_READ_WRITE);
}

static void note_written(ebb_recompute *rc, ebb_tracked_block *block) {
    block->done++;
    if (block->live && ebb_is_complete(block)) {
        if (block->original)
            check_against_original(rc, block);
        rc->dropped_count--;
        rc->runtime->stats->recomputed_bytes += block->extent.size_bytes;
    }
    if (ebb_is_complete(block))
        protect_rebuilt(rc, block);
}

/* A temporary that the replay has not freed is the program's now, as a library's workspace is. */
static void finish(ebb_recompute *rc) {
    EBB_EACH (place, rc->places)
        if (place->fills_block)
            note_written(rc, block_of(rc, &place->operand));
    rc->hooks->end_replay(rc);
    EBB_EACH (place, rc->places) {
        ebb_tracked_block *block = block_of(rc, &place->operand);
        if (place->is_copy)
            free(place->memory);
        if (place->fills_block || place->operand.role == EBB_AS_SOURCE) {
            block->in_use = false;
            if (!block->live)
                ebb_recompute_protect(rc, block, EBB_READ_WRITE);
            ebb_lineage_note_change(&rc->lineage, block);
        } else if (block || !place->given || place->returned) {
            rc->hooks->free(rc, ebb_recompute_address(rc, place->at));
        }
    }
    ebb_recompute_update(rc);
}

static void handle_failure(ebb_recompute *rc, uint32_t number) {
    EBB_EACH (block, rc->lineage.blocks)
        if (block->live && !ebb_is_complete(block) && !block->original)
            abort_rebuild("its replay failed");
    rc->replay_failed = true;
    ban(rc, number, "a replay failed");
}

static void note_replayed(ebb_lineage *l, ebb_captured_op *op) {
    EBB_EACH_REPLAY_OPERAND (operand, l, op)
        if (operand->role == EBB_AS_SOURCE && !op->replayed)
            l->blocks.at[operand->block].unreplayed--;
    op->replayed = true;
}

void ebb_replay_op(ebb_recompute *rc, uint32_t number, const ebb_plan_instr *outputs) {
    ebb_recipe recipe = rc->lineage.ops.at[number].recipe;
    ebb_recompute *outer = ebb_replaying;
    ebb_replaying = rc;
    place_operands(rc, number, outputs);
    if (!rc->replay_failed && !run_recipe(rc, recipe))
        handle_failure(rc, number);
    note_replayed(&rc->lineage, &rc->lineage.ops.at[number]);
    finish(rc);
    ebb_replaying = outer;
}

/* Another thread may free the block meanwhile, which ends its claims. */
void ebb_rebuild_block(ebb_recompute *rc, ebb_tracked_block *block, const char *reason) {
    if (!block->live || ebb_is_complete(block))
        return;
    if (!ebb_worker_is_flexible(ebb_recompute_worker(rc)))
        ebb_runtime_detach(rc->runtime, reason);
    ebb_recompute_stop_keeping(rc);
    bool *needed = ebb_lineage_ops_for(&rc->lineage, block);
    for (uint32_t number = 0; number < rc->lineage.ops.count && block->live; number++)
        if (needed[number] && ebb_lineage_can_replay(&rc->lineage, number))
            ebb_replay_op(rc, number, NULL);
    free(needed);
    if (block->live && !ebb_is_complete(block))
        abort_rebuild("its sources are gone");
}

void ebb_rebuild_all(ebb_recompute *rc, const char *reason) {
    for (size_t i = 0; rc->dropped_count && i < rc->lineage.blocks.count; i++)
        ebb_rebuild_block(rc, &rc->lineage.blocks.at[i], reason);
}

void *ebb_replay_alloc(ebb_recompute *rc, uint64_t size_bytes) {
    EBB_EACH (place, rc->places)
        if (place->operand.allocated && !place->given &&
            place->operand.extent.size_bytes == size_bytes) {
            place->given = true;
            return place->memory;
        }
    return NULL;
}

bool ebb_replay_free(ebb_recompute *rc, const void *block) {
    EBB_EACH (place, rc->places)
        if (place->memory == block)
            return place->returned = true;
    return false;
}

void *ebb_replay_translate(const ebb_recompute *rc, const void *address) {
    EBB_EACH (place, rc->places) {
        uint64_t within = ebb_recompute_offset(rc, address) - place->operand.extent.offset_bytes;
        if (place->operand.role != EBB_AS_TEMPORARY && within < place->operand.extent.size_bytes)
            return place->memory + within;
    }
    return NULL;
}
