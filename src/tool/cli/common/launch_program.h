/* What `record` and `run` share: starting the user's program and seeing it to its end. */
#ifndef EBB_TOOL_CLI_COMMON_LAUNCH_PROGRAM_H
#define EBB_TOOL_CLI_COMMON_LAUNCH_PROGRAM_H

#include "tool/cli/common/options.h"

typedef struct {
    char **command;
    const char *ranks;     /* a list, or NULL */
    uint64_t budget_bytes; /* 0 if none, or auto */
    bool auto_budget, force, quiet, recording;
} ebb_launch;

/* COMMAND, --budget, --ranks, --force and --quiet, into an ebb_launch. Parse with ARGP_IN_ORDER. */
extern const struct argp ebb_launch_parser;

typedef struct {
    bool started;
    int status;      /* as a shell would give it */
    char words[128]; /* how it ended */
    bool killed;
} ebb_ending;

/* What comes between "the program " and its words. */
static inline const char *ebb_ending_verb(const ebb_ending *ending) {
    return ending->killed ? "was " : "";
}

/* Runs the program with the library preloaded and the adapter on its PYTHONPATH, passing on the
 * signals that are sent to us. Calls `tick`, if given, a few times a second, on a thread that gets
 * only idle processor time. */
ebb_ending ebb_launch_program(const ebb_launch *launch, void (*tick)(void *context), void *context);

/* Sets a variable to a path made absolute, since the program may change directory. */
ebb_status ebb_set_path_variable(const char *name, const char *path, ebb_error *err);

bool ebb_has_launched(void); /* whether the program was ever started */

#endif
