/* What the library knows about one block of GPU memory: who allocated it, which streams use it, and
 * what keeps it from being swapped. */
#ifndef EBB_LIB_CUDA_DEVICE_BLOCK_H
#define EBB_LIB_CUDA_DEVICE_BLOCK_H

#include "lib/cuda/streams/tracker.h"

typedef struct {
    uint64_t address, size_bytes; /* a size of 0 marks an unused record */
    ebb_stream_set streams;       /* on which it may be in use */
    uint64_t last_op;             /* the number of the last op that used it */
    uint32_t first_kernel_stream; /* a stream's number, or EBB_NONE */
    uint32_t escaped_at;          /* its position in the GPU's `escaped`, from 1; or 0 */
    bool from_runtime;            /* and not from the driver or a framework's pool */
    bool declared;                /* an op has named it, so it is not a library's workspace */
    bool kept;                    /* never swapped, since any launch may use it */
    bool multi_stream;            /* used on several streams */
    bool captured;                /* by a graph */
    bool swap_disabled;           /* in the runtime, because it is scanned */
    bool peer_accessed;           /* another GPU has used it */
    bool scanned;          /* a foreign kernel's argument; or a copy's, with --swap-scanned */
    bool scan_recorded;    /* the recording marks it as scanned */
    bool escape_recorded;  /* there has been a foreign launch since it escaped */
    bool has_earlier_uses; /* they are in gpu->pending.blocks */
    bool workspace : 1;    /* an op has used it when none had named it */
    bool for_replays : 1;  /* it is scratch, or the program has freed it */
    bool dropped : 1;      /* its uses have passed to its pages */
    bool replayed : 1;     /* a replay has used it; the times are in gpu->pending.replays */
    bool timed : 1;  /* `used_at` has been set since it was declared, so it covers every use */
    uint8_t used_on; /* the stream bit of its latest use */
    uint16_t allocated_on; /* the entry of its stream, if any */
    uint64_t used_at;      /* by the stream tracker's clock; 0 if unused so far */
    uint64_t allocated_at;
} ebb_gpu_block;

typedef EBB_VEC(uint32_t) ebb_block_list;

#endif
