/* The memory under a GPU's pages: their frames, and their copies in the host pool. Call under the
 * GPU's lock, with our context current. */
#ifndef EBB_LIB_CUDA_BACKEND_PAGE_MEMORY_H
#define EBB_LIB_CUDA_BACKEND_PAGE_MEMORY_H

#include "lib/cuda/device/gpu.h"

/* A move goes in pieces, so that one is remapped while another is copied. */
enum { EBB_PIECES_PER_MOVE = 8 };

bool ebb_pages_alloc_copies(ebb_gpu *gpu, ebb_pages pages);
void ebb_pages_free_copies(ebb_gpu *gpu, uint32_t first, uint32_t count);

/* Queues a copy on that direction's stream, with no wait before it. */
bool ebb_pages_queue_copy(ebb_gpu *gpu, ebb_direction direction, ebb_pages pages);

/* For pages that no work is using. */
void ebb_pages_unmap_idle(ebb_gpu *gpu, uint32_t first, uint32_t count);

/* If any of the pages is mapped, each of the rest first waits for all work that is not blocked. */
void ebb_pages_wait_and_unmap(ebb_gpu *gpu, uint32_t first, uint32_t count);

/* Pages that have no host copy are left unmapped. The second aborts if it fails. */
bool ebb_pages_map_onto_copies(ebb_gpu *gpu, uint32_t first, uint32_t count);
void ebb_pages_restore_copies(ebb_gpu *gpu, uint32_t first, uint32_t count);

/* On failure, pages that have a host copy are mapped onto it. */
bool ebb_pages_map_onto_frames(ebb_gpu *gpu, ebb_pages pages);

#endif
