#include "lib/cuda/tracking/op_recipes.h"

/* Any thread may replay an op, so its stream must be one that every thread can name. */
static bool is_replayable(const ebb_gpu *g, const ebb_gpu_thread *t) {
    const ebb_gpu_op *op = &t->ops[g->device];
    if (t->not_replayable || t->open != ebb_gpu_bit(g->device) || t->peer_gpus ||
        ebb_the_cuda.waits_for_values || !ebb_the_cuda.interposed ||
        op->sole_stream - 1 >= g->sync.tracker.streams.count)
        return false;
    ebb_stream_key key = ebb_sync_stream_at(&g->sync, op->sole_stream - 1)->key;
    return key.handle && !key.thread && key.context == g->sync.context;
}

void ebb_op_recipe_submit(ebb_gpu *g, ebb_gpu_thread *t) {
    const ebb_gpu_op *op = &t->ops[g->device];
    if (!is_replayable(g, t) || !ebb_session_offer_recipe(ebb_gpu_session(g), &op->planned))
        return;
    ebb_capture_recipe(&g->session.recompute, &op->planned, &t->recipe, op->sole_stream - 1);
    t->recipe = (ebb_recipe){0};
}

void ebb_op_recipe_release(ebb_gpu_thread *t) {
    ebb_recipe recipe = t->recipe;
    t->recipe = (ebb_recipe){0};
    if (recipe.release)
        recipe.release(recipe.context);
}
