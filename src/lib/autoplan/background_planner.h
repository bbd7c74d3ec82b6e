/* Runs the planner from a thread of its own, so that the program keeps training meanwhile. Call
 * these from one thread at a time. */
#ifndef EBB_LIB_AUTOPLAN_BACKGROUND_PLANNER_H
#define EBB_LIB_AUTOPLAN_BACKGROUND_PLANNER_H

#include "lib/runtime/planner_client.h"

#include <pthread.h>

typedef struct {
    ebb_planner_call call;
    ebb_error start_error; /* if the call is not open */
    ebb_checked_fd recording;
    char **environment;
    pthread_t thread;
    bool running; /* the thread has not been joined yet */
    _Atomic bool done;
    ebb_compiled_plan_set plans;
    int64_t took_ns;
} ebb_background_planner;

/* Starts planning for the current memory recording, which may keep growing. A failure to start is
 * reported in the reply. */
void ebb_background_planner_begin(ebb_background_planner *planner,
                                  const ebb_autoplan_request *request);

/* Whether the planner has read the recording and found enough steps, so that it may be ended. */
static inline bool ebb_background_planner_has_steps(const ebb_background_planner *planner) {
    return planner->call.message && planner->call.message->recording_read;
}

void ebb_background_planner_wait(ebb_background_planner *planner); /* until it is done */

/* Waits, and copies the reply. Returns the plan, or NULL; release it with free. */
ebb_compiled_plan *ebb_background_planner_end(ebb_background_planner *planner,
                                              ebb_planner_message *reply);

#endif
