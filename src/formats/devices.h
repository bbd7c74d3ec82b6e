/* A file from PyTorch may hold several devices. */
#ifndef EBB_FORMATS_DEVICES_H
#define EBB_FORMATS_DEVICES_H

#include "store/traces.h"

/* Moves the traces that are picked among those found in one input, and gives them its title. One
 * that is picked among several gets a note of each of the others. */
ebb_status ebb_pick_devices(const char *title, ebb_pick pick, ebb_traces *found, ebb_traces *picked,
                            ebb_error *err);

#endif
