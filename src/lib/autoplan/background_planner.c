#include "lib/autoplan/background_planner.h"

#include "base/numbers.h"
#include "base/text.h"
#include "lib/recorder/memory_recording.h"

#include <errno.h>
#include <unistd.h>

/* A copy, because the program may change its environment while the thread reads it. The planner
 * does not need the program's preloaded libraries. */
static char **copy_environment(void) {
    EBB_VEC(char *) copy = {0};
    for (char **entry = environ; entry && *entry; entry++)
        if (!ebb_has_prefix(*entry, "LD_PRELOAD="))
            EBB_PUSH(copy, ebb_format("%s", *entry));
    EBB_PUSH(copy, NULL);
    return copy.at;
}

static void finish(ebb_background_planner *planner) {
    for (char **entry = planner->environment; *entry; entry++)
        free(*entry);
    free(planner->environment);
    ebb_checked_fd_close(&planner->recording);
    planner->done = true;
}

static void *run_planner(void *argument) {
    ebb_background_planner *planner = argument;
    int64_t began_ns = ebb_now_ns();
    ebb_planner_call_run(&planner->call, NULL, ebb_checked_fd_get(&planner->recording),
                         planner->environment, &planner->plans);
    planner->took_ns = ebb_now_ns() - began_ns;
    finish(planner);
    return NULL;
}

static ebb_status start(ebb_background_planner *planner, const ebb_autoplan_request *request,
                        ebb_error *err) {
    if (!ebb_checked_fd_adopt(&planner->recording, ebb_memory_recording_dup()))
        return ebb_fail(err, EBB_IO, "cannot start the planner: %s", strerror(errno));
    EBB_TRY(ebb_planner_call_open(&planner->call, err));
    planner->call.message->request = *request;
    int cause = ebb_start_thread(&planner->thread, run_planner, planner);
    if (!cause) {
        pthread_setname_np(planner->thread, "ebbtide-plan");
        return EBB_OK;
    }
    ebb_planner_call_close(&planner->call);
    return ebb_fail(err, EBB_IO, "cannot start the planner: %s", strerror(cause));
}

void ebb_background_planner_begin(ebb_background_planner *planner,
                                  const ebb_autoplan_request *request) {
    *planner = (ebb_background_planner){.environment = copy_environment()};
    planner->running = start(planner, request, &planner->start_error) == EBB_OK;
    if (!planner->running)
        finish(planner);
}

void ebb_background_planner_wait(ebb_background_planner *planner) {
    if (planner->running)
        pthread_join(planner->thread, NULL);
    planner->running = false;
}

ebb_compiled_plan *ebb_background_planner_end(ebb_background_planner *planner,
                                              ebb_planner_message *reply) {
    ebb_background_planner_wait(planner);
    if (planner->call.message)
        *reply = *planner->call.message;
    else
        *reply = (ebb_planner_message){.result = EBB_PLANNER_FAILED, .error = planner->start_error};
    ebb_planner_call_close(&planner->call);
    return planner->plans.at[EBB_DEFAULT_PLAN]; /* a recording yields no other */
}
