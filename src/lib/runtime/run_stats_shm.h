/* Allocates a runtime's statistics in the shared memory that `ebbtide run` reads. */
#ifndef EBB_LIB_RUNTIME_RUN_STATS_SHM_H
#define EBB_LIB_RUNTIME_RUN_STATS_SHM_H

#include "protocol/run_stats.h"

/* Zeroed statistics for a GPU, or with -1 for the host. Without `ebbtide run` they are private, and
 * printed at exit. */
ebb_run_stats *ebb_run_stats_open(int gpu);

#endif
