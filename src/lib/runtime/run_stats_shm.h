/* Where a runtime keeps its summary. */
#ifndef EBB_LIB_RUNTIME_RUN_STATS_SHM_H
#define EBB_LIB_RUNTIME_RUN_STATS_SHM_H

#include "protocol/run_stats.h"

/* A zeroed summary of a GPU, or with -1 of the host. It is on the board, for `ebbtide run` to read;
 * without one, it is said at exit. */
ebb_run_stats *ebb_run_stats_open(int gpu);

#endif
