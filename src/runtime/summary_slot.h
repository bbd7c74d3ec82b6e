/* Where a runtime keeps its summary. */
#ifndef EBB_RUNTIME_SUMMARY_SLOT_H
#define EBB_RUNTIME_SUMMARY_SLOT_H

#include "runtime/summary.h"

/* A zeroed summary of a GPU, or with -1 of the host. It is on the board, for `ebbtide run` to read;
 * without one, it is said at exit. */
ebb_summary *ebb_summary_open(int gpu);

#endif
