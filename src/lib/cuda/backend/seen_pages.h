/* Seen pages: those whose blocks are used only by work that ebbtide sees and can wait for. Such a
 * page is copied and remapped while the GPU goes on with other work. Any other needs a drain.
 *
 * A block is seen if a framework's op has named it, and nothing else has been given its address.
 * That is stricter than a plan's rule, which also swaps escaped blocks. No page is seen on plan,
 * during a capture, with peer access, or while any work may be waiting for the host, which includes
 * every foreign kernel. Call under the GPU's lock. */
#ifndef EBB_LIB_CUDA_BACKEND_SEEN_PAGES_H
#define EBB_LIB_CUDA_BACKEND_SEEN_PAGES_H

#include "lib/cuda/device/gpu.h"

/* Whether any page can be seen now. */
bool ebb_gpu_sees_pages(ebb_gpu *gpu);

/* If all of these pages are seen, waits on the host for their last uses and returns true. */
bool ebb_seen_pages_await_uses(ebb_gpu *gpu, uint32_t first, uint32_t count);

/* The block is about to be freed off plan, so its last use passes to its pages. */
void ebb_seen_pages_note_free(ebb_gpu *gpu, const ebb_gpu_block *block);

#endif
