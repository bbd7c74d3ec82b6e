#include "tool/planner/result_ranking.h"

#include "tool/evict/swap_groups.h"
#include "tool/planner/strategy_filter.h"
#include "tool/sim/memory_loads.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* Among equals, what `plan` would choose comes first. */
static int preference(const ebb_strategy_result *result) {
    const ebb_plan *plan = &result->plan;
    if (result->external)
        return INT_MAX;
    int swap = strcmp(plan->swap_name, "none") == 0       ? 0
               : strcmp(plan->swap_name, EBB_SEARCH) == 0 ? 1
                                                          : 2;
    return (plan->rebuilds ? 8 : 0) + 2 * swap + (strcmp(plan->place_name, EBB_SEARCH) != 0);
}

static int compare_results(const ebb_strategy_result *a, const ebb_strategy_result *b) {
    EBB_ORDER_BY(a->plan.budget_bytes, b->plan.budget_bytes);
    EBB_ORDER_BY(b->fits, a->fits);
    if (a->fits && a->plan.budget_bytes) {
        EBB_ORDER_BY(a->plan.step_ns, b->plan.step_ns);
        EBB_ORDER_BY(a->plan.rebuilds != NULL, b->plan.rebuilds != NULL);
        EBB_ORDER_BY(a->plan.moved_bytes, b->plan.moved_bytes);
        EBB_ORDER_BY(preference(a), preference(b));
    }
    EBB_ORDER_BY(a->plan.footprint_bytes, b->plan.footprint_bytes);
    EBB_ORDER_BY(a->plan.step_ns, b->plan.step_ns);
    EBB_ORDER_BY(a->plan.moved_bytes, b->plan.moved_bytes);
    return EBB_COMPARE(preference(a), preference(b));
}

static int best_first(const void *left, const void *right, void *results) {
    size_t i = *(const size_t *)left, j = *(const size_t *)right;
    int order = compare_results((const ebb_strategy_result *)results + i,
                                (const ebb_strategy_result *)results + j);
    return order ? order : EBB_COMPARE(i, j);
}

/* Results are completed best first. */
static bool is_winner(const ebb_ranking *r, const ebb_strategy_result *result) {
    return !r->out->winner && result->fits;
}

static void set_bounds(const ebb_ranking *r, ebb_strategy_result *result) {
    ebb_plan *plan = &result->plan;
    /* With no budget, the bound covers every plan within the allowed stall. */
    double allowed_ns = r->config->max_slowdown * (double)plan->cycle->step_ns;
    bool smallest = !plan->budget_bytes && isfinite(allowed_ns);
    double stall_ns = (smallest ? allowed_ns : (double)plan->stall_ns) + 0.5;
    /* Bounds are tighter for a known stall, but too slow to find for every result. */
    ebb_bounds bounds = is_winner(r, result) && !smallest
                            ? ebb_bounds_find(plan->cycle, &plan->link, stall_ns)
                            : *r->bounds;
    plan->bound_bytes = ebb_footprint_bound(&bounds, stall_ns);
    if (result->stall_bound_ns == 0)
        result->stall_bound_ns = (int64_t)ebb_stall_bound_ns(&bounds, plan->budget_bytes);
}

void ebb_set_rebuild_bounds(const ebb_rebuild_bounds *bounds, const ebb_planner_config *config,
                            ebb_strategy_result *result) {
    ebb_plan *plan = &result->plan;
    double added_ns = (double)ebb_added_ns(plan);
    if (!plan->budget_bytes && isfinite(config->max_slowdown))
        added_ns = fmax(added_ns, config->max_slowdown * (double)ebb_original_cycle(plan)->step_ns);
    plan->bound_bytes = ebb_rebuild_footprint_bound(bounds, added_ns + 0.5);
    result->stall_bound_ns = EBB_MIN(result->stall_bound_ns, 0);
    if (result->stall_bound_ns == 0)
        result->added_bound_ns = (int64_t)ebb_added_time_bound_ns(bounds, plan->budget_bytes);
}

/* Strategies often end with the same candidate, which needs validating only once. */
static bool is_new(ebb_map *validated, const ebb_layout *layout) {
    size_t before = validated->count;
    ebb_map_put(validated, (uintptr_t)layout->placement.offsets_bytes, 0);
    return validated->count > before;
}

/* The swaps and the layout of a result that swaps are those of its cycle's groups. */
static void apply_layout(const ebb_layout *layout, bool unstitches, ebb_plan *plan) {
    ebb_swap_groups groups = plan->swaps.count ? ebb_group_blocks(plan->cycle)
                                               : (ebb_swap_groups){plan->cycle, *plan->cycle, NULL};
    plan->cycle = &groups.cycle;
    ebb_layout unstitched = {0};
    if (unstitches && layout->placement.pieces.count)
        unstitched = ebb_layout_unstitched(plan->cycle, &plan->swaps, layout);
    ebb_layout_apply(ebb_is_placed(&unstitched) ? &unstitched : layout, plan);
    ebb_placement_free(&unstitched.placement);
    ebb_ungroup_plan(&groups, plan);
    ebb_swap_groups_free(&groups);
}

static ebb_status complete(const ebb_ranking *r, ebb_strategy_result *result,
                           const ebb_layout *layout, ebb_map *validated, ebb_error *err) {
    ebb_plan *plan = &result->plan;
    apply_layout(layout, is_winner(r, result), plan);
    plan->load_bytes = ebb_resident_peak_bytes(plan->cycle, &plan->swaps, false);
    if (!ebb_plan_evicts(plan))
        plan->load_bytes = EBB_MAX(plan->load_bytes, r->analyzed->trace.peak_load_bytes);
    plan->bound_bytes = plan->load_bytes;
    result->stall_bound_ns = plan->budget_bytes && result->fits ? 0 : -1;
    if (ebb_plan_evicts(plan) && r->rebuild_bounds)
        ebb_set_rebuild_bounds(r->rebuild_bounds, r->config, result);
    else if (plan->swaps.count)
        set_bounds(r, result);
    if ((is_winner(r, result) || is_new(validated, layout)) &&
        ebb_plan_validate(plan, err) != EBB_OK)
        return ebb_fail(err, EBB_BAD_INPUT, "a bug in ebbtide: %s with %s made an %s",
                        plan->swap_name, plan->place_name, err->message);
    return EBB_OK;
}

ebb_status ebb_rank_results(const ebb_ranking *r, ebb_error *err) {
    ebb_comparison *out = r->out;
    size_t count = out->results.count, *order = EBB_NEW(size_t, count), kept = 0;
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, best_first, out->results.at);
    ebb_strategy_result *ranked = EBB_NEW(ebb_strategy_result, count);
    ebb_status status = EBB_OK;
    ebb_map validated = {0};
    for (size_t i = 0; i < count; i++) {
        ebb_strategy_result *result = &out->results.at[order[i]];
        if (status != EBB_OK || (r->config->winner_only && kept)) {
            ebb_plan_free(&result->plan);
            continue;
        }
        status = complete(r, result, &r->layouts[order[i]], &validated, err);
        if (is_winner(r, result)) {
            out->winner = &ranked[kept];
        } else {
            free(result->plan.places.at);
            free(result->plan.extents.at);
            memset(&result->plan.places, 0, sizeof result->plan.places);
            memset(&result->plan.extents, 0, sizeof result->plan.extents);
        }
        ranked[kept++] = *result;
    }
    ebb_map_free(&validated);
    free(order);
    free(out->results.at);
    out->results.at = ranked;
    out->results.count = out->results.capacity = kept;
    return status;
}

void ebb_comparison_insert(ebb_comparison *comparison, ebb_strategy_result result) {
    size_t count = comparison->results.count, at = 0;
    size_t winner = comparison->winner ? (size_t)(comparison->winner - comparison->results.at) : 0;
    while (at < count && compare_results(&comparison->results.at[at], &result) <= 0)
        at++;
    EBB_PUSH(comparison->results, result);
    ebb_strategy_result *all = comparison->results.at;
    memmove(&all[at + 1], &all[at], (count - at) * sizeof *all);
    all[at] = result;
    if (comparison->winner)
        comparison->winner = &all[winner + (winner >= at)];
}

void ebb_comparison_free(ebb_comparison *comparison) {
    EBB_EACH (result, comparison->results)
        ebb_plan_free(&result->plan);
    free(comparison->results.at);
    *comparison = (ebb_comparison){0};
}

const ebb_strategy_result *ebb_smallest_result(const ebb_comparison *comparison) {
    const ebb_strategy_result *smallest = NULL;
    EBB_EACH (result, comparison->results)
        if (!result->baseline && !result->external &&
            (!smallest || result->plan.footprint_bytes < smallest->plan.footprint_bytes))
            smallest = result;
    return smallest;
}
