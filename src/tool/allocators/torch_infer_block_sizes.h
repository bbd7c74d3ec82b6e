/* Infers the size that each block had in PyTorch's pool. A snapshot records it only for blocks that
 * are live at the dump. */
#ifndef EBB_TOOL_ALLOCATORS_TORCH_INFER_BLOCK_SIZES_H
#define EBB_TOOL_ALLOCATORS_TORCH_INFER_BLOCK_SIZES_H

#include "tool/trace/trace.h"

/* Fills in each location whose held_bytes is 0, from the addresses of neighbouring blocks. */
void ebb_infer_held_bytes(ebb_trace *trace);

#endif
