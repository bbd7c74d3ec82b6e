/* Pairs the blocks of two traces of one job, whose sizes differ. */
#ifndef EBB_TOOL_BATCHES_BLOCK_PAIRS_H
#define EBB_TOOL_BATCHES_BLOCK_PAIRS_H

#include "tool/planner/analyzed_trace.h"

typedef struct {
    uint32_t *partners;  /* by block of the second trace: one of the first, or EBB_NONE */
    double paired_share; /* of the bytes that a steady step allocates, in whichever has less */
} ebb_block_pairs;

/* The traces may have different numbers of steps, and some different ops. Several blocks may get
 * the same partner. Release `partners` with free. */
ebb_block_pairs ebb_pair_blocks(const ebb_analyzed_trace *first, const ebb_analyzed_trace *second);

#endif
