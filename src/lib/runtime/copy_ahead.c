#include "lib/runtime/copy_ahead.h"

#include "lib/recorder/recorder.h"

/* It looks this many ops ahead, or until they have allocated this fraction of the pool. Looking
 * further keeps more of the pool empty. */
enum { MOST_OPS_AHEAD = 32, POOL_PER_LOOK_AHEAD = 8 };

/* After so many ops a copy out is taken to be done, and a copy in to have been a wrong guess. */
enum { OPS_TO_COPY_OUT = 4, OPS_TO_GIVE_UP = 2 * MOST_OPS_AHEAD };

static ebb_page_range pages_of(const ebb_eviction_order *o, uint64_t record) {
    const ebb_heap_block *block = &o->heap->blocks.at[record];
    return ebb_pager_known_range(o->pager, block->offset_bytes, block->held_bytes);
}

static uint64_t count_slow(const ebb_pager *p, ebb_page_range range) {
    uint64_t count = 0;
    for (uint32_t page = range.first; page < range.end; page++)
        count += p->pages.at[page].frame == EBB_SLOW;
    return count;
}

/* The evicted block after `at` that is due by a time. */
static bool next_due(const ebb_eviction_order *o, uint64_t until, ebb_pair *at) {
    return ebb_tree_ceiling(&o->evicted, (ebb_pair){at->first, at->second + 1}, at) &&
           at->first <= until;
}

/* Fetches the blocks that are due, soonest first, while they leave `growth` frames available.
 * Returns the pages of those that must wait. */
static uint64_t copy_in(ebb_eviction_order *o, uint64_t until, uint64_t growth) {
    uint64_t waiting = 0;
    for (ebb_pair at = {o->history.now, UINT32_MAX}; next_due(o, until, &at);) {
        ebb_page_range range = pages_of(o, at.second);
        uint64_t count = count_slow(o->pager, range);
        if (!waiting && ebb_pager_available(o->pager, count + growth) < count + growth)
            ebb_pager_finish_older(o->pager, EBB_OUT, o->history.now, OPS_TO_COPY_OUT);
        if (waiting || ebb_pager_available(o->pager, count + growth) < count + growth) {
            waiting += count;
            continue;
        }
        ebb_pager_start_in(o->pager, range, o->history.now);
        ebb_eviction_order_note_fetch(o, (uint32_t)at.second);
    }
    return waiting;
}

static void copy_out(ebb_eviction_order *o, uint64_t ops, uint64_t needed) {
    ebb_backend *backend = o->pager->backend;
    uint64_t coming = ebb_pager_available(o->pager, needed) + o->pager->leaving_count;
    if (coming >= needed)
        return;
    ebb_victims victims = {.wanted = needed - coming};
    if (backend->slow_room) /* a guess is not worth growing it for */
        victims.wanted = EBB_MIN(victims.wanted, backend->slow_room(backend));
    ebb_eviction_order_choose(o, &victims, ops + 1);
    ebb_pager_start_out(o->pager, &victims, o->history.now);
}

void ebb_copy_ahead(ebb_eviction_order *o) {
    ebb_pager *p = o->pager;
    if (!o->tracking || p->frames.count < p->frame_limit)
        return;
    int64_t began_ns = ebb_now_ns();
    uint64_t changes = p->copy_changes;
    ebb_pager_give_up_older(p, o->history.now, OPS_TO_GIVE_UP);
    ebb_outlook ahead = ebb_history_look_ahead(
        &o->history, MOST_OPS_AHEAD, (p->frame_limit << p->page_shift) / POOL_PER_LOOK_AHEAD);
    uint64_t growth = ahead.growth_bytes >> p->page_shift;
    uint64_t waiting = copy_in(o, o->history.now + ahead.ops, growth);
    copy_out(o, ahead.ops, growth + EBB_MIN(waiting, p->frame_limit / POOL_PER_LOOK_AHEAD));
    if (p->copy_changes != changes)
        ebb_record_paging(began_ns);
}
