/* Who owns the free bytes in PyTorch's segments. A request can use only those of its own pool,
 * stream and size class. Only a snapshot shows this. */
#ifndef EBB_TOOL_DIAGNOSIS_FREE_MEMORY_H
#define EBB_TOOL_DIAGNOSIS_FREE_MEMORY_H

#include "tool/trace/pool_cursor.h"

typedef enum {
    EBB_FREE_USABLE,
    EBB_FREE_OTHER_POOL, /* such as a CUDA graph's or a MemPool */
    EBB_FREE_OTHER_STREAM,
    EBB_FREE_OTHER_SIZE, /* blocks of up to 1 MiB have segments of their own */
    EBB_FREE_KINDS
} ebb_free_kind;

/* A block that keeps a segment, and the free bytes in it, from going back to the driver. */
typedef struct {
    uint32_t block;       /* the largest in the segment */
    uint32_t block_count; /* in the segment */
    uint64_t segment_bytes, free_bytes;
} ebb_segment_holder;

typedef struct {
    int64_t bytes[EBB_FREE_KINDS];
    int64_t largest_bytes[EBB_FREE_KINDS]; /* in one piece */
    ebb_pool_change pool;                  /* a segment of the other pool that has most free */
    size_t pool_count;                     /* of other pools with free bytes */
    EBB_VEC(ebb_segment_holder) holders;   /* by falling free bytes; release with free */
} ebb_free_memory;

/* Only the request's pool, stream and size are read. A size of 0 stands for either class.
 * `block_bytes` is the size of any block in the segment, or 0 if it has none. */
ebb_free_kind ebb_free_kind_of(const ebb_pool_change *request, const ebb_pool_change *segment,
                               uint64_t block_bytes);

/* The cursor must track addresses. */
void ebb_free_memory_find(const ebb_pool_cursor *pool, const ebb_pool_change *request,
                          ebb_free_memory *found);

#endif
