#include "lib/runtime/pager.h"

#include "lib/recorder/recorder.h"

#include <string.h>

/* Copies ahead are few, and each is a small part of the pool, so that a wait for one is short. */
enum { MOST_COPIES = 64, POOL_PER_COPY = 32 };

void ebb_pager_init(ebb_pager *p, ebb_backend *backend, uint64_t limit_bytes,
                    ebb_run_stats *stats) {
    *p = (ebb_pager){backend,
                     stats,
                     .coldest = EBB_NONE,
                     .warmest = EBB_NONE,
                     .frame_limit = limit_bytes / backend->page_bytes,
                     .epoch = 1,
                     .page_shift = __builtin_ctzll(backend->page_bytes)};
}

void ebb_pager_free(ebb_pager *p) {
    ebb_pager_finish_copies(p);
    free(p->copies.at);
    free(p->pages.at);
    free(p->frames.at);
    free(p->free_frames.at);
}

ebb_page_range ebb_pager_range(ebb_pager *p, uint64_t offset_bytes, uint64_t size_bytes) {
    uint64_t past_bytes = offset_bytes + size_bytes + p->backend->page_bytes - 1;
    ebb_page_range range = {(uint32_t)(offset_bytes >> p->page_shift),
                            (uint32_t)(past_bytes >> p->page_shift)};
    while (p->pages.count < range.end)
        EBB_PUSH(p->pages, {.frame = EBB_UNMAPPED, .slot = EBB_NONE});
    return range;
}

static bool is_resident(const ebb_pager *p, uint32_t page) {
    return p->pages.at[page].frame < EBB_SLOW;
}

static void set_frame(ebb_pager *p, uint32_t page, uint32_t frame) {
    p->slow_count += (frame == EBB_SLOW) - (p->pages.at[page].frame == EBB_SLOW);
    if (p->pages.at[page].io_pins)
        p->io_pinned_frames += (frame < EBB_SLOW) - is_resident(p, page);
    p->pages.at[page].frame = frame;
}

static void lru_remove(ebb_pager *p, uint32_t index) {
    const ebb_frame *frame = &p->frames.at[index];
    *(frame->colder == EBB_NONE ? &p->coldest : &p->frames.at[frame->colder].warmer) =
        frame->warmer;
    *(frame->warmer == EBB_NONE ? &p->warmest : &p->frames.at[frame->warmer].colder) =
        frame->colder;
}

static void lru_insert(ebb_pager *p, uint32_t page, uint32_t colder, uint32_t warmer,
                       uint64_t epoch) {
    uint32_t index = p->pages.at[page].frame;
    p->frames.at[index] = (ebb_frame){page, colder, warmer, .epoch = epoch};
    *(colder == EBB_NONE ? &p->coldest : &p->frames.at[colder].warmer) = index;
    *(warmer == EBB_NONE ? &p->warmest : &p->frames.at[warmer].colder) = index;
}

uint32_t ebb_pager_detach(ebb_pager *p, uint32_t page) {
    uint32_t frame = p->pages.at[page].frame;
    if (is_resident(p, page))
        lru_remove(p, frame);
    set_frame(p, page, EBB_UNMAPPED);
    p->pages.at[page].users = 0;
    return frame;
}

void ebb_pager_attach(ebb_pager *p, uint32_t page, uint32_t frame) {
    set_frame(p, page, frame);
    if (is_resident(p, page)) /* not pinned, so it goes where eviction will reach it */
        lru_insert(p, page, EBB_NONE, p->coldest, 0);
}

void ebb_pager_put_unused_first(ebb_pager *p) {
    for (uint32_t at = p->coldest, next; at != EBB_NONE; at = next) {
        uint32_t page = p->frames.at[at].page;
        next = p->frames.at[at].warmer;
        if (!p->pages.at[page].users)
            ebb_pager_attach(p, page, ebb_pager_detach(p, page));
    }
}

void ebb_pager_free_frame(ebb_pager *p, uint32_t frame) {
    EBB_PUSH(p->free_frames, frame);
}

static void note_moved_out(ebb_pager *p, uint32_t first, uint32_t count) {
    for (uint32_t page = first + count; page-- > first;) {
        const ebb_page *entry = &p->pages.at[page];
        lru_remove(p, entry->frame);
        ebb_pager_free_frame(p, entry->frame);
        p->stats->paged_bytes += entry->users ? p->backend->page_bytes : 0;
        set_frame(p, page, entry->users ? EBB_SLOW : EBB_UNMAPPED);
    }
}

static void note_moved_in(ebb_pager *p, ebb_pages pages, uint64_t epoch) {
    for (uint32_t i = 0, page = pages.first; i < pages.count; i++, page++) {
        p->stats->paged_bytes += p->pages.at[page].frame == EBB_SLOW ? p->backend->page_bytes : 0;
        set_frame(p, page, pages.frames[i]);
        lru_insert(p, page, p->warmest, EBB_NONE, epoch);
    }
}

static void free_frames(ebb_pager *p, ebb_pages pages) {
    for (uint32_t i = 0; i < pages.count; i++)
        ebb_pager_free_frame(p, pages.frames[i]);
}

static void end_copy(ebb_pager *p, const ebb_pager_copy *c, bool copied) {
    ebb_pages pages = {c->first, c->count, c->frames};
    if (c->direction == EBB_OUT) {
        p->leaving_count -= c->count;
        for (uint32_t i = 0; i < c->count; i++)
            p->frames.at[c->frames[i]].chosen = false;
        if (copied)
            note_moved_out(p, c->first, c->count);
    } else if (copied) {
        note_moved_in(p, pages, 0);
    } else {
        free_frames(p, pages);
    }
    free(c->frames);
}

static ebb_pager_copy take_copy(ebb_pager *p, size_t index) {
    ebb_pager_copy c = p->copies.at[index];
    memmove(&p->copies.at[index], &p->copies.at[index + 1], (--p->copies.count - index) * sizeof c);
    p->copy_changes++;
    return c;
}

static void finish_copy(ebb_pager *p, size_t index) {
    ebb_pager_copy c = take_copy(p, index);
    bool copied =
        (p->backend->remaps ? p->backend->await : p->backend->end_move)(p->backend, c.copy);
    p->stats->paged_ahead_bytes += copied ? c.count * p->backend->page_bytes : 0;
    end_copy(p, &c, copied);
}

/* For a copy whose frames are not wanted. Its bytes have been moved all the same. */
static void finish_or_cancel(ebb_pager *p, size_t index) {
    if (!p->backend->cancel_move || p->copies.at[index].direction == EBB_IN) {
        finish_copy(p, index);
        return;
    }
    ebb_pager_copy c = take_copy(p, index);
    p->backend->cancel_move(p->backend, c.copy);
    p->stats->paged_bytes += c.count * p->backend->page_bytes;
    p->stats->paged_ahead_bytes += c.count * p->backend->page_bytes;
    end_copy(p, &c, false);
    if (p->note_cancelled)
        p->note_cancelled(p, c.first, c.count);
}

void ebb_pager_finish_copies(ebb_pager *p) {
    while (p->copies.count)
        finish_copy(p, 0);
}

void ebb_pager_finish_older(ebb_pager *p, ebb_direction direction, uint64_t now, uint64_t age) {
    for (size_t i = 0; i < p->copies.count;)
        if (p->copies.at[i].direction == direction && now - p->copies.at[i].started_at >= age)
            finish_copy(p, i);
        else
            i++;
}

void ebb_pager_give_up_older(ebb_pager *p, uint64_t now, uint64_t age) {
    while (p->copies.count && now - p->copies.at[0].started_at >= age)
        finish_or_cancel(p, 0);
}

/* The index of the first copy of any of these pages, or the number of copies. */
static size_t find_copy(const ebb_pager *p, ebb_page_range range) {
    size_t i = 0;
    while (i < p->copies.count && (p->copies.at[i].first >= range.end ||
                                   p->copies.at[i].first + p->copies.at[i].count <= range.first))
        i++;
    return i;
}

bool ebb_pager_is_copying(const ebb_pager *p, ebb_page_range range) {
    return find_copy(p, range) < p->copies.count;
}

static inline void finish_copies_of(ebb_pager *p, ebb_page_range range) {
    if (!ebb_pager_is_copying(p, range))
        return;
    int64_t began_ns = ebb_now_ns();
    for (size_t i; (i = find_copy(p, range)) < p->copies.count;)
        finish_or_cancel(p, i);
    ebb_record_paging(began_ns);
}

void ebb_pager_finish_copies_of(ebb_pager *p, ebb_page_range range) {
    finish_copies_of(p, range);
}

void ebb_pager_use(ebb_pager *p, ebb_page_range range) {
    for (uint32_t page = range.first; page < range.end; page++)
        p->pages.at[page].users++;
}

void ebb_pager_release(ebb_pager *p, ebb_page_range range) {
    uint32_t dropped = 0; /* unused slow pages just before this one */
    finish_copies_of(p, range);
    for (uint32_t page = range.first; page <= range.end; page++) {
        ebb_page *entry = page < range.end ? &p->pages.at[page] : NULL;
        if (entry && --entry->users == 0 && entry->frame == EBB_SLOW) {
            set_frame(p, page, EBB_UNMAPPED);
            dropped++;
            continue;
        }
        if (dropped) {
            int64_t began_ns = ebb_now_ns();
            ebb_backend_discard(p->backend, page - dropped, dropped);
            ebb_record_paging(began_ns);
        }
        dropped = 0;
        if (entry && !entry->users && is_resident(p, page))
            ebb_pager_attach(p, page, ebb_pager_detach(p, page));
    }
}

bool ebb_pager_pin(ebb_pager *p, ebb_page_range range) {
    bool all = true;
    finish_copies_of(p, range);
    for (uint32_t page = range.first; page < range.end; page++) {
        if (!is_resident(p, page)) {
            all = false;
        } else if (p->frames.at[p->pages.at[page].frame].epoch != p->epoch) {
            lru_remove(p, p->pages.at[page].frame);
            lru_insert(p, page, p->warmest, EBB_NONE, p->epoch);
        }
    }
    return all;
}

ebb_page_range ebb_pager_known_range(const ebb_pager *p, uint64_t offset_bytes,
                                     uint64_t size_bytes) {
    uint64_t known_bytes = (uint64_t)p->pages.count << p->page_shift;
    if (!size_bytes || offset_bytes >= known_bytes)
        return (ebb_page_range){0, 0};
    uint64_t last_byte = offset_bytes + EBB_MIN(size_bytes, known_bytes - offset_bytes) - 1;
    return (ebb_page_range){(uint32_t)(offset_bytes >> p->page_shift),
                            (uint32_t)(last_byte >> p->page_shift) + 1};
}

void ebb_pager_io_pin(ebb_pager *p, ebb_page_range range, bool to_call) {
    finish_copies_of(p, range);
    for (uint32_t page = range.first; page < range.end; page++) {
        p->pages.at[page].calls += to_call;
        if (p->pages.at[page].io_pins++ == 0)
            p->io_pinned_frames += is_resident(p, page);
    }
}

void ebb_pager_io_unpin(ebb_pager *p, ebb_page_range range, bool from_call) {
    for (uint32_t page = range.first; page < range.end; page++) {
        ebb_page *entry = &p->pages.at[page];
        entry->calls -= from_call;
        if (entry->io_pins > entry->calls && --entry->io_pins == 0) /* else it was never pinned */
            p->io_pinned_frames -= is_resident(p, page);
    }
}

bool ebb_pager_is_io_pinned(const ebb_pager *p, ebb_page_range range) {
    for (uint32_t page = range.first; page < range.end; page++)
        if (p->pages.at[page].io_pins)
            return true;
    return false;
}

/* All of these pages are resident, and either all are in use or none is. */
static bool evict_run(ebb_pager *p, uint32_t first, uint32_t count) {
    bool used = p->pages.at[first].users, moved = true;
    if (used && ebb_pager_is_io_pinned(p, (ebb_page_range){first, first + count}))
        return false;
    if (ebb_backend_is_busy(p->backend, first, count))
        return false;
    uint32_t *frames = EBB_NEW(uint32_t, count);
    for (uint32_t i = 0; i < count; i++)
        frames[i] = p->pages.at[first + i].frame;
    if (used)
        moved = p->backend->move(p->backend, EBB_OUT, (ebb_pages){first, count, frames});
    else
        ebb_backend_discard(p->backend, first, count);
    if (moved)
        note_moved_out(p, first, count);
    free(frames);
    return moved;
}

bool ebb_pager_evict(ebb_pager *p, ebb_page_range range) {
    finish_copies_of(p, range);
    for (uint32_t first = range.first, end; first < range.end; first = end) {
        end = first + 1;
        if (!is_resident(p, first))
            continue;
        while (end < range.end && is_resident(p, end) &&
               !p->pages.at[end].users == !p->pages.at[first].users)
            end++;
        if (!evict_run(p, first, end - first))
            return false;
    }
    return true;
}

void ebb_pager_unmap(ebb_pager *p, ebb_page_range range) {
    finish_copies_of(p, range);
    p->backend->unmap(p->backend, range.first, range.end - range.first);
    ebb_backend_free_slow(p->backend, range.first, range.end);
    for (uint32_t page = range.end; page-- > range.first;) {
        if (is_resident(p, page)) {
            lru_remove(p, p->pages.at[page].frame);
            ebb_pager_free_frame(p, p->pages.at[page].frame);
        }
        set_frame(p, page, EBB_UNMAPPED);
    }
}

void ebb_pager_trim(ebb_pager *p) {
    for (uint32_t first = 0, end; first < p->pages.count; first = end + 1) {
        for (end = first; end < p->pages.count && !p->pages.at[end].users;)
            end++;
        ebb_pager_evict(p, (ebb_page_range){first, end});
    }
}

bool ebb_pager_offer(ebb_pager *p, ebb_victims *victims, uint32_t page) {
    const ebb_page *entry = &p->pages.at[page];
    ebb_frame *frame = &p->frames.at[entry->frame];
    if (frame->chosen)
        return true;
    if (frame->epoch == p->epoch || (entry->users && entry->io_pins) ||
        ebb_backend_is_busy(p->backend, page, 1))
        return false;
    frame->chosen = true;
    EBB_PUSH(victims->pages, page);
    return true;
}

static void offer_coldest(ebb_pager *p, ebb_victims *victims, bool only_unused) {
    for (uint32_t at = p->coldest; victims->pages.count < victims->wanted && at != EBB_NONE;
         at = p->frames.at[at].warmer) {
        if (only_unused && p->pages.at[p->frames.at[at].page].users)
            return;
        ebb_pager_offer(p, victims, p->frames.at[at].page);
    }
}

/* The heap fills its gaps from their low ends, so the highest unused pages are the last that it
 * will want mapped again. This scan is cheap only beside a GPU's mapping calls. */
static void offer_highest_unused(ebb_pager *p, ebb_victims *victims) {
    if (p->coldest == EBB_NONE || p->pages.at[p->frames.at[p->coldest].page].users)
        return;
    for (uint32_t page = (uint32_t)p->pages.count;
         victims->pages.count < victims->wanted && page-- > 0;)
        if (is_resident(p, page) && !p->pages.at[page].users)
            ebb_pager_offer(p, victims, page);
}

/* The pages are sorted. Returns the consecutive ones that begin at an index. */
static ebb_page_range run_at(const ebb_victims *victims, size_t index, uint64_t most) {
    ebb_page_range run = {victims->pages.at[index], victims->pages.at[index] + 1};
    while (++index < victims->pages.count && victims->pages.at[index] == run.end &&
           run.end - run.first < most)
        run.end++;
    return run;
}

static void evict_victims(ebb_pager *p, ebb_victims *victims) {
    EBB_SORT(victims->pages, ebb_compare_u32);
    EBB_EACH (page, victims->pages)
        p->frames.at[p->pages.at[*page].frame].chosen = false;
    for (size_t i = 0; i < victims->pages.count;) {
        ebb_page_range run = run_at(victims, i, UINT32_MAX);
        ebb_pager_evict(p, run);
        i += run.end - run.first;
    }
    free(victims->pages.at);
}

/* Evicts pages until `count` frames are free, if it can. */
static void evict_coldest(ebb_pager *p, size_t count, bool only_unused) {
    if (p->free_frames.count >= count)
        return;
    bool idle_first = p->take_idle && p->backend->remaps;
    if (idle_first)
        p->take_idle(p, count - p->free_frames.count);
    ebb_victims victims = {.wanted = count - EBB_MIN(count, p->free_frames.count)};
    if (p->backend->start_move)
        offer_highest_unused(p, &victims);
    offer_coldest(p, &victims, true);
    if (p->take_idle && !idle_first && victims.pages.count < victims.wanted) {
        p->take_idle(p, victims.wanted - victims.pages.count);
        victims.wanted = count - EBB_MIN(count, p->free_frames.count);
    }
    if (!only_unused && p->choose && victims.pages.count < victims.wanted)
        p->choose(p, &victims);
    offer_coldest(p, &victims, only_unused);
    evict_victims(p, &victims);
}

static void reclaim(ebb_pager *p, size_t count) {
    if (p->leaving_count)
        evict_coldest(p, count, true);
    for (size_t i = 0; i < p->copies.count && p->free_frames.count < count;)
        if (p->copies.at[i].direction == EBB_OUT)
            finish_copy(p, i);
        else
            i++;
    evict_coldest(p, count, false);
    if (p->free_frames.count < count && p->copies.count) {
        ebb_pager_finish_copies(p);
        evict_coldest(p, count, false);
    }
}

static void add_frames(ebb_pager *p, size_t wanted) {
    while (p->free_frames.count < wanted && p->frames.count < p->frame_limit) {
        ebb_pager_free_frame(p, (uint32_t)p->frames.count);
        EBB_PUSH(p->frames, {0});
    }
    p->stats->peak_bytes = p->frames.count * p->backend->page_bytes;
}

bool ebb_pager_alloc_frames(ebb_pager *p, uint32_t count, uint32_t *frames, bool grow) {
    if (count > p->frame_limit && !grow) /* evicting everything would not help */
        return false;
    add_frames(p, count);
    if (p->free_frames.count < count)
        reclaim(p, count);
    if (p->free_frames.count < count && grow) {
        p->frame_limit += count - p->free_frames.count;
        add_frames(p, count);
    }
    if (p->free_frames.count < count)
        return false;
    for (uint32_t i = 0; i < count; i++)
        frames[i] = p->free_frames.at[--p->free_frames.count];
    qsort(frames, count, sizeof *frames, ebb_compare_u32);
    return true;
}

static bool fetch_run(ebb_pager *p, uint32_t first, uint32_t count, bool grow) {
    bool slow = p->pages.at[first].frame == EBB_SLOW;
    uint32_t *frames = EBB_NEW(uint32_t, count);
    ebb_pages pages = {first, count, frames};
    bool taken = ebb_pager_alloc_frames(p, count, frames, grow);
    bool mapped = taken && (slow ? p->backend->move(p->backend, EBB_IN, pages)
                                 : p->backend->map(p->backend, pages));
    if (mapped)
        note_moved_in(p, pages, p->epoch);
    else if (taken)
        free_frames(p, pages);
    free(frames);
    return mapped;
}

static bool is_stuck_in_slow(const ebb_pager *p, uint32_t page, bool moves_io_pinned) {
    const ebb_page *entry = &p->pages.at[page];
    return entry->frame == EBB_SLOW && ((moves_io_pinned ? entry->calls : entry->io_pins) ||
                                        ebb_backend_is_busy(p->backend, page, 1));
}

static bool fetch(ebb_pager *p, ebb_page_range range, bool grow, bool moves_io_pinned) {
    if (ebb_pager_pin(p, range))
        return true;
    int64_t began_ns = ebb_now_ns();
    bool fetched = true, paged = false;
    for (uint32_t first = range.first, end; fetched && first < range.end; first = end) {
        end = first + 1;
        if (is_resident(p, first) || is_stuck_in_slow(p, first, moves_io_pinned))
            continue;
        while (end < range.end && p->pages.at[end].frame == p->pages.at[first].frame &&
               !is_stuck_in_slow(p, end, moves_io_pinned))
            end++;
        fetched = fetch_run(p, first, end - first, grow);
        paged = true;
    }
    if (paged)
        ebb_record_paging(began_ns);
    return fetched;
}

bool ebb_pager_fetch(ebb_pager *p, ebb_page_range range, bool grow) {
    return fetch(p, range, grow, false);
}

/* A gap between free frames costs a few system calls in each step. In some tens of steps, that is
 * as much as copying this many bytes out and in. */
enum { BYTES_PER_GAP = 2 << 20 };

static int descending(const void *a, const void *b) {
    return ebb_compare_u32(b, a);
}

static size_t sort_free_frames_and_count_gaps(ebb_pager *p) {
    size_t gaps = 0;
    EBB_SORT(p->free_frames, descending);
    for (size_t i = 1; i < p->free_frames.count; i++)
        gaps += p->free_frames.at[i - 1] != p->free_frames.at[i] + 1;
    return gaps;
}

void ebb_pager_pack(ebb_pager *p) {
    ebb_pager_finish_copies(p);
    ebb_pager_trim(p);
    size_t gaps = sort_free_frames_and_count_gaps(p),
           taken = p->frames.count - p->free_frames.count;
    ebb_victims high = {0};
    for (uint32_t page = 0; page < p->pages.count; page++)
        if (is_resident(p, page) && p->pages.at[page].frame >= taken)
            ebb_pager_offer(p, &high, page);
    EBB_EACH (page, high.pages)
        p->frames.at[p->pages.at[*page].frame].chosen = false;
    if (high.pages.count * p->backend->page_bytes > gaps * BYTES_PER_GAP)
        high.pages.count = 0;
    ebb_page_range run;
    for (size_t i = 0; i < high.pages.count; i += run.end - run.first)
        ebb_pager_evict(p, run = run_at(&high, i, UINT32_MAX));
    EBB_SORT(p->free_frames, descending);
    for (size_t i = 0; i < high.pages.count; i += run.end - run.first)
        ebb_pager_fetch(p, run = run_at(&high, i, UINT32_MAX), false);
    free(high.pages.at);
}

bool ebb_pager_fetch_io_pinned(ebb_pager *p, ebb_page_range range, bool grow) {
    return fetch(p, range, grow, true);
}

static uint32_t count_unfetched(const ebb_pager *p, ebb_page_range range) {
    uint32_t count = 0;
    for (uint32_t page = range.first; page < range.end; page++)
        count += !is_resident(p, page) && !is_stuck_in_slow(p, page, false);
    return count;
}

bool ebb_pager_is_fetched(const ebb_pager *p, ebb_page_range range) {
    return !count_unfetched(p, range);
}

bool ebb_pager_map_slow(ebb_pager *p, ebb_page_range range, uint64_t *mapped_bytes) {
    for (uint32_t first = range.first, end; first < range.end; first = end + 1) {
        for (end = first; end < range.end && p->pages.at[end].frame == EBB_UNMAPPED;)
            end++;
        if (end > first && !p->map_slow(p->backend, first, end - first))
            return false;
        for (uint32_t page = first; page < end; page++)
            set_frame(p, page, EBB_SLOW);
        if (mapped_bytes)
            *mapped_bytes += (end - first) * p->backend->page_bytes;
    }
    return true;
}

bool ebb_pager_map_beside_io_pins(ebb_pager *p, ebb_page_range range) {
    return p->io_pinned_frames &&
           count_unfetched(p, range) <= p->free_frames.count + p->io_pinned_frames &&
           ebb_pager_map_slow(p, range, &p->stats->paged_bytes);
}

uint64_t ebb_pager_available(const ebb_pager *p, uint64_t enough) {
    uint64_t count = p->free_frames.count;
    for (uint32_t at = p->coldest;
         count < enough && at != EBB_NONE && !p->pages.at[p->frames.at[at].page].users;
         at = p->frames.at[at].warmer)
        count++;
    return count;
}

static uint64_t most_pages_a_copy(const ebb_pager *p) {
    return EBB_MAX(p->frame_limit / POOL_PER_COPY, 1);
}

static bool start_copy(ebb_pager *p, ebb_pager_copy c) {
    p->leaving_count += c.direction == EBB_OUT ? c.count : 0;
    p->copy_changes++;
    if (p->copies.count < MOST_COPIES)
        c.copy = (p->backend->remaps ? p->backend->start : p->backend->start_move)(
            p->backend, c.direction, (ebb_pages){c.first, c.count, c.frames});
    if (c.copy)
        EBB_PUSH(p->copies, c);
    else
        end_copy(p, &c, false);
    return c.copy;
}

void ebb_pager_start_out(ebb_pager *p, ebb_victims *victims, uint64_t now) {
    EBB_SORT(victims->pages, ebb_compare_u32);
    for (size_t i = 0; i < victims->pages.count;) {
        ebb_page_range run = run_at(victims, i, most_pages_a_copy(p));
        uint32_t count = run.end - run.first, *frames = EBB_NEW(uint32_t, count);
        for (uint32_t k = 0; k < count; k++)
            frames[k] = p->pages.at[run.first + k].frame;
        if (!start_copy(p, (ebb_pager_copy){NULL, EBB_OUT, run.first, count, frames, now}) &&
            !p->backend->remaps)
            ebb_pager_evict(p, run); /* or pages that are needed sooner would go in its place */
        i += count;
    }
    free(victims->pages.at);
}

static bool can_start_in(const ebb_pager *p, uint32_t page) {
    return p->pages.at[page].frame == EBB_SLOW && !is_stuck_in_slow(p, page, false) &&
           !ebb_pager_is_copying(p, (ebb_page_range){page, page + 1});
}

void ebb_pager_start_in(ebb_pager *p, ebb_page_range range, uint64_t now) {
    for (uint32_t first = range.first, end; first < range.end; first = EBB_MAX(end, first + 1)) {
        for (end = first;
             end < range.end && end - first < most_pages_a_copy(p) && can_start_in(p, end);)
            end++;
        uint32_t count = end - first;
        add_frames(p, count);
        evict_coldest(p, count, true);
        if (!count || p->free_frames.count < count)
            continue;
        uint32_t *frames = EBB_NEW(uint32_t, count);
        ebb_pager_alloc_frames(p, count, frames, false);
        start_copy(p, (ebb_pager_copy){NULL, EBB_IN, first, count, frames, now});
    }
}
