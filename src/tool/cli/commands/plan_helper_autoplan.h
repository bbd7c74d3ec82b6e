/* Makes a plan for a running program from its memory recording, for automatic planning. */
#ifndef EBB_TOOL_CLI_COMMANDS_PLAN_HELPER_AUTOPLAN_H
#define EBB_TOOL_CLI_COMMANDS_PLAN_HELPER_AUTOPLAN_H

#include "protocol/planner_ipc.h"

/* Serves message->request, and fills in the message's recording_read, step_count and error. On
 * success the caller releases *compiled with free. */
ebb_planner_result ebb_plan_memory_recording(int recording_fd, ebb_planner_message *message,
                                             ebb_compiled_plan **compiled);

#endif
