/* The public API through which a program says how to replay its ops on host memory. */
#include "lib/session/events.h"
#include "lib/session/host_fork.h"
#include "lib/session/host_startup.h"

int ebb_use_recipes(void) {
    const ebb_compiled_plan *plan = ebb_settings_get()->plan;
    ebb_uses_recipes = !plan || plan->has_recipes;
    if (ebb_uses_recipes)
        ebb_record_uses_recipes();
    return ebb_uses_recipes;
}

/* A recipe is for the outermost op. */
static bool is_in_outermost_op(void) {
    return ebb_the_host_thread.depth == 1 && !ebb_replaying;
}

int ebb_op_offer_recipe(void) {
    ebb_session *s = &ebb_host_session_get()->session;
    return is_in_outermost_op() && ebb_session_offer_recipe(s, &ebb_the_host_thread.op);
}

void ebb_op_set_recipe(const ebb_recipe *recipe) {
    ebb_host_session *s = ebb_host_session_get();
    if (s->session.has_runtime && ebb_uses_recipes && is_in_outermost_op()) {
        ebb_host_rebuild_before_forks();
        ebb_host_lock(s);
        ebb_capture_recipe(&s->session.recompute, &ebb_the_host_thread.op, recipe, 0);
        ebb_recompute_release_recipes(&s->session.recompute);
        ebb_host_unlock(s);
    } else if (recipe->release) {
        recipe->release(recipe->context);
    }
}

void *ebb_replay_address(const void *address) {
    return ebb_replaying ? ebb_replay_translate(ebb_replaying, address) : NULL;
}
