/* The search for rebuilds, its model of the load, and the lower bound, on random training steps. */
#include "support/unit/random_training.h"
#include "support/unit/suites.h"
#include "support/unit/trace_builder.h"
#include "tool/evict/arena_layout.h"
#include "tool/evict/rebuild/anneal_drops.h"
#include "tool/evict/rebuild/checkpoints.h"
#include "tool/evict/rebuild/expand.h"
#include "tool/sim/max_flow.h"
#include "tool/sim/memory_loads.h"
#include "tool/sim/rebuild_bounds.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    ebb_analyzed_trace analyzed;
    ebb_drop_problem problem;
    ebb_drop_set set;
    int64_t *no_limits, *excess;
} workbench;

static void open_workbench(workbench *w, uint64_t seed, uint32_t layers, bool has_recipes) {
    (has_recipes ? build_random_training_with_recipes : build_random_training)(seed, layers,
                                                                               &w->analyzed);
    ebb_drop_problem_init(&w->problem, &w->analyzed.cycle);
    ebb_drop_set_init(&w->set, &w->problem);
    w->no_limits = EBB_NEW(int64_t, w->problem.op_count);
    w->excess = EBB_NEW(int64_t, w->set.period_count);
    ebb_drop_set_limit(&w->set, w->no_limits);
}

static void close_workbench(workbench *w) {
    free(w->no_limits);
    free(w->excess);
    ebb_drop_set_free(&w->set);
    ebb_drop_problem_free(&w->problem);
    ebb_analyzed_trace_free(&w->analyzed);
}

static int64_t modelled_peak_bytes(workbench *w) {
    int64_t peak_bytes = 0;
    ebb_drop_set_excess(&w->set, w->excess);
    for (uint32_t period = 0; period < w->set.period_count; period++)
        peak_bytes = EBB_MAX(peak_bytes, w->excess[period]);
    return peak_bytes;
}

/* The nth way to release a block: after each use, where it is freed, or not at all. */
static bool find_release(const ebb_drop_problem *problem, uint32_t block, uint32_t nth,
                         uint32_t *after) {
    const ebb_cycle_block *own = &problem->cycle->blocks.at[block];
    *after = nth == own->use_count       ? EBB_NONE
             : nth + 1 == own->use_count ? problem->blocks[block].last_op
                                         : problem->cycle->uses.at[own->first_use + nth];
    return problem->blocks[block].creator != EBB_NONE &&
           (nth + 1 >= own->use_count || ebb_can_drop_after_use(problem, block, nth));
}

static ebb_plan placed_plan(const ebb_drop_set *set) {
    ebb_rebuilds *rebuilds = ebb_expand_step(set);
    ebb_plan plan = {&rebuilds->cycle, .rebuilds = rebuilds};
    ebb_layout layout = ebb_lay_out(plan.cycle, &plan.swaps, &ebb_placer_search,
                                    (ebb_effort){0, INT64_MAX, 0, true});
    ebb_layout_apply(&layout, &plan);
    ebb_placement_free(&layout.placement);
    return plan;
}

START_TEST(any_drops_without_conflicts_are_valid_as_modelled_and_above_the_bound) {
    workbench w;
    uint64_t random = (uint64_t)_i / 2;
    open_workbench(&w, random, 8 + below(&random, 24), _i % 2);
    ebb_rebuild_bounds bounds;
    ebb_rebuild_bounds_find(w.problem.cycle, NULL, &bounds);
    for (int move = 0; move < 400; move++) {
        uint32_t block = below(&random, w.problem.cycle->blocks.count), after;
        uint32_t before = w.set.blocks[block].released;
        if (!find_release(&w.problem, block,
                          below(&random, w.problem.cycle->blocks.at[block].use_count + 1), &after))
            continue;
        ebb_drop_set_release(&w.set, block, after);
        ebb_drop_set_update(&w.set);
        if (w.set.conflicts) {
            ebb_drop_set_release(&w.set, block, before);
            ebb_drop_set_update(&w.set);
            EXPECT(!w.set.conflicts);
        }
        if (move % 8)
            continue;
        ebb_error err;
        ebb_plan plan = placed_plan(&w.set);
        ck_assert_msg(ebb_plan_validate(&plan, &err) == EBB_OK, "%s", err.message);
        EXPECT(ebb_recompute_ns(&plan) == w.set.replay_ns);
        ck_assert_int_eq(modelled_peak_bytes(&w),
                         (int64_t)ebb_resident_peak_bytes(plan.cycle, &plan.swaps, true));
        EXPECT(ebb_rebuild_footprint_bound(&bounds, (double)w.set.replay_ns + 0.5) <=
               ebb_resident_peak_bytes(plan.cycle, &plan.swaps, false));
        ebb_plan_free(&plan);
    }
    close_workbench(&w);
}
END_TEST

START_TEST(segments_of_any_size_give_a_valid_plan) {
    workbench w;
    open_workbench(&w, (uint64_t)_i / 2, 40, _i % 2);
    ebb_checkpoints checkpoints;
    ebb_checkpoints_init(&checkpoints, &w.problem, w.no_limits);
    for (int parts = 1; parts < 100; parts *= 3) {
        ebb_release_segments(&checkpoints, 1.0 / parts, &w.set);
        EXPECT(!w.set.conflicts);
        ebb_error err;
        ebb_plan plan = placed_plan(&w.set);
        ck_assert_msg(ebb_plan_validate(&plan, &err) == EBB_OK, "%s", err.message);
        ebb_plan_free(&plan);
    }
    ebb_checkpoints_free(&checkpoints);
    close_workbench(&w);
}
END_TEST

/* Each of 8 layers saves 4 MiB twice, and passes on 1 MiB. Checkpointing them needs x, all 8
 * outputs and one layer's 8 MiB. No work is allowed for annealing. */
START_TEST(checkpoints_reach_the_load_of_gradient_checkpointing) {
    enum { LAYERS = 8 };
    static const unsigned char passed[] = "xqrstuvwy";
    char step[1024] = "", *end = step;
    for (int i = 0; i < LAYERS; i++) {
        int a = 'a' + 2 * i, b = a + 1, out = passed[i + 1];
        end += sprintf(end, "(%c %c4 ^%c +) (%c %c4 ^%c +) (%c %c1 ^%c +) ", passed[i], a, a, a, b,
                       b, b, out, out);
    }
    end += sprintf(end, "(y) (y) -y ");
    for (int i = LAYERS; i-- > 0;)
        end += sprintf(end, "(%c %c) -%c -%c %c%c ", 'a' + 2 * i, 'b' + 2 * i, 'a' + 2 * i,
                       'b' + 2 * i, i ? '-' : ' ', i ? passed[i] : '|');
    ebb_analyzed_trace analyzed;
    build_gpu_trace("x1", step, 4, "", &analyzed);
    ebb_drop_problem problem;
    ebb_drop_problem_init(&problem, &analyzed.cycle);
    int64_t *limits_bytes = EBB_NEW(int64_t, problem.op_count);
    for (uint32_t op = 0; op < problem.op_count; op++)
        limits_bytes[op] = 17 * EBB_MIB;
    ebb_drop_annealer annealer;
    ebb_drop_annealer_init(&annealer, &problem, 0);
    EXPECT(ebb_anneal_drops(&annealer, &(ebb_drop_round){limits_bytes, 1e3, 0, INT64_MAX, false}));
    EXPECT(!ebb_anneal_drops(&annealer, &(ebb_drop_round){limits_bytes, 1e3, 0, INT64_MAX, true}));
    EXPECT(annealer.set.replay_count == 2 * (size_t)(LAYERS - 1));
    ebb_drop_annealer_free(&annealer);
    free(limits_bytes);
    ebb_drop_problem_free(&problem);
    ebb_analyzed_trace_free(&analyzed);
}
END_TEST

/* Tries every choice for the blocks from this one on. */
static int64_t least_replay_ns(workbench *w, uint32_t block, int64_t limit_bytes) {
    if (block == w->problem.cycle->blocks.count) {
        ebb_drop_set_update(&w->set);
        return w->set.conflicts || modelled_peak_bytes(w) > limit_bytes ? INT64_MAX
                                                                        : w->set.replay_ns;
    }
    if (w->problem.blocks[block].creator == EBB_NONE)
        return least_replay_ns(w, block + 1, limit_bytes);
    int64_t least_ns = INT64_MAX;
    for (uint32_t nth = 0, after; nth <= w->problem.cycle->blocks.at[block].use_count; nth++)
        if (find_release(&w->problem, block, nth, &after)) {
            ebb_drop_set_release(&w->set, block, after);
            int64_t own_ns = least_replay_ns(w, block + 1, limit_bytes);
            least_ns = EBB_MIN(least_ns, own_ns);
        }
    return least_ns;
}

START_TEST(annealing_nearly_always_finds_the_optimum_of_a_small_step) {
    int feasible = 0, optimal = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        workbench w;
        open_workbench(&w, seed, 8, false);
        int64_t limit_bytes = w.problem.peak_bytes - (int64_t)((2 + seed % 6) * EBB_MIB);
        int64_t least_ns = least_replay_ns(&w, 0, limit_bytes);
        if (least_ns != INT64_MAX) {
            ebb_rebuild_bounds bounds;
            ebb_rebuild_bounds_find(w.problem.cycle, NULL, &bounds);
            EXPECT(ebb_added_time_bound_ns(&bounds, (uint64_t)limit_bytes) <= (double)least_ns + 1);
            ebb_drop_annealer annealer;
            ebb_drop_annealer_init(&annealer, &w.problem, seed);
            for (uint32_t op = 0; op < w.problem.op_count; op++)
                w.no_limits[op] = limit_bytes;
            feasible++;
            optimal += !ebb_anneal_drops(
                           &annealer, &(ebb_drop_round){w.no_limits, 1e3, 1e7, INT64_MAX, true}) &&
                       annealer.set.replay_ns == least_ns;
            ebb_drop_annealer_free(&annealer);
        }
        close_workbench(&w);
    }
    ck_assert_int_ge(feasible, 20);
    ck_assert_int_ge(optimal, feasible * 9 / 10);
}
END_TEST

enum { BUDGETS = 5, QUICK_SEEDS = 4 };

static ebb_comparison compare(const ebb_analyzed_trace *analyzed, const uint64_t *budgets_bytes,
                              size_t count, const char *swap, bool recompute) {
    ebb_planner_config config = {budgets_bytes,
                                 count,
                                 *budgets_bytes ? INFINITY : 0.1,
                                 UINT64_MAX,
                                 .time_limit_ns = INT64_MAX / 8,
                                 .link = {{8 * RATE, 6 * RATE}, {6 * RATE, 5 * RATE}, 5000},
                                 .swap = swap,
                                 .place = "search",
                                 .winner_only = count == 1,
                                 .work_ns = 60000000,
                                 .recompute = recompute};
    ebb_comparison comparison;
    ebb_error err;
    ck_assert_msg(ebb_compare_strategies(analyzed, &config, &comparison, &err) == EBB_OK, "%s",
                  err.message);
    return comparison;
}

static int64_t best_step_ns(const ebb_comparison *comparison, uint64_t budget_bytes) {
    EBB_EACH (result, comparison->results)
        if (result->fits && result->plan.budget_bytes == budget_bytes)
            return result->plan.step_ns;
    return INT64_MAX;
}

START_TEST(plans_are_repeatable_monotonic_bounded_and_no_worse_than_swapping) {
    ebb_analyzed_trace analyzed;
    build_random_training((uint64_t)_i, 30, &analyzed);
    uint64_t budgets_bytes[BUDGETS];
    for (size_t i = 0; i < BUDGETS; i++)
        budgets_bytes[i] = analyzed.trace.peak_load_bytes * (5 + i) / 10;
    ebb_comparison both = compare(&analyzed, budgets_bytes, BUDGETS, "search", true),
                   again = compare(&analyzed, budgets_bytes, BUDGETS, "search", true),
                   swapping = compare(&analyzed, budgets_bytes, BUDGETS, "search", false);
    EXPECT(both.results.count == again.results.count);
    for (size_t i = 0; i < both.results.count; i++) {
        const ebb_strategy_result *result = &both.results.at[i];
        EXPECT(result->plan.step_ns == again.results.at[i].plan.step_ns);
        EXPECT(result->plan.footprint_bytes == again.results.at[i].plan.footprint_bytes);
        EXPECT(result->plan.bound_bytes <= result->plan.load_bytes);
        EXPECT(result->plan.load_bytes <= result->plan.footprint_bytes);
        EXPECT(result->added_bound_ns <= ebb_added_ns(&result->plan));
    }
    bool gains = false;
    for (size_t i = 0; i < BUDGETS; i++) {
        int64_t step_ns = best_step_ns(&both, budgets_bytes[i]);
        EXPECT(step_ns <= best_step_ns(&swapping, budgets_bytes[i]));
        EXPECT(!i || step_ns <= best_step_ns(&both, budgets_bytes[i - 1]));
        gains |= step_ns < best_step_ns(&swapping, budgets_bytes[i]);
    }
    EXPECT(gains || _i >= QUICK_SEEDS); /* so that the comparison is not idle */
    ebb_comparison_free(&both);
    ebb_comparison_free(&again);
    ebb_comparison_free(&swapping);
    ebb_analyzed_trace_free(&analyzed);
}
END_TEST

START_TEST(the_smallest_plan_keeps_to_the_slowdown_and_is_no_larger_than_by_swapping) {
    ebb_analyzed_trace analyzed;
    build_random_training((uint64_t)_i, 30, &analyzed);
    ebb_comparison both = compare(&analyzed, &(uint64_t){0}, 1, NULL, true),
                   swapping = compare(&analyzed, &(uint64_t){0}, 1, NULL, false);
    EXPECT((double)ebb_added_ns(&both.winner->plan) <= 0.1 * (double)analyzed.cycle.step_ns);
    EXPECT(both.winner->plan.footprint_bytes <= swapping.winner->plan.footprint_bytes);
    EXPECT(both.winner->plan.bound_bytes <= both.winner->plan.footprint_bytes);
    ebb_comparison_free(&both);
    ebb_comparison_free(&swapping);
    ebb_analyzed_trace_free(&analyzed);
}
END_TEST

START_TEST(the_lowest_budget_of_recomputation_alone_can_be_met) {
    ebb_analyzed_trace analyzed;
    build_random_training((uint64_t)_i, 30, &analyzed);
    ebb_comparison missed = compare(&analyzed, &(uint64_t){1}, 1, "none", true);
    uint64_t bytes = ebb_smallest_result(&missed)->plan.footprint_bytes;
    ebb_comparison met = compare(&analyzed, &bytes, 1, "none", true);
    EXPECT(!missed.winner && met.winner && met.winner->plan.rebuilds);
    EXPECT(!met.winner->plan.swaps.count);
    ebb_comparison_free(&missed);
    ebb_comparison_free(&met);
    ebb_analyzed_trace_free(&analyzed);
}
END_TEST

/* A busy machine can make any op look very slow. */
START_TEST(the_lowest_budget_of_a_chain_does_not_depend_on_its_times) {
    ebb_analyzed_trace analyzed;
    build_gpu_trace(
        "x1",
        "(x a1 ^a +) (a b1 ^b +) (b c1 ^c +) (c d1 ^d +) (d e1 ^e +) (e f1 ^f +) "
        "(f g1 ^g +) (g h1 ^h +) (h) -h (g) -g (f) -f (e) -e (d) -d (c) -c (b) -b (a) -a |",
        4, "", &analyzed);
    ebb_comparison even = compare(&analyzed, &(uint64_t){1}, 1, "none", true);
    uint64_t bytes = ebb_smallest_result(&even)->plan.footprint_bytes, random = (uint64_t)_i;
    ebb_comparison_free(&even);
    EBB_EACH (op, analyzed.cycle.ops) {
        int64_t delay_ns = INT64_C(1000) << below(&random, 24);
        op->duration_ns += delay_ns;
        analyzed.cycle.step_ns += delay_ns;
    }
    ebb_comparison uneven = compare(&analyzed, &bytes, 1, "none", true);
    EXPECT(uneven.winner && uneven.winner->plan.rebuilds);
    ebb_comparison_free(&uneven);
    ebb_analyzed_trace_free(&analyzed);
}
END_TEST

/* b and c come from a, which the program frees. Keeping a would save only half as much. */
START_TEST(rebuilds_that_share_a_chain_pay_for_it_once) {
    ebb_analyzed_trace analyzed;
    build_trace("x1",
                "a8 ([mm] x ^a) b8 ([sin] a ^b) c8 ([cos] a ^c) -a p23 (^p) -p (b ^x) (c ^x) -b -c",
                1, &analyzed);
    ebb_comparison found = compare(&analyzed, &(uint64_t){25 * EBB_MIB}, 1, "none", true);
    EXPECT(found.winner);
    ck_assert_int_eq(ebb_recompute_ns(&found.winner->plan), 3000000);
    ck_assert_uint_eq(ebb_recomputed_bytes(&found.winner->plan), 16 * EBB_MIB);
    ebb_comparison_free(&found);
    ebb_analyzed_trace_free(&analyzed);
}
END_TEST

START_TEST(the_maximum_flow_equals_the_least_cut) {
    enum { NODES = 8 };
    uint64_t random = (uint64_t)_i;
    double capacities[NODES][NODES], least = INFINITY;
    ebb_flow_graph graph = ebb_flow_graph_new(NODES);
    for (uint32_t from = 0; from < NODES; from++)
        for (uint32_t to = 0; to < NODES; to++)
            ebb_flow_add_edge(&graph, from, to,
                              capacities[from][to] = below(&random, 2) * below(&random, 20));
    for (unsigned side = 1 << EBB_FLOW_SOURCE; side < 1 << NODES; side += 4) {
        double cut = 0;
        for (uint32_t from = 0; from < NODES; from++)
            for (uint32_t to = 0; to < NODES; to++)
                cut += side >> from & ~side >> to & 1 ? capacities[from][to] : 0;
        least = fmin(least, cut);
    }
    ck_assert_double_eq(ebb_flow_augment(&graph, UINT64_MAX), least);
    ebb_flow_graph_free(&graph);
}
END_TEST

void add_rebuild_search_tests(TCase *tests) {
    tcase_add_loop_test(tests,
                        any_drops_without_conflicts_are_valid_as_modelled_and_above_the_bound, 0,
                        seeds(80, 2000));
    tcase_add_loop_test(tests, segments_of_any_size_give_a_valid_plan, 0, seeds(40, 1000));
    tcase_add_test(tests, checkpoints_reach_the_load_of_gradient_checkpointing);
    tcase_add_test(tests, annealing_nearly_always_finds_the_optimum_of_a_small_step);
    tcase_add_loop_test(tests, plans_are_repeatable_monotonic_bounded_and_no_worse_than_swapping, 0,
                        seeds(QUICK_SEEDS, 60));
    tcase_add_loop_test(tests,
                        the_smallest_plan_keeps_to_the_slowdown_and_is_no_larger_than_by_swapping,
                        0, seeds(QUICK_SEEDS, 60));
    tcase_add_loop_test(tests, the_lowest_budget_of_recomputation_alone_can_be_met, 0,
                        seeds(QUICK_SEEDS, 60));
    tcase_add_loop_test(tests, the_lowest_budget_of_a_chain_does_not_depend_on_its_times, 0,
                        seeds(10, 200));
    tcase_add_test(tests, rebuilds_that_share_a_chain_pay_for_it_once);
    tcase_add_loop_test(tests, the_maximum_flow_equals_the_least_cut, 0, 20);
}
