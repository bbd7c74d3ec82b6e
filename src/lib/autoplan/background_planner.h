/* Asking the command for a plan, while the program goes on. One thread at a time. */
#ifndef EBB_LIB_AUTOPLAN_BACKGROUND_PLANNER_H
#define EBB_LIB_AUTOPLAN_BACKGROUND_PLANNER_H

#include "base/process.h"
#include "protocol/compiled_plan.h"
#include "protocol/planner_ipc.h"

#include <pthread.h>

typedef struct {
    ebb_planner_message *shared; /* with the command; or `failure`, if that never started */
    ebb_planner_message failure;
    ebb_checked_fd take, file;
    char **environment;
    pthread_t thread;
    bool running; /* the thread has yet to be joined */
    _Atomic bool done;
    ebb_compiled_plan *plan;
    int64_t took_ns;
} ebb_background_planner;

/* About the present take, which may go on growing. A failure becomes the answer. */
void ebb_background_planner_begin(ebb_background_planner *consult,
                                  const ebb_autoplan_request *request);
void ebb_background_planner_wait(ebb_background_planner *consult); /* until it is done */

/* Waits, and copies the outcome. Returns the script, if there is one; release it with free. */
ebb_compiled_plan *ebb_background_planner_end(ebb_background_planner *consult,
                                              ebb_planner_message *outcome);

#endif
