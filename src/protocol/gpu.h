/* GPU constants and records that the library writes and the command reads. */
#ifndef EBB_PROTOCOL_GPU_H
#define EBB_PROTOCOL_GPU_H

#include <stdint.h>

#define EBB_GPU_ALIGNMENT 512
#define EBB_MAX_NOTES 50 /* of missing data, and of other notes */

#define EBB_MAX_GPUS 32 /* in one process */
#define EBB_ALL_GPUS UINT32_MAX
typedef uint32_t ebb_gpu_set;

static inline ebb_gpu_set ebb_gpu_bit(int device) {
    return device >= 0 && device < EBB_MAX_GPUS ? UINT32_C(1) << device : 0;
}

#define EBB_MISSING_DATA_WARNING                                                                   \
    "warning: a plan from this recording can place blocks but not swap them: %s"
#define EBB_BYPASS_TEXT "%.300s bypassed the interposer"

/* The names of the copies that cross the link. */
#define EBB_COPY_TO_HOST "device to host"
#define EBB_COPY_TO_DEVICE "host to device"

typedef enum { EBB_WORK_KERNEL, EBB_WORK_COPY, EBB_WORK_SET, EBB_WORK_KINDS } ebb_work_kind;

/* Why a block cannot be swapped; a block has a bit set of these. The first four are
 * unconditional. */
typedef enum {
    EBB_NO_SWAP_STREAMS,  /* used on several streams */
    EBB_NO_SWAP_GRAPH,    /* captured in a CUDA graph */
    EBB_NO_SWAP_EXPORTED, /* its address was given to another process, or pinned for I/O */
    EBB_NO_SWAP_UNNAMED,  /* used at times that the recording cannot see */
    EBB_NO_SWAP_SCANNED,  /* unless the plan trusts the scan of launches' arguments */
    EBB_NO_SWAP_ESCAPED,  /* during foreign launches */
    EBB_NO_SWAP_REASONS
} ebb_no_swap_reason;

typedef struct {
    int64_t time_ns;
    uint64_t pool_bytes, driver_bytes, used_bytes;
} ebb_gpu_usage;

#endif
