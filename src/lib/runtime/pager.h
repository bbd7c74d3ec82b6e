/* Demand paging: the page table, and the memory budget as a pool of frames. When the pool is empty,
 * pages are evicted to slow memory, where their addresses still work. Unused pages go first, then
 * those that `choose` offers, then the least recently used.
 * Pinning a page only keeps it from eviction, so it affects speed and never correctness. */
#ifndef EBB_LIB_RUNTIME_PAGER_H
#define EBB_LIB_RUNTIME_PAGER_H

#include "base/alloc.h"
#include "base/numbers.h"
#include "lib/runtime/backend.h"
#include "protocol/run_stats.h"

#define EBB_UNMAPPED EBB_NONE
#define EBB_SLOW (EBB_NONE - 1)

/* Pages that belong to an attached plan appear unmapped and unused here. */
typedef struct {
    uint32_t frame;   /* or EBB_UNMAPPED, or EBB_SLOW */
    uint32_t users;   /* heap blocks on it; it stays mapped after the last is freed */
    uint32_t slot;    /* of the plan's window that it is part of, or EBB_NONE */
    uint32_t io_pins; /* while nonzero, the page moves in neither direction */
    uint32_t calls;   /* how many of those are for a system call in progress */
} ebb_page;

typedef struct {
    uint32_t page, colder, warmer;
    bool chosen;    /* for an eviction that is in progress */
    uint64_t epoch; /* pinned while this equals the pager's epoch */
} ebb_frame;

/* The pages that are about to be evicted. */
typedef struct {
    EBB_VEC(uint32_t) pages;
    size_t wanted;
} ebb_victims;

/* A copy that was started ahead of need. Its pages keep their entries until it is finished, which
 * happens before anything else is done to one of them. */
typedef struct {
    ebb_copy *copy;
    ebb_direction direction;
    uint32_t first, count, *frames;
    uint64_t started_at; /* on the caller's clock */
} ebb_pager_copy;

typedef struct ebb_pager {
    ebb_backend *backend;
    ebb_run_stats *stats;
    EBB_VEC(ebb_page) pages;
    EBB_VEC(ebb_frame) frames;
    EBB_VEC(uint32_t) free_frames;
    uint32_t coldest, warmest; /* the ends of the LRU list of frames */
    uint64_t frame_limit, epoch;
    uint32_t slow_count;       /* of pages */
    uint32_t io_pinned_frames; /* that belong to pages pinned for I/O */
    int page_shift;
    EBB_VEC(ebb_pager_copy) copies; /* oldest first */
    uint32_t leaving_count;         /* of pages in those that go out */
    uint64_t copy_changes;          /* counts their starts and finishes */

    /* Maps empty pages onto slow memory. Must be set if pages are pinned for I/O. */
    bool (*map_slow)(ebb_backend *backend, uint32_t first, uint32_t count);

    /* Optional: calls ebb_pager_offer for the pages that are best evicted. */
    void (*choose)(struct ebb_pager *pager, ebb_victims *victims);

    /* Optional: these victims stay resident after all. */
    void (*note_cancelled)(struct ebb_pager *pager, uint32_t first, uint32_t count);

    /* Optional: frees frames that the pager does not own, if they hold nothing. If the backend
     * remaps, these go before the heap's unused pages, which it will soon want again. */
    void (*take_idle)(struct ebb_pager *pager, size_t wanted);
} ebb_pager;

typedef struct {
    uint32_t first, end;
} ebb_page_range;

void ebb_pager_init(ebb_pager *pager, ebb_backend *backend, uint64_t limit_bytes,
                    ebb_run_stats *stats);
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

/* Begin and end an I/O pin. No planned copy of the pages may be in flight. */
void ebb_pager_io_pin(ebb_pager *pager, ebb_page_range range, bool to_call);
void ebb_pager_io_unpin(ebb_pager *pager, ebb_page_range range, bool from_call);
bool ebb_pager_is_io_pinned(const ebb_pager *pager, ebb_page_range range); /* any of them */

/* Makes pages that are in use resident, and pins them; those pinned for I/O in slow memory stay
 * there. With `grow`, the limit is raised if nothing can be evicted. */
bool ebb_pager_fetch(ebb_pager *pager, ebb_page_range range, bool grow);

/* The same, but only a pin for a system call keeps a page in slow memory. */
bool ebb_pager_fetch_io_pinned(ebb_pager *pager, ebb_page_range range, bool grow);

/* Whether each page is resident, or pinned for I/O in slow memory. */
bool ebb_pager_is_fetched(const ebb_pager *pager, ebb_page_range range);

/* Maps the unmapped pages onto slow memory, and adds their bytes to a count, which may be NULL. */
bool ebb_pager_map_slow(ebb_pager *pager, ebb_page_range range, uint64_t *mapped_bytes);

/* Call after a failed fetch. If only I/O pins kept the pages from fitting, maps the unmapped ones
 * onto slow memory and returns true. */
bool ebb_pager_map_beside_io_pins(ebb_pager *pager, ebb_page_range range);

/* Sends the pages in use to slow memory, and unmaps the rest. */
bool ebb_pager_evict(ebb_pager *pager, ebb_page_range range);

/* Gives up the contents of pages that stay in use. */
void ebb_pager_unmap(ebb_pager *pager, ebb_page_range range);

/* Adds a resident page to the victims. False if it is busy, or pinned by an op or for I/O. */
bool ebb_pager_offer(ebb_pager *pager, ebb_victims *victims, uint32_t page);

/* How many frames could be had with no copy, counting no further than `enough`. */
uint64_t ebb_pager_available(const ebb_pager *pager, uint64_t enough);

/* Start copies of the victims, which are then freed; and of a block's slow pages into available
 * frames. The backend must remap, or have `start_move`. A page whose copy cannot be started stays
 * where it is, except that a victim of the second kind of backend is evicted at once. */
void ebb_pager_start_out(ebb_pager *pager, ebb_victims *victims, uint64_t now);
void ebb_pager_start_in(ebb_pager *pager, ebb_page_range range, uint64_t now);
bool ebb_pager_is_copying(const ebb_pager *pager, ebb_page_range range); /* any of them */

/* Wait for those that are at least this old, and for all. */
void ebb_pager_finish_older(ebb_pager *pager, ebb_direction direction, uint64_t now, uint64_t age);
void ebb_pager_finish_copies(ebb_pager *pager);

/* The same for copies that have proved to be wrong guesses, and for those of pages that are about
 * to be used. If the backend can cancel a copy out, its pages stay resident. */
void ebb_pager_give_up_older(ebb_pager *pager, uint64_t now, uint64_t age);
void ebb_pager_finish_copies_of(ebb_pager *pager, ebb_page_range range);

/* Unmaps the pages that are not in use, which frees their frames. */
void ebb_pager_trim(ebb_pager *pager);

/* Moves the resident pages to the lowest frames, by way of slow memory, and has the free frames
 * allocated in ascending order. Pinned pages stay. So do all, unless they break up the free frames
 * enough to repay the copies. */
void ebb_pager_pack(ebb_pager *pager);

/* Allocate frames that belong to no page, in ascending order, and free one. */
bool ebb_pager_alloc_frames(ebb_pager *pager, uint32_t count, uint32_t *frames, bool grow);
void ebb_pager_free_frame(ebb_pager *pager, uint32_t frame);

/* Transfer a page and its frame, or EBB_SLOW, from the pager to a plan and back. No mapping
 * changes. */
uint32_t ebb_pager_detach(ebb_pager *pager, uint32_t page);
void ebb_pager_attach(ebb_pager *pager, uint32_t page, uint32_t frame);

/* Call after attaching pages that are in use, so that the unused ones are still evicted first. */
void ebb_pager_put_unused_first(ebb_pager *pager);

#endif
