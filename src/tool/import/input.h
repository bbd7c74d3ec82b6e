/* Opens the traces and plans named on the command line, detecting each file's format from its
 * contents. */
#ifndef EBB_TOOL_IMPORT_INPUT_H
#define EBB_TOOL_IMPORT_INPUT_H

#include "tool/import/common/file_reader.h"
#include "tool/plan/plans_by_rank.h"
#include "tool/store/trace_tables.h"

/* Reads traces from each path: a recording, a spool, a PyTorch snapshot or profiler trace, or CSV,
 * gzipped or not. An execution trace next to its profiler trace is merged with it. Free the traces
 * even if this fails. Only a trace from PyTorch may have no blocks. */
ebb_status ebb_input_traces(const char *const *paths, size_t count, ebb_trace_filter filter,
                            ebb_traces *traces, ebb_error *err);

/* The same, one input at a time. `visit` receives at least one trace, and may keep any by removing
 * it from the list. */
typedef ebb_status ebb_traces_visitor(void *context, ebb_traces *traces, ebb_error *err);
ebb_status ebb_input_for_each(const char *const *paths, size_t count, ebb_trace_filter filter,
                              ebb_traces_visitor *visit, void *context, ebb_error *err);

/* Reads and validates the plans of a file. On failure the set is left empty. */
ebb_status ebb_input_plans(const char *path, ebb_plan_set *set, ebb_error *err);

/* The same for a file that is already open. */
ebb_status ebb_input_read_plans(ebb_file_reader *input, ebb_plan_set *set, ebb_error *err);

/* Sets *saved to false for a pipe, which cannot be read twice. Fails only if the file cannot be
 * read. */
ebb_status ebb_is_saved_plan(const char *path, bool *saved, ebb_error *err);

bool ebb_is_directory(const char *path);
bool ebb_is_database(const ebb_file_reader *input);

#endif
