/* Chooses among the devices in a PyTorch snapshot or profiler trace, following --device or else
 * taking the GPU that ran out of memory or peaked highest. */
#ifndef EBB_TOOL_IMPORT_DEVICE_SELECTION_H
#define EBB_TOOL_IMPORT_DEVICE_SELECTION_H

#include "tool/store/trace_tables.h"

/* Moves the selected traces of one input from `found` to `selected`, and gives them the title. If
 * one GPU is chosen among several, it gets a note that lists the others. */
ebb_status ebb_select_devices(const char *title, ebb_trace_filter filter, ebb_traces *found,
                              ebb_traces *selected, ebb_error *err);

#endif
