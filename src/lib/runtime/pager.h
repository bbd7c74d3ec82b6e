/* The page table, and the budget as a pool of frames. When the pool is empty the coldest pages go
 * to slow memory, where their addresses still work. So pins serve speed and never correctness. */
#ifndef EBB_LIB_RUNTIME_PAGER_H
#define EBB_LIB_RUNTIME_PAGER_H

#include "base/alloc.h"
#include "base/numbers.h"
#include "lib/runtime/backend.h"
#include "protocol/run_stats.h"

#define EBB_UNMAPPED EBB_NONE
#define EBB_SLOW (EBB_NONE - 1)

/* The pages that a plan is using look unmapped and unused here. */
typedef struct {
    uint32_t frame; /* or EBB_UNMAPPED, or EBB_SLOW */
    uint32_t users; /* heap blocks that lie on it; it stays mapped after the last has gone */
    uint32_t slot;  /* of the plan's window that it is part of, or EBB_NONE */
    uint32_t loans; /* while it has any, its bytes do not move, either way */
    uint32_t calls; /* those of the loans that are to a system call under way */
} ebb_page;

typedef struct {
    uint32_t page, colder, warmer;
    uint64_t epoch; /* pinned while this is the pager's */
} ebb_frame;

typedef struct {
    ebb_backend *backend;
    ebb_run_stats *summary;
    EBB_VEC(ebb_page) pages;
    EBB_VEC(ebb_frame) frames;
    EBB_VEC(uint32_t) free_frames;
    uint32_t coldest, warmest; /* of the frames that belong to pages */
    uint64_t frame_limit, epoch;
    uint32_t slow_count;  /* of pages */
    uint32_t lent_frames; /* that belong to lent pages */
    int page_shift;

    /* Maps pages that hold nothing yet onto slow memory. Whoever lends pages sets it. */
    bool (*map_slow)(ebb_backend *backend, uint32_t first, uint32_t count);
} ebb_pager;

typedef struct {
    uint32_t first, end;
} ebb_page_range;

void ebb_pager_init(ebb_pager *pager, ebb_backend *backend, uint64_t limit_bytes,
                    ebb_run_stats *summary);
void ebb_pager_free(ebb_pager *pager);

/* The pages under some bytes. The table grows to hold them. */
ebb_page_range ebb_pager_range(ebb_pager *pager, uint64_t offset_bytes, uint64_t size_bytes);

void ebb_pager_use(ebb_pager *pager, ebb_page_range range);
void ebb_pager_release(ebb_pager *pager, ebb_page_range range);

/* Pins the resident pages until the epoch changes. Returns whether all of them were. */
bool ebb_pager_pin(ebb_pager *pager, ebb_page_range range);

/* The pages under some bytes, as far as the table has them. */
ebb_page_range ebb_pager_known_range(const ebb_pager *pager, uint64_t offset_bytes,
                                     uint64_t size_bytes);

/* Begin and end a loan. No copy of the pages may be in flight. */
void ebb_pager_lend(ebb_pager *pager, ebb_page_range range, bool to_call);
void ebb_pager_take_back(ebb_pager *pager, ebb_page_range range, bool from_call);
bool ebb_pager_is_lent(const ebb_pager *pager, ebb_page_range range); /* any of them */

/* Makes pages that are in use resident, and pins them; those lent in slow memory stay there. With
 * `grow`, the limit gives way if all else is pinned or cannot be evicted. */
bool ebb_pager_fetch(ebb_pager *pager, ebb_page_range range, bool grow);

/* The same, but of the loans only those to a system call keep a page in slow memory. */
bool ebb_pager_fetch_lent(ebb_pager *pager, ebb_page_range range, bool grow);

/* Whether each page is resident, or lent in slow memory. */
bool ebb_pager_is_fetched(const ebb_pager *pager, ebb_page_range range);

/* After a fetch has failed. If the pages would have fitted but for loans, those that are not mapped
 * yet are mapped onto slow memory, and it returns true. */
bool ebb_pager_map_beside_loans(ebb_pager *pager, ebb_page_range range);

/* Sends the pages in use to slow memory, and unmaps the rest. */
bool ebb_pager_evict(ebb_pager *pager, ebb_page_range range);

/* Unmaps the pages that are not in use, which makes their frames vacant. */
void ebb_pager_trim(ebb_pager *pager);

/* Frames that belong to no page, in rising order, and their return. */
bool ebb_pager_alloc_frames(ebb_pager *pager, uint32_t count, uint32_t *frames, bool grow);
void ebb_pager_free_frame(ebb_pager *pager, uint32_t frame);

/* Hand a page and its frame, or EBB_SLOW, from the pager to a plan and back. Nothing is mapped. */
uint32_t ebb_pager_detach(ebb_pager *pager, uint32_t page);
void ebb_pager_attach(ebb_pager *pager, uint32_t page, uint32_t frame);

#endif
