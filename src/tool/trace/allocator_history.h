/* What a PyTorch snapshot or profile records about the caching allocator: block addresses, segments
 * reserved and released, failed requests and settings. */
#ifndef EBB_TOOL_TRACE_ALLOCATOR_HISTORY_H
#define EBB_TOOL_TRACE_ALLOCATOR_HISTORY_H

#include "base/alloc.h"

#include <stdint.h>

/* The phase of training in which a block was allocated. */
typedef enum {
    EBB_PHASE_UNKNOWN,
    EBB_PHASE_SETUP,
    EBB_PHASE_FORWARD,
    EBB_PHASE_BACKWARD,
    EBB_PHASE_OPTIMIZER,
    EBB_PHASES
} ebb_phase;

extern const char *const ebb_phase_names[EBB_PHASES];

/* Where the allocator put a block. */
typedef struct {
    uint64_t address;    /* 0 if unknown */
    uint64_t held_bytes; /* the rounded request, plus any remainder not split off */
} ebb_block_location;

typedef enum {
    EBB_POOL_RESERVE, /* a segment from cudaMalloc */
    EBB_POOL_RELEASE,
    EBB_POOL_MAP, /* pages of an expandable segment */
    EBB_POOL_UNMAP,
    EBB_POOL_OOM, /* a request that failed */
    EBB_POOL_KINDS
} ebb_pool_kind;

extern const char *const ebb_pool_names[EBB_POOL_KINDS];

typedef struct {
    uint64_t address; /* 0 if only the change in reserved bytes is known */
    uint64_t size_bytes;
    int64_t device_free_bytes; /* at EBB_POOL_OOM, if known; else -1 */
    uint32_t event;            /* it precedes this event, which may be one past the last */
    uint32_t stream;           /* numbered like ebb_block.stream */
    uint32_t site; /* the source line at EBB_POOL_OOM, or a private pool's id; or EBB_NONE */
    uint8_t kind;
    uint16_t private_pool; /* of a CUDA graph or a MemPool, numbered from 1; else 0 */
} ebb_pool_change;

typedef struct {
    int64_t begin_ns, end_ns;
} ebb_time_range;

/* All zeros for a trace that is not from PyTorch. */
typedef struct {
    /* The initial state. The first initial_blocks events allocate the blocks that were live when
     * the history began, and the first initial_changes changes reserve the segments that existed
     * then. */
    size_t initial_blocks, initial_changes;
    EBB_VEC(ebb_block_location) locations; /* by block; or empty */
    EBB_VEC(ebb_pool_change) changes;      /* in order; none if reserved bytes are unknown */
    EBB_VEC(ebb_time_range) steps;         /* as a profiler timed them; each ends at a mark */
    char *settings;                        /* as in PYTORCH_CUDA_ALLOC_CONF; NULL if unknown */
    uint64_t capacity_bytes;               /* of the device; 0 if unknown */
    uint64_t records;                      /* the file's own count of events */
    uint64_t host_records;                 /* records about host memory, which are skipped */
} ebb_allocator_history;

static inline int64_t ebb_reserved_change(const ebb_pool_change *change) {
    if (change->kind == EBB_POOL_OOM)
        return 0;
    return change->kind == EBB_POOL_RESERVE || change->kind == EBB_POOL_MAP
               ? (int64_t)change->size_bytes
               : -(int64_t)change->size_bytes;
}

/* The last request that failed, or NULL. */
const ebb_pool_change *ebb_last_oom(const ebb_allocator_history *history);

void ebb_allocator_history_free(ebb_allocator_history *history);

#endif
