/* Places a new block where freed pages are still mapped. With the pool full, any other page costs
 * an unmapping and a mapping, which on a GPU take longer than copying it would. */
#ifndef EBB_LIB_RUNTIME_MAPPED_GAPS_H
#define EBB_LIB_RUNTIME_MAPPED_GAPS_H

#include "lib/runtime/heap.h"
#include "lib/runtime/pager.h"

/* For a block that the heap has just put in a gap, and whose pages are not yet in use. Moves it to
 * the gap where the fewest need a frame, and returns its record. */
ebb_heap_block *ebb_move_to_mapped_gap(ebb_heap *heap, const ebb_pager *pager,
                                       ebb_heap_block *block);

#endif
