/* Recording GPUs: each is a timeline of the process, beside the host's.
 * These are safe from any thread, and only once ebb_recorder_start has been called. */
#ifndef EBB_LIB_RECORDER_GPU_EVENTS_H
#define EBB_LIB_RECORDER_GPU_EVENTS_H

#include "base/link_speed.h"
#include "ebbtide/ebbtide.h"
#include "protocol/gpu.h"

#include <stdbool.h>

/* Comes before the first block. The link is all zeros if it could not be measured. Its alignment is
 * 512 bytes. */
void ebb_record_device_info(int gpu, const char *name, uint64_t page_bytes, const ebb_link *link);

/* Streams are numbered from 0 as they appear. A block's site is that of the thread's open op. */
void ebb_record_device_alloc(int gpu, uint64_t address, uint64_t size_bytes, uint32_t stream);
void ebb_record_device_free(int gpu, uint64_t address);

/* The site may be NULL. */
void ebb_record_device_op(int gpu, const char *name, uint64_t name_hash, const char *site);
void ebb_record_device_accesses(int gpu, const ebb_access *accesses, size_t count);
void ebb_record_device_op_end(int gpu);

/* The arguments of a launch in the open op hold this address, which the op has not named. That is
 * an access. Unless `sure`, it need not recur from step to step. */
void ebb_record_device_scan_hit(int gpu, uint64_t address, bool sure);

/* The open op makes a launch that may use any escaped block. */
static inline void ebb_record_device_foreign_launch(int gpu) {
    ebb_record_device_scan_hit(gpu, 0, false);
}

void ebb_record_device_no_swap(int gpu, uint64_t address, ebb_no_swap_reason why);

/* Bytes of device memory at this moment: the pool that holds the blocks, what the program has from
 * the driver beside it, and all that the device has in use (0 if not looked at this time). */
void ebb_record_device_usage(int gpu, uint64_t pool_bytes, uint64_t driver_bytes,
                             uint64_t used_bytes);

/* Something was missed, so no GPU's trace yields a swap plan. Says so, once for each text. May come
 * before ebb_record_device_info. */
void ebb_record_missing_data(const char *what);

#endif
