#include "tool/evict/search/solution.h"

#include <string.h>

void ebb_solution_init(ebb_solution *draft, const ebb_eviction_problem *idles) {
    *draft = (ebb_solution){idles, .taken = EBB_NEW(bool, idles->gaps.count),
                            .block_trips = EBB_NEW(uint32_t, idles->cycle->blocks.count),
                            .loads = ebb_load_tree_make(idles->loads, idles->op_count),
                            .changes = EBB_NEW(int64_t, idles->op_count)};
    EBB_RESERVE(draft->trips, idles->gaps.count);
}

void ebb_solution_free(ebb_solution *draft) {
    free(draft->trips.at);
    free(draft->taken);
    free(draft->block_trips);
    ebb_load_tree_free(&draft->loads);
    free(draft->changes);
}

static void add_load(ebb_solution *d, uint32_t from, uint32_t to, int64_t bytes) {
    uint32_t count = d->idles->op_count;
    ebb_add_cyclic_range(d->changes, count, from, to, bytes);
    for (; bytes && from < to; from += count)
        ebb_load_tree_add(&d->loads, from, EBB_MIN(to, from + count), bytes);
}

static void account(ebb_solution *d, const ebb_eviction *trip, bool adding) {
    const ebb_cycle *cycle = d->idles->cycle;
    const ebb_evictable_interval *gap = &d->idles->gaps.at[trip->gap];
    int64_t sign = adding ? 1 : -1;
    d->taken[trip->gap] = adding;
    add_load(d, trip->from, trip->to, -sign * gap->held_bytes);
    d->block_trips[gap->block] += (uint32_t)sign;
    if (d->block_trips[gap->block] != adding)
        return;
    const ebb_padding *padding = &d->idles->paddings[gap->block];
    add_load(d, padding->from, padding->to, sign * padding->bytes);
    d->window_pages += (uint64_t)(sign * gap->held_bytes / (int64_t)cycle->page_bytes) *
                       ebb_block_buffer_copies(cycle, &cycle->blocks.at[gap->block]);
}

size_t ebb_solution_find(const ebb_solution *draft, uint32_t gap) {
    size_t low = 0, high = draft->trips.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (draft->trips.at[middle].gap < gap)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void ebb_solution_add(ebb_solution *draft, ebb_eviction trip) {
    size_t index = ebb_solution_find(draft, trip.gap);
    ebb_eviction *at = &draft->trips.at[index];
    memmove(at + 1, at, (draft->trips.count++ - index) * sizeof *at);
    *at = trip;
    account(draft, at, true);
}

ebb_eviction ebb_solution_remove(ebb_solution *draft, size_t index) {
    ebb_eviction *at = &draft->trips.at[index], trip = *at;
    memmove(at, at + 1, (--draft->trips.count - index) * sizeof *at);
    account(draft, &trip, false);
    return trip;
}

void ebb_solution_set(ebb_solution *draft, const ebb_evictions *trips) {
    while (draft->trips.count)
        ebb_solution_remove(draft, draft->trips.count - 1);
    EBB_EACH (trip, *trips)
        ebb_solution_add(draft, *trip);
}

bool ebb_solution_can_drop(const ebb_solution *draft, size_t index, int64_t limit_bytes) {
    const ebb_eviction *trip = &draft->trips.at[index];
    const ebb_evictable_interval *gap = &draft->idles->gaps.at[trip->gap];
    int64_t back_bytes = gap->held_bytes;
    if (draft->block_trips[gap->block] == 1)
        back_bytes -= draft->idles->paddings[gap->block].bytes;
    return ebb_load_tree_first_above(&draft->loads, trip->from, trip->to,
                                     limit_bytes - back_bytes) == trip->to;
}

void ebb_solution_add_unsorted(ebb_solution *draft, uint32_t gap) {
    ebb_eviction *trip = &draft->trips.at[draft->trips.count++];
    *trip = ebb_full_eviction(draft->idles, gap);
    account(draft, trip, true);
}

void ebb_solution_sort_and_prune(ebb_solution *draft, int64_t limit_bytes) {
    ebb_eviction *trips = draft->trips.at;
    size_t first = draft->trips.count; /* those that stay are gathered at the end */
    for (uint32_t gap = (uint32_t)draft->idles->gaps.count; first && gap-- > 0;) {
        if (!draft->taken[gap])
            continue;
        trips[--first] = ebb_full_eviction(draft->idles, gap);
        if (ebb_solution_can_drop(draft, first, limit_bytes))
            account(draft, &trips[first++], false);
    }
    draft->trips.count -= first;
    memmove(trips, trips + first, draft->trips.count * sizeof *trips);
}

static uint64_t host_peak_bytes(const ebb_solution *draft) {
    uint32_t count = draft->idles->op_count;
    int64_t *changes = EBB_NEW(int64_t, count), bytes = 0, peak_bytes = 0;
    EBB_EACH (trip, draft->trips)
        ebb_add_cyclic_range(changes, count, trip->from, trip->to + 1,
                             draft->idles->gaps.at[trip->gap].held_bytes);
    for (uint32_t op = 0; op < count; op++) {
        bytes += changes[op];
        peak_bytes = EBB_MAX(peak_bytes, bytes);
    }
    free(changes);
    return (uint64_t)peak_bytes;
}

uint64_t ebb_solution_excess_bytes(const ebb_solution *draft) {
    const ebb_eviction_problem *idles = draft->idles;
    uint64_t page_bytes = idles->cycle->page_bytes;
    uint64_t pages = draft->window_pages - EBB_MIN(draft->window_pages, EBB_MAX_WINDOW_PAGES);
    uint64_t host_bytes = 0;
    if (idles->host_budget_bytes < draft->window_pages * page_bytes * EBB_MAX_BUFFER_COPIES)
        host_bytes = host_peak_bytes(draft);
    return pages * page_bytes + host_bytes - EBB_MIN(host_bytes, idles->host_budget_bytes);
}

void ebb_evictions_assign(ebb_evictions *into, const ebb_evictions *from) {
    EBB_RESERVE(*into, from->count);
    into->count = 0;
    EBB_EACH (trip, *from)
        into->at[into->count++] = *trip;
}
