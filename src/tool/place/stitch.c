/* First fit under a ceiling, where an item that fits in no gap takes free pages from several.
 * Several orders are tried. Then the items that exceeded the ceiling are repeatedly moved earlier,
 * as in squeaky-wheel optimisation. A pass is about O(n log n). */
#include "tool/place/stitch.h"

#include "tool/place/occupancy.h"
#include "tool/place/range_set.h"
#include "tool/place/stitch_order.h"

#include <math.h>
#include <string.h>

enum {
    QUICK_HEURISTICS = 6,
    CLOCK_INTERVAL = 1024,    /* items between clock reads */
    REORDERED_ITEMS = 200000, /* placed in all, while reordering gains nothing */
    MAX_REORDERINGS = 300,
};

typedef struct {
    const ebb_stitch_rules *rules;
    ebb_stitch_pass *pass;
    ebb_occupancy *occupancy;
    uint64_t pages_left;
    ebb_placement placement;
} stitcher;

typedef EBB_VEC(uint32_t) positions; /* indices into an order */

void ebb_placement_free(ebb_placement *placement) {
    free(placement->offsets_bytes);
    free(placement->pieces.at);
    *placement = (ebb_placement){0};
}

/* The lowest runs of free pages that are long enough for a few to make up the size. */
static size_t find_page_runs(stitcher *s, const ebb_pack_item *item, uint64_t size_bytes,
                             ebb_offset_range *runs) {
    uint64_t page_bytes = s->rules->page_bytes;
    ebb_pack_item page = {page_bytes, page_bytes, item->first_span, item->span_count};
    ebb_occupancy_begin_scan(s->occupancy, &page);
    size_t count = 0;
    while (size_bytes) {
        uint64_t top, bottom = ebb_occupancy_next_gap(s->occupancy, &top);
        uint64_t length = EBB_MIN((top - bottom) / page_bytes * page_bytes, size_bytes);
        uint64_t left = EBB_MAX_EXTENTS - count;
        if (length * left * left >= size_bytes) {
            runs[count++] = (ebb_offset_range){bottom, bottom + length};
            size_bytes -= length;
        }
    }
    return count;
}

/* Returns its top, or 0 if stitching would not bring that below the given one. */
static uint64_t put_stitched(stitcher *s, uint32_t index, uint64_t top) {
    const ebb_pack_item *item = &s->rules->packing->items.at[index];
    uint64_t page_bytes = s->rules->page_bytes, pages = ebb_divide_up(item->size_bytes, page_bytes);
    uint64_t new_pages = item->alignment_bytes == page_bytes ? 0 : pages;
    if (pages < 2 || !s->rules->allowed[index] || new_pages > s->pages_left)
        return 0;
    ebb_offset_range runs[EBB_MAX_EXTENTS] = {0};
    size_t count = find_page_runs(s, item, pages * page_bytes, runs);
    if (count < 2 || runs[count - 1].high >= top)
        return 0;
    for (size_t i = 0; i < count; i++) {
        ebb_pack_item part = {runs[i].high - runs[i].low, page_bytes, item->first_span,
                              item->span_count};
        ebb_occupancy_take(s->occupancy, &part, runs[i].low);
        EBB_PUSH(s->placement.pieces, {index, runs[i].low, part.size_bytes});
    }
    s->pages_left -= new_pages;
    return runs[count - 1].high;
}

/* Returns its top. */
static uint64_t put(stitcher *s, uint32_t index) {
    enum { NEGLIGIBLE = 256 };
    const ebb_pack_item *item = &s->rules->packing->items.at[index];
    if (!item->size_bytes)
        return 0;
    uint64_t top;
    ebb_occupancy_begin_scan(s->occupancy, item);
    uint64_t offset_bytes = ebb_occupancy_next_gap(s->occupancy, &top);
    uint64_t padding_bytes =
        ebb_round_up(item->size_bytes, s->rules->page_bytes) - item->size_bytes;
    bool eager =
        ebb_stitch_is_eager(s->pass->heuristic) && padding_bytes <= item->size_bytes / NEGLIGIBLE;
    top = offset_bytes + item->size_bytes;
    uint64_t stitched_top = eager || top > s->pass->ceiling_bytes ? put_stitched(s, index, top) : 0;
    if (stitched_top)
        return stitched_top;
    ebb_occupancy_take(s->occupancy, item, s->placement.offsets_bytes[index] = offset_bytes);
    return top;
}

static int by_item(const void *left, const void *right) {
    const ebb_piece *a = left, *b = right;
    EBB_ORDER_BY(a->item, b->item);
    return EBB_COMPARE(a->offset_bytes, b->offset_bytes);
}

/* `overflowed` receives the positions of the items that exceeded the ceiling. */
static ebb_placement place_in_order(const ebb_stitch_rules *rules, ebb_stitch_pass *pass,
                                    const uint32_t *order, positions *overflowed) {
    const ebb_packing *packing = rules->packing;
    stitcher s = {rules,
                  pass,
                  ebb_occupancy_new(packing),
                  rules->max_pages,
                  {.offsets_bytes = EBB_NEW(uint64_t, packing->items.count)}};
    pass->overflow_bytes = overflowed->count = 0;
    for (uint32_t i = 0; i < packing->items.count && s.placement.offsets_bytes; i++) {
        uint64_t top = put(&s, order[i]);
        s.placement.height_bytes = EBB_MAX(s.placement.height_bytes, top);
        if (top > pass->ceiling_bytes) {
            pass->overflow_bytes +=
                EBB_MIN(top - pass->ceiling_bytes, packing->items.at[order[i]].size_bytes);
            EBB_PUSH(*overflowed, i);
        }
        if (pass->overflow_bytes > pass->max_overflow_bytes ||
            (i % CLOCK_INTERVAL == 0 && ebb_now_ns() >= pass->deadline_ns))
            ebb_placement_free(&s.placement);
    }
    ebb_occupancy_free(s.occupancy);
    EBB_SORT(s.placement.pieces, by_item);
    return s.placement;
}

ebb_placement ebb_stitch_once(const ebb_stitch_rules *rules, ebb_stitch_pass *pass) {
    uint32_t *order = ebb_stitch_order(rules, pass->heuristic);
    positions overflowed = {0};
    ebb_placement placement = place_in_order(rules, pass, order, &overflowed);
    free(overflowed.at);
    free(order);
    return placement;
}

/* Takes ownership of the placement. Returns whether it was lower than the best. */
static bool keep_lower(ebb_placement *best, ebb_placement placement) {
    if (!placement.offsets_bytes || placement.height_bytes >= best->height_bytes) {
        ebb_placement_free(&placement);
        return false;
    }
    ebb_placement_free(best);
    best->height_bytes = placement.height_bytes;
    best->offsets_bytes = placement.offsets_bytes;
    best->pieces = placement.pieces;
    return true;
}

/* Moves one overflowed item, and a random fraction of the others, to random earlier positions. */
static void promote(uint32_t *order, const positions *overflowed, uint64_t *random) {
    double share = pow(1 / (double)overflowed->count, ebb_random_unit(random));
    size_t forced = ebb_random(random) % overflowed->count;
    for (size_t i = 0; i < overflowed->count; i++)
        if (i == forced || ebb_random_unit(random) < share) {
            uint32_t from = overflowed->at[i], to = (uint32_t)(ebb_random(random) % (from + 1));
            uint32_t item = order[from];
            memmove(&order[to + 1], &order[to], (from - to) * sizeof item);
            order[to] = item;
        }
}

/* The ceiling is set a little below the best, and again whenever it is met. */
static void reorder(const ebb_stitch_rules *rules, ebb_stitch_pass pass, uint64_t goal_bytes,
                    uint64_t random, ebb_placement *best) {
    size_t count = rules->packing->items.count;
    size_t max_idle = EBB_MIN(REORDERED_ITEMS / count, MAX_REORDERINGS);
    uint32_t *order = ebb_stitch_order(rules, pass.heuristic), *trial = EBB_NEW(uint32_t, count);
    positions overflowed = {0}, trial_overflowed = {0};
    for (size_t idle = 0; idle < max_idle && best->height_bytes > goal_bytes; idle++) {
        memcpy(trial, order, count * sizeof *order);
        if (overflowed.count) {
            promote(trial, &overflowed, &random);
        } else {
            pass.ceiling_bytes = best->height_bytes - 1 - (best->height_bytes - goal_bytes) / 4;
            pass.max_overflow_bytes = UINT64_MAX;
        }
        ebb_placement placement = place_in_order(rules, &pass, trial, &trial_overflowed);
        if (!placement.offsets_bytes && ebb_now_ns() >= pass.deadline_ns)
            break;
        if (!placement.offsets_bytes)
            continue;
        memcpy(order, trial, count * sizeof *order);
        overflowed.count = 0;
        EBB_EACH (position, trial_overflowed)
            EBB_PUSH(overflowed, *position);
        pass.max_overflow_bytes = pass.overflow_bytes;
        idle /= keep_lower(best, placement) ? 2 : 1;
    }
    free(order);
    free(trial);
    free(overflowed.at);
    free(trial_overflowed.at);
}

void ebb_stitch(const ebb_stitch_rules *rules, const ebb_effort *effort, ebb_placement *best) {
    enum { HEADROOM = 512, TOLERANCE = 4096 }; /* divisors of the load */
    uint64_t load_bytes = ebb_packing_load_bytes(rules->packing), lowest_bytes = UINT64_MAX;
    uint64_t goal_bytes = EBB_MAX(effort->target_bytes, load_bytes + load_bytes / TOLERANCE);
    ebb_stitch_pass pass = {0, effort->target_bytes, UINT64_MAX, effort->deadline_ns, 0},
                    chosen = pass;
    if (effort->target_bytes < load_bytes)
        pass.ceiling_bytes = load_bytes + load_bytes / HEADROOM;
    else
        goal_bytes = effort->target_bytes;
    unsigned heuristics = effort->greedy_only ? QUICK_HEURISTICS : EBB_STITCH_HEURISTICS;
    for (; pass.heuristic < heuristics && best->height_bytes > goal_bytes &&
           ebb_now_ns() < pass.deadline_ns;
         pass.heuristic++) {
        ebb_placement placement = ebb_stitch_once(rules, &pass);
        if (placement.offsets_bytes && placement.height_bytes < lowest_bytes) {
            lowest_bytes = placement.height_bytes;
            chosen = pass;
        }
        keep_lower(best, placement);
    }
    if (!effort->greedy_only && best->height_bytes > goal_bytes)
        reorder(rules, chosen, goal_bytes, effort->seed, best);
}
