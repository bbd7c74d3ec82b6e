/* `ebbtide report A B --batches X,Y`: the option, and the commands that it suggests. */
#ifndef EBB_TOOL_CLI_COMMANDS_REPORT_BATCHES_H
#define EBB_TOOL_CLI_COMMANDS_REPORT_BATCHES_H

#include "tool/cli/common/planning.h"
#include "tool/cli/common/trace_info.h"

typedef struct {
    uint32_t sizes[2]; /* zeros without the option */
    ebb_largest_batch largest;
} ebb_batches;

/* Parses --batches into a zeroed ebb_batches. */
extern const struct argp ebb_batches_parser;

/* Call it once both traces are read, in place of ebb_planning_compare. It fills in the planning's
 * report, and the document and profile of `info`. */
ebb_status ebb_report_batches(ebb_batches *batches, ebb_planning *planning, ebb_trace_info *info,
                              const char *command, ebb_error *err);

/* EBB_NO_FIT if no batch fits, else EBB_OK. The text has said so already. */
ebb_status ebb_batches_status(const ebb_batches *batches, const ebb_planning *planning,
                              ebb_error *err);

#endif
