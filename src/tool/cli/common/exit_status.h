/* The exit statuses of the analysis commands, and turning an error into one. */
#ifndef EBB_TOOL_CLI_COMMON_EXIT_STATUS_H
#define EBB_TOOL_CLI_COMMON_EXIT_STATUS_H

#include "base/error.h"

enum {
    EBB_EXIT_NO_FIT = 1,
    EBB_EXIT_BAD_INPUT = 2,
};

/* Prints the message, if there is one, and returns the exit status. Checks standard output too. */
int ebb_finish_command(ebb_status status, ebb_error *err);

#endif
