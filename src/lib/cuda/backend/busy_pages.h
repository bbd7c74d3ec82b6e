/* Busy pages: those that may still be used by work that is waiting for the host. Waiting for such
 * work could deadlock, so a busy page is not moved, unmapped or reused on another stream. While
 * there is no such work, this costs nothing. Call under the GPU's lock. */
#ifndef EBB_LIB_CUDA_BACKEND_BUSY_PAGES_H
#define EBB_LIB_CUDA_BACKEND_BUSY_PAGES_H

#include "lib/cuda/device/gpu.h"

#define EBB_BUSY_PAGE_MISMATCH "a block's memory was still in use by unfinished GPU work"

/* Whether a new block for this stream (NULL for any) may be placed on the page. */
bool ebb_busy_pages_can_reuse(ebb_gpu *gpu, uint32_t page, const ebb_stream_state *stream);

/* Whether a planned copy can be queued without giving any stream a new host dependency. If so, sets
 * `waiter` to the stream that will wait for the copy. */
bool ebb_busy_pages_can_copy(ebb_gpu *gpu, ebb_direction direction, ebb_pages pages,
                             const ebb_stream_state **waiter);

/* Whether blocked work may be using the page's address or, with `aliases`, any address of its
 * frame. It waits for all work that is not blocked. */
bool ebb_busy_pages_contains(ebb_gpu *gpu, uint32_t page, bool aliases);

/* Waits on the host until some blocked work has finished. */
void ebb_busy_pages_await_progress(ebb_gpu *gpu);

/* Waits on the host until nothing is using the pages. */
void ebb_busy_pages_wait(ebb_gpu *gpu, uint32_t first, uint32_t count, bool aliases);

#endif
