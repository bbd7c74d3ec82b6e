/* A runtime, with recomputation, whose backend and replays move no bytes. Its addresses are only
 * numbers. */
#ifndef EBB_LIB_DRY_RUN_NO_MEMORY_H
#define EBB_LIB_DRY_RUN_NO_MEMORY_H

#include "lib/recompute/state.h"

typedef struct {
    ebb_backend backend;
    ebb_run_stats stats;
    ebb_runtime runtime;
    ebb_recompute recompute;
    ebb_open_op replay;
} ebb_no_memory;

/* Borrows the plan, whose footprint is the limit. */
void ebb_no_memory_open(ebb_no_memory *memory, const ebb_compiled_plan *plan);
void ebb_no_memory_close(ebb_no_memory *memory);

#endif
