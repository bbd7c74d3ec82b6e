/* A file from PyTorch may hold several devices. */
#ifndef EBB_TOOL_IMPORT_DEVICE_SELECTION_H
#define EBB_TOOL_IMPORT_DEVICE_SELECTION_H

#include "tool/store/trace_tables.h"

/* Moves the traces that are picked among those found in one input, and gives them its title. One
 * that is picked among several gets a note of each of the others. */
ebb_status ebb_select_devices(const char *title, ebb_trace_filter pick, ebb_traces *found,
                              ebb_traces *picked, ebb_error *err);

#endif
