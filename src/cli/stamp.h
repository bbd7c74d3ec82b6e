/* Stamping a plan file that has passed `run --validate`. */
#ifndef EBB_CLI_STAMP_H
#define EBB_CLI_STAMP_H

#include "base/output.h"

#include <sys/stat.h>

typedef struct {
    char *path; /* with links resolved */
    struct stat before;
    ebb_output out;
} ebb_stamp;

/* Before the run: fails if the file could not be stamped afterwards. */
ebb_status ebb_stamp_open(ebb_stamp *stamp, const char *path, ebb_error *err);

/* Replaces the file by a stamped one in one step, unless it has changed since ebb_stamp_open. */
ebb_status ebb_stamp_apply(ebb_stamp *stamp, ebb_error *err);

void ebb_stamp_free(ebb_stamp *stamp); /* accepts all zeros */

#endif
