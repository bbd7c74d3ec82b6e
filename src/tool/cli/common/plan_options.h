/* Parses the planning options that `report`, `plan` and `export` share, such as --budget and
 * --link. */
#ifndef EBB_TOOL_CLI_COMMON_PLAN_OPTIONS_H
#define EBB_TOOL_CLI_COMMON_PLAN_OPTIONS_H

#include "tool/cli/common/planning.h"

/* A paragraph for the end of --help. */
#define EBB_SWAP_HELP                                                                              \
    "To swap a tensor is to offload it while it is idle (from a GPU to host memory, or from the "  \
    "CPU to disk) and to prefetch it before its next use. A plan's footprint is the memory that "  \
    "it needs."

/* Parses into a zeroed ebb_planning. It includes ebb_input_parser as a child. */
extern const struct argp ebb_planning_parser;

#endif
