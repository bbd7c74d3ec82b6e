/* The names of a GPU trace's enumerations, and its notes about missing data. */
#include "tool/trace/trace.h"

const char *const ebb_work_names[] = {"kernel", "copy", "set"};
const char *const ebb_no_swap_names[] = {"streams", "graph",   "exported",
                                         "unnamed", "scanned", "escaped"};

const char *ebb_trace_missing_data(const ebb_trace *trace) {
    EBB_EACH (note, trace->gpu.notes)
        if (note->is_gap)
            return ebb_name(&trace->names, note->text);
    return NULL;
}
