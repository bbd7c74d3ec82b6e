/* The work that may still be using each page, where that work is behind a blocker. Our waits stop
 * short of it, so such a page is not moved, unmapped, or given to a stream that would have to wait.
 * While no blocker is pending, none of this costs anything. All is under the lock. */
#ifndef EBB_LIB_CUDA_BACKEND_BUSY_PAGES_H
#define EBB_LIB_CUDA_BACKEND_BUSY_PAGES_H

#include "lib/cuda/streams/tracker.h"
#include "lib/runtime/backend.h"

typedef struct ebb_gpu ebb_gpu;
typedef struct ebb_gpu_block ebb_gpu_block;

typedef struct {
    ebb_use_times uses;     /* through this address, by our copies and by freed blocks */
    uint32_t frame;         /* that it is mapped onto, or EBB_NONE */
    bool has_blocked_block; /* blocked work may be using a live block on it, as of the last refresh
                             */
} ebb_page_uses;

typedef struct {
    EBB_VEC(ebb_page_uses) pages;
    EBB_VEC(ebb_use_times) frames;    /* the same by frame, through any address */
    EBB_VEC(ebb_use_times) blocks;    /* of live blocks, apart from the latest use */
    ebb_use_times undeclared_kernels; /* these may use blocks that are not in their arguments */
    uint64_t refreshed_at;
    bool found_busy; /* a page has been found busy since this was cleared */
} ebb_pending_uses;

void ebb_pending_uses_free(ebb_pending_uses *pending);

/* The pages have been mapped onto their frames, or unmapped if `frames` is NULL. */
void ebb_page_uses_note_mapping(ebb_gpu *gpu, ebb_pages pages);

/* Work that is about to be queued on these streams uses the block. */
void ebb_block_uses_add(ebb_gpu *gpu, ebb_gpu_block *block, ebb_stream_set streams);

/* A block is about to be freed; one of our copies has just been queued. */
void ebb_block_uses_note_free(ebb_gpu *gpu, const ebb_gpu_block *block);
void ebb_page_uses_note_copy(ebb_gpu *gpu, ebb_direction direction, ebb_pages pages);

/* Whether a new block for this stream (NULL for any) may be placed on the page. */
bool ebb_busy_pages_can_reuse(ebb_gpu *gpu, uint32_t page, const ebb_stream_state *stream);

/* Whether a planned copy can be queued without giving any stream a new host dependency. If so, sets
 * `waiter` to the stream that will wait for the copy. */
bool ebb_busy_pages_can_copy(ebb_gpu *gpu, ebb_direction direction, ebb_pages pages,
                             const ebb_stream_state **waiter);

/* A stream that has skipped waits is about to use the block. Makes it wait for our copies of the
 * block, and for the uses of earlier blocks in the same memory. */
void ebb_block_wait_for_earlier_uses(ebb_gpu *gpu, const ebb_gpu_block *block,
                                     ebb_stream_state *stream);

/* Which blocks a launch may use, beyond those that its op declares or its arguments show. */
typedef enum {
    EBB_HIDDEN_KEPT,
    EBB_HIDDEN_ESCAPED, /* also those whose addresses foreign code may hold */
    EBB_HIDDEN_ANY,
} ebb_hidden_uses;

/* Such a launch is about to be queued on a stream that has skipped waits for copies. Makes the
 * stream wait for our copies of those blocks. */
void ebb_block_order_hidden_uses(ebb_gpu *gpu, ebb_stream_state *stream, ebb_hidden_uses hidden);

/* Whether blocked work may be using the page's address or, with `aliases`, any address of its
 * frame. It waits for all work that is not blocked. */
bool ebb_busy_pages_contains(ebb_gpu *gpu, uint32_t page, bool aliases);

/* Waits on the host until some blocked work has finished. */
void ebb_busy_pages_await_progress(ebb_gpu *gpu);

/* Waits on the host until nothing is using the pages, with no timeout. */
void ebb_busy_pages_wait(ebb_gpu *gpu, uint32_t first, uint32_t count, bool aliases);

#endif
