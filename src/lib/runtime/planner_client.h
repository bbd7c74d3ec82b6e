/* Gets compiled plans from the `ebbtide` command, which runs as a subprocess. */
#ifndef EBB_LIB_RUNTIME_PLANNER_CLIENT_H
#define EBB_LIB_RUNTIME_PLANNER_CLIENT_H

#include "base/process.h"
#include "protocol/planner_ipc.h"

/* The path of the command, in bin/ beside this library's lib/. Release with free. */
char *ebb_command_path(void);

/* One run of the command. */
typedef struct {
    ebb_planner_message *message; /* shared with the command; NULL unless the call is open */
    ebb_checked_fd output, errors;
} ebb_planner_call;

/* On failure there is nothing to close. */
ebb_status ebb_planner_call_open(ebb_planner_call *call, ebb_error *err);

/* Runs the command once and waits for it. It loads `saved_path`, or if that is NULL plans for
 * `recording_fd` and message->request. The outcome is in message->result and message->error.
 * `plans` is left empty unless it succeeded. Another thread may read message->recording_read. */
void ebb_planner_call_run(ebb_planner_call *call, const char *saved_path, int recording_fd,
                          char *const *environment, ebb_compiled_plan_set *plans);

void ebb_planner_call_close(ebb_planner_call *call);

/* All three steps, for a saved plan. On failure there is nothing to free. */
ebb_status ebb_fetch_saved_plan(const char *path, ebb_compiled_plan_set *plans, ebb_error *err);

#endif
