/* The public API that applies a plan or a budget from inside the program, and that says what is
 * active. Before ebb_enable, the library has done nothing that needs undoing. */
#include "lib/cuda/entry_points.h"
#include "lib/session/host_startup.h"

static ebb_status enable(const char *plan, const char *budget, int *memories, ebb_error *err) {
    ebb_host_session *s = ebb_host_session_get();
    ebb_settings *settings = ebb_settings_get(), before = *settings;
    ebb_status status = ebb_settings_enable(plan, budget, err);
    if (status == EBB_OK && !settings->for_host)
        status = ebb_cuda_check_enabling(err);
    if (status == EBB_OK)
        status = ebb_host_session_activate(s, err);
    if (status != EBB_OK) {
        ebb_compiled_plan_set_free(&settings->plans);
        *settings = before;
        return status;
    }
    ebb_settings_start_autoplan_recorder();
    ebb_cuda_enable();
    *memories = (settings->for_host ? EBB_FOR_HOST : 0) | (settings->for_device ? EBB_FOR_GPU : 0);
    return EBB_OK;
}

int ebb_enable(const char *plan, const char *budget, const char **why) {
    static ebb_error err;
    const ebb_settings *settings = ebb_settings_get();
    int memories = 0;
    if (settings->recording || settings->for_host || settings->for_device ||
        ebb_rank_is_excluded() || (!plan && !budget) ||
        enable(plan, budget, &memories, &err) == EBB_OK)
        return memories;
    if (why)
        *why = err.message;
    return -1;
}

int ebb_is_active(void) {
    return ebb_host_session_get()->active;
}

int ebb_active_memories(void) {
    const ebb_host_session *s = ebb_host_session_get();
    if (!s->active)
        return 0;
    bool records_all = s->settings->recording || (s->session.recorded && !s->settings->plan);
    return (records_all || s->session.has_runtime ? EBB_FOR_HOST : 0) |
           (records_all || s->settings->for_device ? EBB_FOR_GPU : 0);
}
