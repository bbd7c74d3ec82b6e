/* When each page, frame and block of a GPU was last used on each stream. This shows whether work
 * that is waiting for the host may still use it. */
#ifndef EBB_LIB_CUDA_DEVICE_LAST_USES_H
#define EBB_LIB_CUDA_DEVICE_LAST_USES_H

#include "base/numbers.h"
#include "lib/cuda/streams/use_times.h"
#include "lib/runtime/backend.h"

typedef struct {
    ebb_use_times uses;     /* through this address, by our copies and by freed blocks */
    uint32_t frame;         /* that it is mapped onto, or EBB_NONE */
    bool has_blocked_block; /* blocked work may use a live block on it, when last checked */
    uint64_t freed_use_at;  /* the last use, on any stream, of the blocks freed off plan */
    uint64_t exposed_until; /* when the last of those was freed whose address other code had */
} ebb_page_uses;

/* The program does not know of replays, so its own waits do not cover them. */
typedef struct {
    ebb_use_times all;
    ebb_use_times awaited; /* those that wrote the block, or read it before the program wrote it */
} ebb_replay_uses;

typedef struct {
    EBB_VEC(ebb_page_uses) pages;
    EBB_VEC(ebb_use_times) frames;    /* the same by frame, through any address */
    EBB_VEC(ebb_use_times) blocks;    /* of live blocks, apart from the latest use */
    EBB_VEC(ebb_replay_uses) replays; /* by block */
    ebb_use_times undeclared_kernels; /* these may use blocks that are not in their arguments */
    uint64_t refreshed_at;
    bool found_busy; /* a page has been found busy since this was cleared */
} ebb_pending_uses;

void ebb_pending_uses_free(ebb_pending_uses *pending);

/* The pages have been mapped onto their frames, or unmapped if `frames` is NULL. */
void ebb_page_uses_note_mapping(ebb_pending_uses *pending, ebb_pages pages);

static inline ebb_page_uses *ebb_page_uses_at(ebb_pending_uses *p, uint32_t page) {
    while (p->pages.count <= page)
        EBB_PUSH(p->pages, {.frame = EBB_NONE});
    return &p->pages.at[page];
}

/* The uses of the memory that the page is mapped onto now. */
static inline const ebb_use_times *ebb_page_uses_of_memory(ebb_pending_uses *p, uint32_t number) {
    const ebb_page_uses *page = ebb_page_uses_at(p, number);
    return page->frame == EBB_NONE ? &page->uses : &p->frames.at[page->frame];
}

#endif
