/* ebb_enable: applying a plan or a budget from inside the program. Before this call, the library
 * has done nothing that needs undoing. */
#include "lib/cuda/gpus.h"
#include "lib/session/host_session.h"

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
