/* The public API (ebbtide/cuda.h) through which a framework says how to replay its operators. */
#include "ebbtide/cuda.h"
#include "lib/cuda/tracking/op_recipes.h"

/* A recipe is for the outermost op. */
static bool is_in_outermost_op(void) {
    return ebb_cuda_is_active() && ebb_uses_recipes && !ebb_replaying &&
           ebb_gpu_thread_get()->depth == 1;
}

/* An op that has not opened on a GPU yet may turn out to be one that a plan replays. */
int ebb_cuda_op_offer_recipe(void) {
    if (!is_in_outermost_op())
        return 0;
    ebb_gpu_thread *t = ebb_gpu_thread_get();
    t->offered = true;
    bool wanted = !t->open && ebb_the_cuda.recomputing;
    EBB_EACH_GPU (g, t->open & ebb_the_cuda.recomputing) {
        ebb_gpu_lock(g);
        wanted |= ebb_capture_wants_recipe(&g->session.recompute, &t->ops[g->device].planned);
        ebb_gpu_unlock(g);
    }
    return wanted;
}

void ebb_cuda_op_set_recipe(const ebb_recipe *recipe) {
    if (is_in_outermost_op() && ebb_gpu_thread_get()->offered) {
        ebb_op_recipe_release(ebb_gpu_thread_get());
        ebb_gpu_thread_get()->recipe = *recipe;
    } else if (recipe->release) {
        recipe->release(recipe->context);
    }
}
