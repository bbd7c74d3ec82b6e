/* Local repair, for a long trace that is tight in many places. Items above the ceiling are removed.
 * For each in turn, the exact search places again everything within a time window around it, while
 * items that cross the window's edges stay fixed. A window that fails is widened.
 *
 * A window costs a scan of the items and a search of those in it. */
#include "tool/place/exact_solvers.h"

#include <string.h>

enum { TRIES = 24, MIN_MARGIN_MOMENTS = 8, WINDOW_SIZES = 6, WINDOW_ITEMS = 2000, SCAN_WORK = 4 };

typedef struct {
    ebb_span time;
    ebb_packing packing; /* clipped to that time */
    EBB_VEC(ebb_margins) margins;
    EBB_VEC(uint32_t) indices;
} window;

typedef struct {
    const ebb_packing *whole;
    ebb_attempt *attempt;
    uint64_t *offsets_bytes;
} repairer;

static uint64_t top_bytes(const repairer *r, uint32_t index) {
    return r->offsets_bytes[index] + r->whole->items.at[index].size_bytes;
}

static void add_if_present(window *w, const repairer *r, uint32_t index, ebb_margins margins) {
    ebb_pack_item item = r->whole->items.at[index];
    uint32_t first = (uint32_t)w->packing.spans.count, from = w->time.from, to = w->time.to;
    EBB_EACH_SPAN (span, r->whole, &item)
        if (span->from < to && span->to > from)
            EBB_PUSH(w->packing.spans,
                     {EBB_MAX(span->from, from) - from, EBB_MIN(span->to, to) - from});
    item.first_span = first;
    item.span_count = (uint32_t)w->packing.spans.count - first;
    if (!item.span_count)
        return;
    EBB_PUSH(w->packing.items, item);
    EBB_PUSH(w->margins, margins);
    EBB_PUSH(w->indices, index);
}

static window open_window(const repairer *r, ebb_span time) {
    window w = {time, .packing.length = time.to - time.from};
    uint64_t ceiling_bytes = r->attempt->ceiling_bytes;
    for (uint32_t i = 0; i < r->whole->items.count; i++) {
        ebb_span hull = ebb_item_hull(r->whole, &r->whole->items.at[i]);
        if (hull.from >= time.from && hull.to <= time.to)
            add_if_present(&w, r, i, (ebb_margins){0});
        else if (hull.from < time.to && hull.to > time.from && top_bytes(r, i) <= ceiling_bytes)
            add_if_present(&w, r, i,
                           (ebb_margins){r->offsets_bytes[i], ceiling_bytes - top_bytes(r, i)});
    }
    r->attempt->work += SCAN_WORK * r->whole->items.count;
    return w;
}

static bool repair_window(const repairer *r, ebb_span time) {
    window w = open_window(r, time);
    uint64_t *found_bytes = EBB_NEW(uint64_t, w.indices.count);
    bool fits = w.indices.count <= WINDOW_ITEMS &&
                ebb_solve_exact(&w.packing, w.margins.at, r->attempt, found_bytes) == EBB_FITS;
    for (size_t i = 0; fits && i < w.indices.count; i++)
        r->offsets_bytes[w.indices.at[i]] = found_bytes[i];
    free(found_bytes);
    ebb_packing_free(&w.packing);
    free(w.margins.at);
    free(w.indices.at);
    return fits;
}

static bool repair_item(const repairer *r, uint32_t index) {
    ebb_span hull = ebb_item_hull(r->whole, &r->whole->items.at[index]);
    for (uint32_t tries = 0; tries < TRIES && !ebb_attempt_is_cut_off(r->attempt, 0); tries++) {
        uint32_t margin = MIN_MARGIN_MOMENTS << tries / (TRIES / WINDOW_SIZES);
        ebb_span time = {hull.from - EBB_MIN(margin, hull.from),
                         hull.to + EBB_MIN(margin, r->whole->length - hull.to)};
        if (repair_window(r, time))
            return true;
        if (time.to - time.from == r->whole->length) /* ebb_solve_whole covers this */
            break;
        r->attempt->heuristic_id++;
    }
    return false;
}

ebb_fit_result ebb_solve_windows(const ebb_reduced_problem *problem, ebb_attempt *attempt,
                                 uint64_t *offsets_bytes) {
    repairer r = {&problem->packing, attempt, offsets_bytes};
    size_t count = problem->packing.items.count;
    memcpy(offsets_bytes, problem->offsets_bytes, count * sizeof *offsets_bytes);
    for (uint32_t i = 0; i < count; i++)
        if (top_bytes(&r, i) > attempt->ceiling_bytes && !repair_item(&r, i))
            return EBB_UNDECIDED;
    return EBB_FITS;
}
