/* A snapshot gives a block's size in the pool only if it is live at the dump. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_BLOCK_SIZES_H
#define EBB_TOOL_ALLOCATORS_TORCH_BLOCK_SIZES_H

#include "tool/trace/trace.h"

/* Fills in each spot whose held_bytes is 0, from the addresses of its neighbours. */
void ebb_infer_held_bytes(ebb_trace *trace);

#endif
