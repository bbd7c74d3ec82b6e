/* Opening whatever the user names, known by its content. */
#ifndef EBB_FORMATS_INPUT_H
#define EBB_FORMATS_INPUT_H

#include "plan/plan.h"
#include "store/traces.h"

/* Reads a recording, a spool or either CSV form, gzipped or not. On failure the trace is left
 * empty. */
ebb_status ebb_input_trace(const char *path, ebb_pick pick, ebb_trace *trace, ebb_error *err);

/* Reads and validates a saved plan, which borrows the cycle. On failure both are left empty. */
ebb_status ebb_input_plan(const char *path, ebb_cycle *cycle, ebb_plan *plan, ebb_error *err);

bool ebb_is_directory(const char *path);

#endif
