/* Marks a plan file as validated once it has passed `ebbtide run --validate`. */
#ifndef EBB_TOOL_CLI_COMMANDS_RUN_MARK_VALIDATED_H
#define EBB_TOOL_CLI_COMMANDS_RUN_MARK_VALIDATED_H

#include "base/atomic_output.h"
#include "tool/cli/commands/run_summary.h"

#include <sys/stat.h>

typedef struct {
    char *path; /* with links resolved */
    struct stat before;
    uint64_t plans_hash; /* a hash of its plans, ignoring whether they are validated */
    size_t validated_count;
    ebb_output out;
} ebb_plan_marker;

/* Call before the run. Fails if the file could not be updated afterwards. */
ebb_status ebb_plan_marker_open(ebb_plan_marker *marker, const char *path, ebb_error *err);

/* Marks each plan that some process followed on a GPU for at least `steps` steps, and replaces the
 * file atomically. Fails if the file has changed since it was opened, other than by another task
 * marking it. */
ebb_status ebb_mark_validated(ebb_plan_marker *marker, const ebb_run_summary *all, uint64_t steps,
                              ebb_error *err);

void ebb_plan_marker_free(ebb_plan_marker *marker); /* accepts all zeros */

#endif
