/* The runtime's backend for a GPU: maps pages and copies them to and from host memory.
 *
 * A planned copy maps nothing and never blocks the host. Paging off plan moves seen pages beside
 * the program's work (overlapped_moves.h). For any other page it waits for all GPU work that is not
 * blocked, and maps an evicted page's address onto its copy in host memory, or leaves it unmapped
 * if host pages cannot be mapped. */
#ifndef EBB_LIB_CUDA_BACKEND_BACKEND_H
#define EBB_LIB_CUDA_BACKEND_BACKEND_H

#include "lib/cuda/device/gpu.h"
#include "lib/runtime/backend.h"
#include "protocol/gpu.h"

/* Initialises gpu->backend and the memory under it. */
ebb_status ebb_cuda_backend_open(ebb_gpu *gpu, uint64_t page_bytes, ebb_error *err);

/* The pager's `map_slow`. Host pages must be mappable, and none that is free still being copied. */
bool ebb_cuda_backend_map_slow(ebb_backend *backend, uint32_t first, uint32_t count);

/* Does the deferred unmaps whose pages are no longer busy. */
void ebb_cuda_backend_unmap_deferred(ebb_gpu *gpu);

void ebb_cuda_backend_close(ebb_gpu *gpu); /* after a drain */

/* Whether it swaps or drops any block. */
bool ebb_compiled_plan_evicts(const ebb_compiled_plan *plan);

/* Prepares for the plan that the runtime follows from now on, which may be NULL. */
void ebb_gpu_note_plan(ebb_gpu *gpu, const ebb_compiled_plan *plan);

#endif
