/* Starts the user's program with ebbtide preloaded, and waits for it. Used by `record` and
 * `run`. */
#ifndef EBB_TOOL_CLI_COMMON_LAUNCH_PROGRAM_H
#define EBB_TOOL_CLI_COMMON_LAUNCH_PROGRAM_H

#include "tool/cli/common/options.h"

#include <stdbool.h>

typedef struct {
    char **command;
    const char *ranks;     /* a list, or NULL */
    uint64_t budget_bytes; /* 0 if none, or auto */
    bool auto_budget, force, quiet, recording;
} ebb_launch;

/* Parses COMMAND, --budget, --ranks, --force and --quiet into an ebb_launch. Needs
 * ARGP_IN_ORDER. */
extern const struct argp ebb_launch_parser;

typedef struct {
    bool started;
    int status;      /* as a shell would give it */
    char words[128]; /* such as "exited with status 0" */
    bool killed;
} ebb_exit_info;

/* What goes between "the program " and the description. */
static inline const char *ebb_exit_verb(const ebb_exit_info *exit_info) {
    return exit_info->killed ? "was " : "";
}

/* Runs the program with the library preloaded and the adapter on its PYTHONPATH, and forwards our
 * signals to it. Calls `poll`, if given, a few times a second on an idle-priority thread. */
ebb_exit_info ebb_launch_program(const ebb_launch *launch, void (*poll)(void *context),
                                 void *context);

bool ebb_has_launched(void); /* whether the program was ever started */

#endif
