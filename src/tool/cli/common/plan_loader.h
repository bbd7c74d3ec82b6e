/* From a saved plan to the scripts that a runtime follows. */
#ifndef EBB_TOOL_CLI_COMMON_PLAN_LOADER_H
#define EBB_TOOL_CLI_COMMON_PLAN_LOADER_H

#include "protocol/compiled_plan_set.h"

/* Reads, validates and flattens this rank's plans. Refuses one that lacks a stamp that it needs,
 * unless EBBTIDE_VALIDATE is 1; the program's command, or NULL, is for saying what to type. On
 * failure none is left to free. */
ebb_status ebb_load_compiled_plans(const char *path, char *const *command,
                                   ebb_compiled_plan_set *scripts, ebb_error *err);

#endif
