/* The files that one `record` writes: one for all processes, or one for each name that they make of
 * a pattern. They are folded from one spool. */
#ifndef EBB_TOOL_CLI_COMMANDS_RECORD_FILES_H
#define EBB_TOOL_CLI_COMMANDS_RECORD_FILES_H

#include "tool/cli/common/launch_program.h"
#include "tool/import/spool/importer.h"

typedef struct {
    char *name;
    ebb_output out;
    ebb_trace_writer writer;
    ebb_spool_importer
        *folder; /* NULL before the program starts, or if the file could not be begun */
    ebb_error err;
    uint64_t event_count; /* once it is saved */
} ebb_recording;

typedef struct {
    const ebb_launch *launch;
    const char *output;
    char *spool;
    bool owns_spool;
    bool named_late; /* by the processes */
    int unread;      /* why the last look for their names may have missed one */
    ebb_names seen;  /* the spool's files of names */
    EBB_VEC(ebb_recording *) files;
} ebb_recordings;

/* Checks the name, makes the spool, and sets the environment. A NULL output is the default. Borrows
 * its arguments. Close it whether or not this fails. */
ebb_status ebb_recordings_open(ebb_recordings *recordings, const char *output,
                               const ebb_launch *launch, ebb_error *err);

/* Takes an ebb_recordings, and writes the events that are ready. */
void ebb_recordings_catch_up(void *recordings);

/* Keeps the files if the program was started, and says what became of each. The spool is removed
 * unless it holds what a file does not. */
void ebb_recordings_close(ebb_recordings *recordings, const ebb_ending *ending);

#endif
