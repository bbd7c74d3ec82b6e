/* Reads either JSON file that torch.profiler writes, a Chrome trace or an execution trace, and
 * converts one or a pair of them into traces. */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_PROFILER_FILE_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_PROFILER_FILE_H

#include "tool/import/torch_profiler/execution_trace.h"

/* All zeros is empty. `is_execution` says which of the two members is used. */
typedef struct {
    const char *path; /* borrowed */
    bool is_execution;
    ebb_kineto kineto;
    ebb_execution_trace execution;
} ebb_profiler_file;

/* Free the file even if this fails. */
ebb_status ebb_profiler_read(ebb_file_reader *input, ebb_profiler_file *file, ebb_error *err);
void ebb_profiler_free(ebb_profiler_file *file);

static inline bool ebb_profiler_files_pair_up(const ebb_profiler_file *a,
                                              const ebb_profiler_file *b) {
    return a->path && b->path && a->is_execution != b->is_execution;
}

/* Adds a trace for each device. `partner` may be NULL. Free the traces even if this fails. */
ebb_status ebb_profiler_to_traces(ebb_profiler_file *file, ebb_profiler_file *partner,
                                  ebb_traces *traces, ebb_error *err);

#endif
