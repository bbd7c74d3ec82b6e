/* How the library gets a plan. It links neither SQLite nor the planner, so it runs the command:
 *
 *     ebbtide plan-helper PLAN    loads a saved plan
 *     ebbtide plan-helper         plans for the memory recording on standard input
 *
 * Standard output is a memfd that holds one ebb_planner_message, which both processes map. The
 * command appends the compiled plans to the file, and sets `result` last. The exit status is not
 * used, because the program may reap the child first. Both must be from the same build. */
#ifndef EBB_PROTOCOL_PLANNER_IPC_H
#define EBB_PROTOCOL_PLANNER_IPC_H

#include "protocol/autoplan.h"
#include "protocol/compiled_plan_set.h"

#define EBB_PLANNER_COMMAND "plan-helper"
#define EBB_PLANNER_MAGIC UINT64_C(0x0172656e6e616c70)

typedef enum {
    EBB_PLANNER_NO_REPLY,         /* the command did not start, or did not finish */
    EBB_PLANNER_NEEDS_MORE_STEPS, /* the recording has no steady steps yet */
    EBB_PLANNER_FAILED,
    EBB_PLANNER_SUCCEEDED,
} ebb_planner_result;

typedef struct {
    /* Written by the library. */
    uint64_t magic;
    int64_t pid;
    ebb_autoplan_request request; /* all zeros for a saved plan */

    /* Written by the command. */
    _Atomic bool recording_read; /* it had enough steps, and may be ended while planning goes on */
    uint64_t step_count;         /* in the recording */
    ebb_planner_result result;
    ebb_error error; /* why there is no plan */
    /* The size of each plan that follows, indexed as in ebb_compiled_plan_set; 0 for none. */
    uint64_t plan_bytes[EBB_DEFAULT_PLAN + 1];
} ebb_planner_message;

#endif
