#include "lib/recompute/state.h"

_Thread_local ebb_recompute *ebb_replaying __attribute__((tls_model("initial-exec")));

void ebb_recompute_init(ebb_recompute *rc, ebb_runtime *runtime, const ebb_recompute_hooks *hooks,
                        void *context) {
    *rc = (ebb_recompute){runtime, hooks, context, .replay_lock = PTHREAD_MUTEX_INITIALIZER};
}

static void release_recipe(const ebb_recipe *recipe) {
    if (recipe->release)
        recipe->release(recipe->context);
}

void ebb_recompute_free(ebb_recompute *rc) {
    EBB_EACH (block, rc->lineage.blocks)
        ebb_recompute_discard_original(rc, block);
    EBB_EACH (op, rc->lineage.ops)
        release_recipe(&op->recipe);
    EBB_EACH (recipe, rc->spent)
        release_recipe(recipe);
    release_recipe(&rc->capture.recipe);
    ebb_lineage_free(&rc->lineage);
    ebb_map_free(&rc->banned);
    ebb_map_free(&rc->blamed_steps);
    ebb_map_free(&rc->last_blamed_in);
    ebb_map_free(&rc->name_numbers);
    ebb_names_free(&rc->names);
    free(rc->spent.at);
    free(rc->capture.uses.at);
    free(rc->places.at);
    *rc = (ebb_recompute){0};
}

void ebb_recompute_begin_turn(ebb_recompute *rc) {
    if (pthread_mutex_trylock(&rc->replay_lock) != 0) {
        rc->hooks->unlock(rc);
        pthread_mutex_lock(&rc->replay_lock);
        rc->hooks->lock(rc);
    }
    rc->busy = true;
}

void ebb_recompute_end_turn(ebb_recompute *rc) {
    rc->busy = false;
    pthread_mutex_unlock(&rc->replay_lock);
}

void ebb_recompute_protect(ebb_recompute *rc, ebb_tracked_block *block, ebb_mode allowed) {
    allowed = block->live ? allowed : EBB_READ_WRITE;
    if (block->allowed == allowed || (!block->live && block->in_use))
        return;
    if (!block->live && (block->readers || block->kept) && ebb_recompute_was_written(rc, block))
        rc->hooks->undo_writes(rc, block->extent, ebb_recompute_address(rc, block->held_at));
    block->allowed = allowed;
    if (rc->hooks->protect)
        rc->hooks->protect(rc, block->extent, allowed);
}

void ebb_recompute_release(ebb_recompute *rc, ebb_tracked_block *block) {
    void *memory = ebb_recompute_address(rc, block->held_at);
    ebb_lineage_hold(&rc->lineage, block, EBB_NOT_HELD);
    rc->hooks->free(rc, memory);
}

void ebb_recompute_update(ebb_recompute *rc) {
    for (ebb_tracked_block *unneeded; (unneeded = ebb_lineage_update_claims(&rc->lineage));)
        ebb_recompute_release(rc, unneeded);
}

void ebb_recompute_discard_original(ebb_recompute *rc, ebb_tracked_block *block) {
    if (block->original)
        rc->hooks->discard(rc, block->original);
    block->original = NULL;
}

void ebb_recompute_stop_keeping(ebb_recompute *rc) {
    if (!rc->plan_keeps_blocks)
        return;
    rc->plan_keeps_blocks = false;
    EBB_EACH (block, rc->lineage.blocks)
        if (block->kept) {
            block->kept = false;
            ebb_lineage_note_change(&rc->lineage, block);
        }
    ebb_recompute_update(rc);
}

void ebb_recompute_forget(ebb_recompute *rc) {
    ebb_recompute_stop_keeping(rc);
    EBB_EACH (block, rc->lineage.blocks)
        ebb_recompute_protect(rc, block, EBB_READ_WRITE);
    EBB_EACH (op, rc->lineage.ops)
        if (op->recipe.release)
            EBB_PUSH(rc->spent, op->recipe);
    ebb_lineage_free(&rc->lineage);
    rc->runtime->has_lineage = rc->replay_failed = false;
}

void ebb_recompute_release_recipes(ebb_recompute *rc) {
    __typeof__(rc->spent) spent = rc->spent;
    if (!spent.count)
        return;
    rc->spent = (__typeof__(spent)){0};
    rc->hooks->unlock(rc);
    EBB_EACH (recipe, spent)
        release_recipe(recipe);
    free(spent.at);
    rc->hooks->lock(rc);
}
