/* The trace files that `ebbtide record` writes: one for all processes, or one for each expansion of
 * a name pattern such as run.%r.db. All are imported from one spool, the directory to which the
 * program appends its events. */
#ifndef EBB_TOOL_CLI_COMMANDS_RECORD_FILES_H
#define EBB_TOOL_CLI_COMMANDS_RECORD_FILES_H

#include "base/atomic_output.h"
#include "tool/cli/common/launch_program.h"
#include "tool/import/spool/importer.h"

typedef struct {
    char *name;
    ebb_output out;
    ebb_trace_writer writer;
    ebb_spool_importer
        *importer; /* NULL before the program starts, or if the file failed to open */
    ebb_error err;
    uint64_t event_count;       /* once it is saved */
    ebb_budget_failure failure; /* in the last, unfinished step */
} ebb_record_file;

typedef struct {
    const ebb_launch *launch;
    const char *output;
    char *spool;
    bool owns_spool;
    bool uses_template; /* each process expands the pattern itself */
    int scan_errno;     /* an errno, if the last scan for their names may have missed one */
    ebb_names seen;     /* the name files already read from the spool */
    EBB_VEC(ebb_record_file *) files;
} ebb_record_files;

/* Checks the name, creates the spool, and sets the environment. A NULL output means the default.
 * Borrows its arguments. Close it even if this fails. */
ebb_status ebb_record_files_open(ebb_record_files *recordings, const char *output,
                                 const ebb_launch *launch, ebb_error *err);

/* Imports the events written so far. The argument is an ebb_record_files. */
void ebb_record_files_poll(void *recordings);

/* Keeps the files if the program was started, and reports on each. The spool is removed unless it
 * holds events that were not saved. */
void ebb_record_files_close(ebb_record_files *recordings, const ebb_exit_info *exit_info);

#endif
