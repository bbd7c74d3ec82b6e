/* Opening whatever the user names, known by its content. */
#ifndef EBB_TOOL_IMPORT_INPUT_H
#define EBB_TOOL_IMPORT_INPUT_H

#include "tool/import/common/file_reader.h"
#include "tool/plan/plan_set.h"
#include "tool/store/trace_tables.h"

/* Reads a trace from each path: a recording, a spool, a file from PyTorch or either CSV form,
 * gzipped or not. An execution trace and its profiler trace together make one. The caller frees
 * the traces whether or not this fails. Only one from PyTorch may have no blocks. */
ebb_status ebb_input_traces(const char *const *paths, size_t count, ebb_trace_filter pick,
                            ebb_traces *traces, ebb_error *err);

/* The same, one input at a time. `take` gets at least one trace, and may keep any by taking it out.
 */
typedef ebb_status ebb_traces_visitor(void *context, ebb_traces *traces, ebb_error *err);
ebb_status ebb_input_for_each(const char *const *paths, size_t count, ebb_trace_filter pick,
                              ebb_traces_visitor *take, void *context, ebb_error *err);

/* Reads and validates the plans of a file. On failure the set is left empty. */
ebb_status ebb_input_plans(const char *path, ebb_plan_set *set, ebb_error *err);

/* The same for its first plan, which borrows the cycle. */
ebb_status ebb_input_plan(const char *path, ebb_cycle *cycle, ebb_plan *plan, ebb_error *err);

/* Not so for a pipe, which cannot be read twice. It fails only if it cannot tell. */
ebb_status ebb_is_saved_plan(const char *path, bool *saved, ebb_error *err);

bool ebb_is_directory(const char *path);
bool ebb_is_database(const ebb_file_reader *stream);

#endif
