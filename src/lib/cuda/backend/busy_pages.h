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
    ebb_use_times uses;     /* at this address, by our copies and by blocks that have been freed */
    uint32_t frame;         /* that it is mapped onto, or EBB_NONE */
    bool has_blocked_block; /* stuck work may be using a live block on it, as of the last survey */
} ebb_page_uses;

typedef struct {
    EBB_VEC(ebb_page_uses) pages;
    EBB_VEC(ebb_use_times) frames; /* as a page's, through any address */
    EBB_VEC(ebb_use_times) blocks; /* of live ones, before the latest */
    ebb_use_times
        undeclared_kernels; /* kernels, which may use blocks that their arguments do not show */
    uint64_t refreshed_at;
    bool found_busy; /* some page has been found busy since this was cleared */
} ebb_pending_uses;

void ebb_pending_uses_free(ebb_pending_uses *pending);

/* The pages have been mapped onto their frames; or, if those are NULL, onto none. */
void ebb_page_uses_note_mapping(ebb_gpu *gpu, ebb_pages pages);

/* Work that is about to be queued on these streams uses a block. */
void ebb_block_uses_add(ebb_gpu *gpu, ebb_gpu_block *block, ebb_stream_set streams);

/* A block is about to be freed; a copy has just been queued on a lane. */
void ebb_block_uses_note_free(ebb_gpu *gpu, const ebb_gpu_block *block);
void ebb_page_uses_note_copy(ebb_gpu *gpu, ebb_direction way, ebb_pages pages);

/* Whether a new block for the stream, which is NULL for any, may lie on the page. */
bool ebb_busy_pages_can_reuse(ebb_gpu *gpu, uint32_t page, const ebb_stream_state *stream);

/* Whether a planned copy can be queued without putting a stream behind a blocker. If so, gives the
 * stream that will wait for it. */
bool ebb_busy_pages_can_copy(ebb_gpu *gpu, ebb_direction way, ebb_pages pages,
                             const ebb_stream_state **waiter);

/* A stream that has stopped short is about to use the block. It follows our copies of it, and the
 * uses of the blocks that had its bytes before. */
void ebb_block_wait_for_earlier_uses(ebb_gpu *gpu, const ebb_gpu_block *block,
                                     ebb_stream_state *stream);

/* The blocks that work may use though neither its op nor its arguments show them. */
typedef enum {
    EBB_HIDDEN_KEPT,
    EBB_HIDDEN_ESCAPED, /* also those whose addresses foreign code may hold */
    EBB_HIDDEN_ANY,
} ebb_hidden_uses;

/* Such work is about to be queued on a lagging stream. It follows our copies of those blocks. */
void ebb_block_order_hidden_uses(ebb_gpu *gpu, ebb_stream_state *stream, ebb_hidden_uses unseen);

/* Whether stuck work may be using the page's address, or with `aliases` any address of its frame.
 * It waits for the work that is not stuck. */
bool ebb_busy_pages_contains(ebb_gpu *gpu, uint32_t page, bool aliases);

/* Waits on the host until some stuck work has ended. */
void ebb_busy_pages_await_progress(ebb_gpu *gpu);

/* Waits on the host until nothing is using the pages, however long that takes. */
void ebb_busy_pages_wait(ebb_gpu *gpu, uint32_t first, uint32_t count, bool aliases);

#endif
