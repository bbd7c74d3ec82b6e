/* The library has neither SQLite nor the planner, so its scripts come from the command. */
#ifndef EBB_LIB_RUNTIME_PLANNER_CLIENT_H
#define EBB_LIB_RUNTIME_PLANNER_CLIENT_H

#include "protocol/compiled_plan_set.h"

/* It lies in bin/, beside this library's lib/. Release with free. */
char *ebb_command_path(void);

/* Reads the script that fills a file from an offset on. Release with free. */
ebb_status ebb_script_read(int fd, uint64_t offset_bytes, ebb_compiled_plan **plan, ebb_error *err);

/* The scripts of a saved plan. On failure none is left to free. */
ebb_status ebb_fetch_saved_plan(const char *path, ebb_compiled_plan_set *plans, ebb_error *err);

#endif
