/* The "tradeoff" figure: memory against step time for every plan found and for the alternatives to
 * ebbtide, and the lower bound. */
#include "base/parallel.h"
#include "tool/report/alternatives_section.h"
#include "tool/report/figures/internal.h"
#include "tool/sim/rebuild_bounds.h"

#include <math.h>
#include <string.h>

EBB_EMBED_FILE(ebb_tradeoff_script, "analysis/memory_time_tradeoff.gp");

enum { LEVELS = 12, POINTS_PER_LEVEL = 6, MAX_DRAWN_SLOWDOWN = 1 };
#define QUICK_BOUND_WORK 1e9 /* ops times blocks; above it, bounds are found for fewer stalls */

typedef struct {
    const ebb_plan *plan;
    size_t count;
    double stalls_ns[LEVELS]; /* rising; each has bounds that hold up to it */
    ebb_bounds bounds[LEVELS];
} bound_levels;

static const char *group_name(const ebb_plan *plan) {
    if (!plan->rebuilds)
        return plan->swap_name;
    return plan->swaps.count ? "search + recompute" : "recompute alone";
}

static void put_point(ebb_table *table, const char *series, const ebb_plan *plan, size_t group) {
    EBB_ADD_ROW(table, EBB_TEXT_CELL(series), EBB_NUMBER_CELL(plan->step_ns),
                EBB_NUMBER_CELL(plan->footprint_bytes), EBB_NUMBER_CELL(group),
                EBB_TEXT_CELL(group_name(plan)), EBB_TEXT_CELL(plan->place_name));
}

static void find_bounds(void *context, size_t level) {
    bound_levels *b = context;
    b->bounds[level] = ebb_bounds_find(b->plan->cycle, &b->plan->link, b->stalls_ns[level] + 0.5);
}

/* The bounds found for one stall hold for all shorter ones, and are tightest near it. */
static void put_bound(ebb_figure *figure, const ebb_plan *plan, int64_t most_stall_ns) {
    const ebb_cycle *cycle = plan->cycle;
    bool quick = (double)cycle->ops.count * (double)cycle->blocks.count < QUICK_BOUND_WORK;
    bound_levels b = {plan, .count = quick ? LEVELS : 2};
    for (size_t i = 0; i < b.count; i++)
        b.stalls_ns[i] = floor((double)most_stall_ns * pow((double)i / (double)(b.count - 1), 2));
    ebb_parallel(b.count, find_bounds, &b);
    for (size_t level = 0; level < b.count; level++)
        for (size_t point = level ? 0 : POINTS_PER_LEVEL; point <= POINTS_PER_LEVEL; point++) {
            double from_ns = b.stalls_ns[level ? level - 1 : 0];
            double stall_ns =
                floor(from_ns + (b.stalls_ns[level] - from_ns) * (double)point / POINTS_PER_LEVEL);
            uint64_t bytes = 0;
            for (size_t later = level; later < b.count; later++)
                bytes = EBB_MAX(bytes, ebb_footprint_bound(&b.bounds[later], stall_ns + 0.5));
            EBB_ADD_ROW(figure->data.at, EBB_TEXT_CELL("bound"),
                        EBB_NUMBER_CELL(cycle->step_ns + (int64_t)stall_ns), EBB_NUMBER_CELL(bytes),
                        EBB_TEXT_CELL(NULL), EBB_TEXT_CELL(NULL), EBB_TEXT_CELL(NULL));
        }
    ebb_figure_set_size(figure, "least",
                        ebb_footprint_bound(&b.bounds[b.count - 1], (double)most_stall_ns + 0.5));
    ebb_figure_set_number(figure, "longest", (double)(cycle->step_ns + most_stall_ns) / 1e6);
}

/* With no link, the bound is for plans that do not swap. */
static void put_rebuild_bound(ebb_figure *figure, const ebb_cycle *cycle, const ebb_link *link,
                              int64_t most_added_ns) {
    enum { POINTS = LEVELS * POINTS_PER_LEVEL };
    ebb_rebuild_bounds bounds;
    ebb_rebuild_bounds_find(cycle, link, &bounds);
    uint64_t bytes = 0;
    for (int point = 0; point <= POINTS; point++) {
        double added_ns = floor((double)most_added_ns * pow((double)point / POINTS, 2));
        bytes = ebb_rebuild_footprint_bound(&bounds, added_ns + 0.5);
        EBB_ADD_ROW(figure->data.at, EBB_TEXT_CELL("bound"),
                    EBB_NUMBER_CELL(cycle->step_ns + (int64_t)added_ns), EBB_NUMBER_CELL(bytes),
                    EBB_TEXT_CELL(NULL), EBB_TEXT_CELL(NULL), EBB_TEXT_CELL(NULL));
    }
    ebb_figure_set_size(figure, "least", bytes);
    ebb_figure_set_number(figure, "longest", (double)(cycle->step_ns + most_added_ns) / 1e6);
}

static int fastest_first(const void *left, const void *right) {
    const ebb_strategy_result *a = *(const ebb_strategy_result *const *)left,
                              *b = *(const ebb_strategy_result *const *)right;
    EBB_ORDER_BY(a->plan.step_ns, b->plan.step_ns);
    EBB_ORDER_BY(a->plan.footprint_bytes, b->plan.footprint_bytes);
    return EBB_COMPARE(a, b);
}

typedef EBB_VEC(const ebb_strategy_result *) results;

static bool same_group(const ebb_strategy_result *a, const ebb_strategy_result *b) {
    return a->external == b->external && strcmp(group_name(&a->plan), group_name(&b->plan)) == 0;
}

/* A group is a swap strategy, or a plan given by --with. Only its Pareto-optimal plans are shown.
 * Returns the most time that one of them adds. */
static int64_t put_groups(const results *all, ebb_figure *figure) {
    int64_t most_stall_ns = 0;
    uint64_t highest_bytes = 0;
    results groups = {0};
    EBB_EACH (result, *all) {
        bool known = false;
        EBB_EACH (first, groups)
            known |= same_group(*first, *result);
        if (!known)
            EBB_PUSH(groups, *result);
    }
    for (size_t group = 1; group <= groups.count; group++) {
        const ebb_strategy_result *first = groups.at[group - 1];
        uint64_t least_bytes = UINT64_MAX;
        EBB_EACH (result, *all) {
            const ebb_plan *plan = &(*result)->plan;
            if (!same_group(first, *result) || plan->footprint_bytes >= least_bytes)
                continue;
            least_bytes = plan->footprint_bytes;
            highest_bytes = EBB_MAX(highest_bytes, least_bytes);
            most_stall_ns = EBB_MAX(most_stall_ns, ebb_added_ns(plan));
            put_point(figure->data.at, "plan", plan, group);
        }
        ebb_figure_set_text(figure, ebb_indexed_name("name", group).text, "%s",
                            group_name(&first->plan));
        ebb_figure_set_number(figure, ebb_indexed_name("given", group).text, first->external);
    }
    ebb_figure_set_number(figure, "groups", (double)groups.count);
    ebb_figure_set_size(figure, "highest", highest_bytes);
    free(groups.at);
    return most_stall_ns;
}

static void put_marks(const results *all, ebb_figure *figure) {
    const ebb_plan *fastest = &all->at[0]->plan, *lowest = fastest;
    EBB_EACH (result, *all)
        if ((*result)->plan.footprint_bytes < lowest->footprint_bytes)
            lowest = &(*result)->plan;
    if (!ebb_added_ns(fastest)) {
        put_point(figure->data.at, "unstalled", fastest, 0);
        ebb_figure_set_size(figure, "unstalled", fastest->footprint_bytes);
    }
    put_point(figure->data.at, "lowest", lowest, 0);
    ebb_figure_set_size(figure, "lowest", lowest->footprint_bytes);
    ebb_figure_set_number(figure, "lowest_stall", (double)ebb_added_ns(lowest) / 1e6);
}

static int64_t put_other(const ebb_report *report, const char *series, const ebb_alternative *a,
                         double slowdown, ebb_figure *figure) {
    int64_t step_ns = report->analyzed->cycle.step_ns;
    int64_t added_ns = (int64_t)fmin((double)step_ns * slowdown, 0x1p60);
    EBB_ADD_ROW(figure->data.at, EBB_TEXT_CELL(series), EBB_NUMBER_CELL(step_ns + added_ns),
                EBB_NUMBER_CELL(a->footprint_bytes), EBB_NUMBER_CELL(a->kind + 1),
                EBB_TEXT_CELL(ebb_alternative_name(a->kind)), EBB_TEXT_CELL(NULL));
    return added_ns;
}

/* Also ebbtide's plans for the same memory, unless they are so slow that they would squeeze the
 * rest of the figure. Returns the most time that a point adds. */
static int64_t put_alternatives(const ebb_report *report, ebb_figure *figure) {
    const ebb_alternatives *all = report->alternatives;
    int64_t most_ns = 0;
    uint64_t lowest_bytes = UINT64_MAX, highest_bytes = 0;
    ebb_figure_set_number(figure, "kinds", EBB_ALTERNATIVE_KINDS);
    if (!all || !all->list.count)
        return 0;
    EBB_EACH (a, all->list) {
        int64_t added_ns = put_other(report, "alternative", a, a->slowdown, figure);
        most_ns = EBB_MAX(most_ns, added_ns);
        lowest_bytes = EBB_MIN(lowest_bytes, a->footprint_bytes);
        highest_bytes = EBB_MAX(highest_bytes, a->footprint_bytes);
        ebb_figure_set_text(figure, ebb_indexed_name("other", a->kind + 1).text, "%s",
                            ebb_alternative_name(a->kind));
    }
    EBB_EACH (a, all->list)
        if (ebb_has_own_plan(all, a) && a->planned_slowdown <= MAX_DRAWN_SLOWDOWN) {
            int64_t added_ns = put_other(report, "matched", a, a->planned_slowdown, figure);
            most_ns = EBB_MAX(most_ns, added_ns);
        }
    ebb_figure_set_size(figure, "other_lowest", lowest_bytes);
    ebb_figure_set_size(figure, "other_highest", highest_bytes);
    return most_ns;
}

bool ebb_tradeoff_figure(const ebb_report *report, ebb_figure *figure) {
    static const ebb_column columns[] = {{"series", "", EBB_CELL_TEXT},
                                         {"step_ns", "", EBB_CELL_NS},
                                         {"footprint_bytes", "", EBB_CELL_BYTES},
                                         {"group", "", EBB_CELL_COUNT},
                                         {"swap", "", EBB_CELL_TEXT},
                                         {"place", "", EBB_CELL_TEXT}};
    const ebb_strategy_result *shown = ebb_shown_result(report);
    const ebb_analyzed_trace *analyzed = report->analyzed;
    if (!shown || analyzed->cycle.step_ns <= 0)
        return false;
    results all = {0};
    bool swaps = false, rebuilds = false;
    uint64_t top_bytes = analyzed->trace.peak_load_bytes;
    EBB_EACH (result, report->comparison->results) {
        if (result->baseline)
            continue;
        EBB_PUSH(all, result);
        swaps |= result->plan.swaps.count > 0;
        rebuilds |= result->plan.rebuilds != NULL;
    }
    if (swaps || rebuilds) {
        EBB_SORT(all, fastest_first);
        *figure = (ebb_figure){"Memory against step time", .script = ebb_tradeoff_script};
        EBB_BEGIN_FIGURE(figure, top_bytes, columns);
        int64_t stall_ns = put_groups(&all, figure);
        put_marks(&all, figure);
        int64_t other_ns = put_alternatives(report, figure);
        stall_ns = EBB_MAX(EBB_MAX(stall_ns, other_ns), analyzed->cycle.step_ns / 100);
        stall_ns += stall_ns / 20;
        if (report->config->recompute && !ebb_why_no_rebuilds(analyzed))
            put_rebuild_bound(figure, &analyzed->cycle, swaps ? &shown->plan.link : NULL, stall_ns);
        else
            put_bound(figure, &shown->plan, stall_ns);
        bool curve = report->config->budget_count > 1;
        ebb_figure_set_size(figure, "peak", top_bytes);
        ebb_figure_set_size(figure, "budget", curve ? 0 : shown->plan.budget_bytes);
        ebb_figure_set_number(figure, "step", (double)analyzed->cycle.step_ns / 1e6);
        figure->caption =
            ebb_format("Each point is a valid plan, with its step simulated; lower and further "
                       "left is better. No plan can reach the grey area.%s%s",
                       report->alternatives && report->alternatives->list.count
                           ? " The large marks are ways to do without ebbtide."
                           : "",
                       curve ? "" : " For whole curves, add --budget 40%:100%:5%.");
    }
    free(all.at);
    return swaps || rebuilds;
}
