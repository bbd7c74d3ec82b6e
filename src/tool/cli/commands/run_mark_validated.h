/* Stamping a plan file that has passed `run --validate`. */
#ifndef EBB_TOOL_CLI_COMMANDS_RUN_MARK_VALIDATED_H
#define EBB_TOOL_CLI_COMMANDS_RUN_MARK_VALIDATED_H

#include "base/atomic_output.h"
#include "tool/cli/commands/run_summary.h"

#include <sys/stat.h>

typedef struct {
    char *path; /* with links resolved */
    struct stat before;
    uint64_t identity; /* of its plans, apart from their stamps */
    size_t stamp_count;
    ebb_output out;
} ebb_stamp;

/* Before the run: fails if the file could not be stamped afterwards. */
ebb_status ebb_stamp_open(ebb_stamp *stamp, const char *path, ebb_error *err);

/* Stamps each plan that some process followed for so many steps on a GPU, and replaces the file in
 * one step. Fails if it has changed since ebb_stamp_open, other than by another task's stamp. */
ebb_status ebb_stamp_apply(ebb_stamp *stamp, const ebb_summaries *all, uint64_t steps,
                           ebb_error *err);

void ebb_stamp_free(ebb_stamp *stamp); /* accepts all zeros */

#endif
