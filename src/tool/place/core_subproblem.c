/* Runs the exact search on a core subset of the items. Few items decide the height: those at the
 * peak, and the largest. The exact search places the core, and first fit adds the rest. Items that
 * then end above the ceiling join the core, and the search runs again. If the core cannot fit,
 * neither can the whole.
 *
 * A round costs a greedy pass and a search of the core. */
#include "tool/place/exact_solvers.h"
#include "tool/place/item_order.h"
#include "tool/place/occupancy.h"

enum { MIN_ROUNDS = 3, MAX_ROUNDS = 24, ROUNDS_WORK = 100000000, CORE_SIZES = 6 };

/* Some items, with each one's index in the whole problem. */
typedef struct {
    ebb_packing packing;
    EBB_VEC(uint32_t) indices;
} item_subset;

static void add_item(item_subset *p, const ebb_packing *from, uint32_t index,
                     uint32_t whole_index) {
    ebb_pack_item item = from->items.at[index];
    EBB_EACH_SPAN (span, from, &item)
        EBB_PUSH(p->packing.spans, *span);
    item.first_span = (uint32_t)p->packing.spans.count - item.span_count;
    EBB_PUSH(p->packing.items, item);
    EBB_PUSH(p->indices, whole_index);
}

static void free_subset(item_subset *p) {
    ebb_packing_free(&p->packing);
    free(p->indices.at);
}

/* An item that is present at all of the core's moments can go to the bottom at no cost, if that
 * keeps the others aligned. The longest go first, which leaves the rest of the trace the widest
 * gaps. Lists those that remain, and returns the stack's height. */
static uint64_t stack_always_present(const item_subset *core, item_subset *rest,
                                     uint64_t *offsets_bytes) {
    ebb_packing reduced = ebb_packing_reduce(&core->packing);
    uint32_t *order = ebb_order_items(&core->packing, "WZ");
    uint64_t unit_bytes = 1, stack_bytes = 0;
    EBB_EACH (item, reduced.items)
        unit_bytes = EBB_MAX(unit_bytes, item->alignment_bytes);
    bool *stacked = EBB_NEW(bool, reduced.items.count);
    for (size_t rank = 0; rank < core->indices.count; rank++) {
        const ebb_pack_item *item = &reduced.items.at[order[rank]];
        const ebb_span *span = ebb_item_spans(&reduced, item);
        if (span->to - span->from < reduced.length || item->size_bytes % unit_bytes)
            continue;
        stacked[order[rank]] = true;
        offsets_bytes[core->indices.at[order[rank]]] = stack_bytes;
        stack_bytes += item->size_bytes;
    }
    for (uint32_t i = 0; i < core->indices.count; i++)
        if (!stacked[i])
            add_item(rest, &core->packing, i, core->indices.at[i]);
    free(stacked);
    free(order);
    ebb_packing_free(&reduced);
    return stack_bytes;
}

static ebb_fit_result solve_above(const item_subset *p, uint64_t floor_bytes, ebb_attempt *attempt,
                                  uint64_t *offsets_bytes) {
    uint64_t *found_bytes = EBB_NEW(uint64_t, p->indices.count);
    attempt->ceiling_bytes -= floor_bytes;
    ebb_fit_result result = ebb_solve_exact(&p->packing, NULL, attempt, found_bytes);
    attempt->ceiling_bytes += floor_bytes;
    for (size_t i = 0; i < p->indices.count; i++)
        offsets_bytes[p->indices.at[i]] = floor_bytes + found_bytes[i];
    free(found_bytes);
    return result;
}

/* NULL stands for a core of every item. */
static ebb_fit_result solve_core(const ebb_packing *whole, const bool *in_core,
                                 ebb_attempt *attempt, uint64_t *offsets_bytes) {
    item_subset core = {.packing.length = whole->length}, rest = core;
    for (uint32_t i = 0; i < whole->items.count; i++)
        if (!in_core || in_core[i])
            add_item(&core, whole, i, i);
    attempt->work += EBB_PASS_WORK / 10 * core.indices.count;
    uint64_t stack_bytes = stack_always_present(&core, &rest, offsets_bytes);
    ebb_fit_result result = solve_above(&rest, stack_bytes, attempt, offsets_bytes);
    free_subset(&core);
    free_subset(&rest);
    return result;
}

/* Returns the height of the whole, or EBB_NO_HEIGHT if it was cut off. */
static uint64_t fit_rest(const ebb_packing *whole, const uint32_t *order, bool *in_core,
                         ebb_attempt *attempt, uint64_t *offsets_bytes) {
    ebb_occupancy *occupancy = ebb_occupancy_new(whole);
    size_t count = whole->items.count, rank = 0;
    for (size_t i = 0; i < count; i++)
        if (in_core[i])
            ebb_occupancy_take(occupancy, &whole->items.at[i], offsets_bytes[i]);
    for (; rank < count && !ebb_attempt_is_cut_off(attempt, rank); rank++) {
        uint32_t index = order[rank];
        if (in_core[index])
            continue;
        const ebb_pack_item *item = &whole->items.at[index];
        uint64_t gap_top_bytes;
        ebb_occupancy_begin_scan(occupancy, item);
        offsets_bytes[index] = ebb_occupancy_next_gap(occupancy, &gap_top_bytes);
        ebb_occupancy_take(occupancy, item, offsets_bytes[index]);
        in_core[index] = offsets_bytes[index] + item->size_bytes > attempt->ceiling_bytes;
    }
    ebb_occupancy_free(occupancy);
    attempt->work += EBB_PASS_WORK * count;
    return rank < count ? EBB_NO_HEIGHT : ebb_packing_height_bytes(whole, offsets_bytes);
}

/* Expensive rounds are limited to a few, so that the other solvers get to run. */
static bool may_continue(const ebb_attempt *attempt, int round) {
    bool cheap = round < MAX_ROUNDS && attempt->work < ROUNDS_WORK * attempt->work_scale;
    return (round < MIN_ROUNDS || cheap) && !ebb_attempt_is_cut_off(attempt, 0);
}

/* Accepts a placement a quarter of the way down to the ceiling, so that the gain is not lost if the
 * core grows too hard to solve. */
static ebb_fit_result grow_core(const ebb_reduced_problem *problem, bool *in_core,
                                ebb_attempt *attempt, uint64_t *offsets_bytes) {
    const ebb_packing *whole = &problem->packing;
    uint64_t wanted_bytes =
        problem->height_bytes - ebb_divide_up(problem->height_bytes - attempt->ceiling_bytes, 4);
    uint32_t *order = ebb_order_items(whole, "ZW");
    ebb_fit_result result = EBB_UNDECIDED;
    for (int round = 0; may_continue(attempt, round); round++) {
        result = solve_core(whole, in_core, attempt, offsets_bytes);
        if (result != EBB_FITS ||
            fit_rest(whole, order, in_core, attempt, offsets_bytes) <= wanted_bytes)
            break;
        result = EBB_UNDECIDED;
    }
    free(order);
    return result;
}

ebb_fit_result ebb_solve_whole(const ebb_reduced_problem *problem, ebb_attempt *attempt,
                               uint64_t *offsets_bytes) {
    return solve_core(&problem->packing, NULL, attempt, offsets_bytes);
}

ebb_fit_result ebb_solve_peak_core(const ebb_reduced_problem *problem, ebb_attempt *attempt,
                                   uint64_t *offsets_bytes) {
    const ebb_packing *whole = &problem->packing;
    uint32_t peak = ebb_packing_peak_time(whole);
    bool *in_core = EBB_NEW(bool, whole->items.count);
    for (size_t i = 0; i < whole->items.count; i++)
        EBB_EACH_SPAN (span, whole, &whole->items.at[i])
            in_core[i] |= span->from <= peak && peak < span->to;
    ebb_fit_result result = grow_core(problem, in_core, attempt, offsets_bytes);
    free(in_core);
    return result;
}

ebb_fit_result ebb_solve_largest_core(const ebb_reduced_problem *problem, ebb_attempt *attempt,
                                      uint64_t *offsets_bytes) {
    size_t count = problem->packing.items.count;
    size_t core_count =
        EBB_MIN(count, EBB_EXACT_ITEMS) / 2 >> ebb_random(&attempt->random) % CORE_SIZES;
    uint32_t *order = ebb_order_items(&problem->packing, "AW");
    bool *in_core = EBB_NEW(bool, count);
    for (size_t rank = 0; rank < core_count; rank++)
        in_core[order[rank]] = true;
    free(order);
    ebb_fit_result result = grow_core(problem, in_core, attempt, offsets_bytes);
    free(in_core);
    return result;
}
