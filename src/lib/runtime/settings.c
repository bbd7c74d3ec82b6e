#include "lib/runtime/settings.h"

#include "base/alloc.h"
#include "base/rank.h"
#include "lib/recorder/control_server.h"
#include "lib/recorder/memory_recording.h"
#include "lib/recorder/recorder.h"
#include "lib/recorder/recorder_control.h"
#include "lib/runtime/planner_client.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

static ebb_settings settings;

const char *ebb_getenv(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

void ebb_exit_with_error(const ebb_error *err) {
    if (err->message[0])
        ebb_log("%s", err->message);
    _exit(EBB_EXIT_NOT_STARTED);
}

static bool replays_ops(const ebb_compiled_plan_set *plans) {
    for (size_t i = 0; i <= EBB_DEFAULT_PLAN; i++)
        EBB_EACH_COMPILED_PART (part, plans->at[i])
            if (part->replay_count)
                return true;
    return false;
}

static ebb_status read_limits(ebb_settings *s, const char *plan, const char *budget,
                              const char *budget_name, ebb_error *err) {
    s->auto_budget = budget && strcmp(budget, "auto") == 0;
    if (budget && !s->auto_budget &&
        (ebb_parse_size(budget, &s->budget_bytes, err) != EBB_OK || !s->budget_bytes))
        return ebb_fail(err, EBB_BAD_INPUT, "%s: '%s' is not a size such as 20GiB", budget_name,
                        budget);
    if (plan) {
        EBB_TRY(ebb_fetch_saved_plan(plan, &s->plans, err));
        s->plan = s->plans.at[EBB_DEFAULT_PLAN];
        EBB_TRY(ebb_compiled_plan_set_check_budget(&s->plans, s->budget_bytes, err));
    }
    s->for_host = plan ? !s->plan->on_device : s->budget_bytes != 0;
    s->for_device = plan ? s->plan->on_device : budget != NULL;
    bool may_plan =
        plan ? replays_ops(&s->plans) && !ebb_getenv("EBBTIDE_VALIDATE") : budget != NULL;
    if (may_plan && !ebb_getenv("EBBTIDE_SPOOL") &&
        ebb_parse_planning(ebb_getenv("EBBTIDE_PLANNING"), &s->planning, err) != EBB_OK)
        return ebb_fail(err, EBB_BAD_INPUT, "EBBTIDE_PLANNING: %s", err->message);
    if (s->planning != EBB_PLANNING_OFF)
        EBB_TRY(ebb_check_eviction_variables(err));
    const char *tier = ebb_getenv("EBBTIDE_HOST_TIER");
    if (s->for_device && tier && strcmp(tier, "pinned") != 0)
        ebb_log("warning: EBBTIDE_HOST_TIER is ignored: '%s' is not pinned", tier);
    return EBB_OK;
}

bool ebb_rank_is_excluded(void) {
    const char *list = ebb_getenv("EBBTIDE_RANKS");
    ebb_error err;
    if (list && ebb_check_ranks(list, &err) != EBB_OK) {
        ebb_error_set(&err, "EBBTIDE_RANKS: %s", err.message);
        ebb_exit_with_error(&err);
    }
    ebb_rank rank = ebb_own_rank();
    return !ebb_rank_is_listed(list, &rank);
}

ebb_status ebb_settings_enable(const char *plan, const char *budget, ebb_error *err) {
    settings.pid = getpid(); /* a forked child of an inactive parent may be enabled */
    return read_limits(&settings, plan, budget, "budget", err);
}

void ebb_settings_start_autoplan_recorder(void) {
    if (settings.planning)
        ebb_recorder_start_in_memory((uint64_t)sysconf(_SC_PAGESIZE));
}

static void read_settings(void) {
    ebb_error err = {0};
    settings.pid = getpid();
    if (ebb_rank_is_excluded())
        return;
    if (read_limits(&settings, ebb_getenv("EBBTIDE_PLAN"), ebb_getenv("EBBTIDE_BUDGET"),
                    "EBBTIDE_BUDGET", &err) != EBB_OK)
        ebb_exit_with_error(&err);
    settings.validating = ebb_getenv("EBBTIDE_VALIDATE");
    settings.recording = ebb_getenv("EBBTIDE_SPOOL");
    const char *steps = ebb_getenv("EBBTIDE_STEPS");
    if (settings.recording)
        ebb_recorder_start(ebb_getenv("EBBTIDE_SPOOL"), steps ? strtoull(steps, NULL, 10) : 0,
                           (uint64_t)sysconf(_SC_PAGESIZE));
    ebb_settings_start_autoplan_recorder();
    if (settings.recording && ebb_getenv("EBBTIDE_SKIP"))
        ebb_recorder_skip_steps(strtoull(ebb_getenv("EBBTIDE_SKIP"), NULL, 10));
    if (settings.recording)
        ebb_control_server_start();
}

ebb_settings *ebb_settings_get(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}
