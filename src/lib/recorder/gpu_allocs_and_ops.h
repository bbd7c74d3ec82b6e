/* Records GPU allocations, ops and accesses. Each GPU has its own timeline beside the host's.
 * Thread-safe; call only after the recorder has started. */
#ifndef EBB_LIB_RECORDER_GPU_ALLOCS_AND_OPS_H
#define EBB_LIB_RECORDER_GPU_ALLOCS_AND_OPS_H

#include "base/link_speed.h"
#include "ebbtide/ebbtide.h"
#include "protocol/gpu.h"

#include <stdbool.h>

/* Call before the GPU's first block. The link is all zeros if it could not be measured. */
void ebb_record_device_info(int gpu, const char *name, uint64_t page_bytes, const ebb_link *link);

/* Streams are numbered from 0 as they appear. A block's site is that of the thread's open op. */
void ebb_record_device_alloc(int gpu, uint64_t address, uint64_t size_bytes, uint32_t stream);
void ebb_record_device_free(int gpu, uint64_t address);

/* The site may be NULL. */
void ebb_record_device_op(int gpu, const char *name, uint64_t name_hash, const char *site);
void ebb_record_device_accesses(int gpu, const ebb_access *accesses, size_t count);
void ebb_record_device_op_end(int gpu);

/* A launch in the open op has this address among its arguments, and the op did not declare it. That
 * counts as an access. Unless `is_direct_arg`, it may be stale and need not recur in each step. */
void ebb_record_device_scan_hit(int gpu, uint64_t address, bool is_direct_arg);

/* The open op makes a launch that may use any escaped block. */
static inline void ebb_record_device_foreign_launch(int gpu) {
    ebb_record_device_scan_hit(gpu, 0, false);
}

void ebb_record_device_no_swap(int gpu, uint64_t address, ebb_no_swap_reason reason);

/* Current device memory: the pool that holds the blocks, what the program allocated from the driver
 * directly, and the device's total in use (0 if not queried). */
void ebb_record_device_usage(int gpu, uint64_t pool_bytes, uint64_t driver_bytes,
                             uint64_t used_bytes);

/* Something was not recorded, so no GPU's trace can yield a swap plan. Warns once for each text.
 * May be called before ebb_record_device_info. */
void ebb_record_missing_data(const char *what);

#endif
