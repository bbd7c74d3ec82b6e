/* Asking the command for a plan, while the program goes on. One thread at a time. */
#ifndef EBB_LIB_AUTOPLAN_BACKGROUND_PLANNER_H
#define EBB_LIB_AUTOPLAN_BACKGROUND_PLANNER_H

#include "base/process.h"
#include "protocol/compiled_plan.h"
#include "protocol/planner_ipc.h"

#include <pthread.h>

typedef struct {
    ebb_consultation *shared; /* with the command; or `failure`, if that never started */
    ebb_consultation failure;
    ebb_kept take, file;
    char **environment;
    pthread_t thread;
    bool running; /* the thread has yet to be joined */
    _Atomic bool done;
    ebb_script *script;
    int64_t took_ns;
} ebb_consult;

/* About the present take, which may go on growing. A failure becomes the answer. */
void ebb_consult_begin(ebb_consult *consult, const ebb_question *question);
void ebb_consult_wait(ebb_consult *consult); /* until it is done */

/* Waits, and copies the outcome. Returns the script, if there is one; release it with free. */
ebb_script *ebb_consult_end(ebb_consult *consult, ebb_consultation *outcome);

#endif
