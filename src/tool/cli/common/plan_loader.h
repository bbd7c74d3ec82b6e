/* Loads a saved plan and compiles it for the runtime. */
#ifndef EBB_TOOL_CLI_COMMON_PLAN_LOADER_H
#define EBB_TOOL_CLI_COMMON_PLAN_LOADER_H

#include "protocol/compiled_plan_set.h"

/* Reads, validates and compiles this rank's plans. Rejects one that needs a `run --validate` first,
 * unless EBBTIDE_VALIDATE is 1. `command` is the program's, for the error message, or NULL. On
 * failure there is nothing to free. */
ebb_status ebb_load_compiled_plans(const char *path, char *const *command,
                                   ebb_compiled_plan_set *compiled, ebb_error *err);

#endif
