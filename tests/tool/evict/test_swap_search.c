/* The `search` selection strategy. The planner validates every plan that it returns. */
#include "support/unit/random_program.h"
#include "support/unit/suites.h"
#include "support/unit/trace_builder.h"
#include "tool/evict/autoswap/selector.h"
#include "tool/evict/lengthen_swaps.h"
#include "tool/evict/search/anneal.h"
#include "tool/evict/search/greedy.h"
#include "tool/evict/search/selector_orders.h"
#include "tool/place/place.h"
#include "tool/plan/compile.h"
#include "tool/sim/memory_loads.h"
#include "tool/sim/replay.h"

#include <math.h>
#include <sched.h>
#include <string.h>

/* A training-like or an unstructured trace, with or without copies of its own. Returns a link on
 * which copies take about as long as ops. */
static ebb_link analyze_random_trace(int index, uint64_t *random, ebb_analyzed_trace *analyzed) {
    ebb_link link = {{4 * RATE, 3 * RATE}, {4 * RATE, 3 * RATE}, 50000};
    if (index % 2) {
        build_random_trace(random, 20, 24, analyzed);
    } else {
        program p = program_make(ebb_random(random), true);
        program_analyze(&p, 4, analyzed);
        free(p.step.at);
        link = config_at(NULL, NULL, true).link;
    }
    if (index / 2 % 2)
        add_copies_at_random(random, 6, &analyzed->cycle);
    return link;
}

static void check_schedule(ebb_annealer *a, const ebb_link *link) {
    const ebb_cycle *cycle = a->solution.problem->cycle;
    double stall_ns = ebb_copy_scheduler_run(&a->scheduler, a->moves.limit_bytes);
    ebb_schedule schedule = {ebb_copy_scheduler_swaps(&a->scheduler), 0};
    EBB_EACH (swap, schedule.swaps)
        EXPECT(swap->out_after < swap->out_by && swap->out_by <= swap->in_after &&
               swap->in_after < swap->in_by);
    double step_ns = ebb_replay(cycle, &schedule.swaps, link, NULL);
    uint64_t load_bytes = ebb_resident_peak_bytes(cycle, &schedule.swaps, false);
    EXPECT(load_bytes <= (uint64_t)a->moves.limit_bytes);
    EXPECT(!a->scheduler.exact || step_ns <= (double)cycle->step_ns + stall_ns + 0.01);
    ebb_lengthen_swaps(cycle, link, &schedule);
    EXPECT(llround(schedule.step_ns) <= llround(step_ns));
    EXPECT(schedule.step_ns == ebb_replay(cycle, &schedule.swaps, link, NULL));
    EXPECT(ebb_resident_peak_bytes(cycle, &schedule.swaps, false) <= load_bytes);
    free(schedule.swaps.at);
}

START_TEST(every_move_keeps_the_limit_and_can_be_undone) {
    uint64_t random = (uint64_t)_i;
    ebb_analyzed_trace s;
    ebb_link link = analyze_random_trace(_i, &random, &s);
    ebb_eviction_problem problem;
    ebb_eviction_problem_init(&problem, &s.cycle, &link, UINT64_MAX);
    ebb_annealer *a = ebb_annealer_new(&problem, 1, random);
    ebb_solve_greedily(&a->solution, problem.peak_bytes * (30 + below(&random, 60)) / 100,
                       below(&random, EBB_GREEDY_RULES));
    a->moves.limit_bytes = ebb_load_tree_peak(&a->solution.loads);
    ebb_evictions before = {0};
    for (int move = 0; move < 300; move++) {
        check_schedule(a, &link);
        ebb_move_note_stalls(&a->moves, &a->scheduler);
        ebb_evictions_assign(&before, &a->solution.evictions);
        if (ebb_move_random(&a->moves) && below(&random, 4))
            continue;
        ebb_move_undo(&a->moves);
        EXPECT(before.count == a->solution.evictions.count &&
               memcmp(before.at, a->solution.evictions.at, before.count * sizeof *before.at) == 0);
    }
    ebb_solution_set(&a->solution, &(ebb_evictions){0});
    ck_assert(ebb_load_tree_peak(&a->solution.loads) == problem.peak_bytes &&
              !a->solution.window_pages);
    free(before.at);
    ebb_annealer_free(a);
    ebb_eviction_problem_free(&problem);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* Op 3 would wait 2 ms for b. Op 1 may as well wait for a first, since b follows at once. */
START_TEST(a_wait_moves_earlier_when_that_costs_nothing) {
    ebb_analyzed_trace s;
    build_trace("", "a1 b3 (ab) () () () () () () () () (a) (b) -a -b", 1, &s);
    ebb_schedule schedule = {{0}, 0};
    EBB_PUSH(schedule.swaps, {0, 0, 2, 3, 9});
    EBB_PUSH(schedule.swaps, {1, 0, 3, 3, 10});
    ebb_lengthen_swaps(&s.cycle, &simple_link, &schedule);
    ck_assert_double_eq_tol(schedule.step_ns, 13e6, 1e-3);
    ebb_swap expected[] = {{0, 0, 1, 5, 9}, {1, 0, 3, 6, 10}};
    ck_assert(memcmp(schedule.swaps.at, expected, sizeof expected) == 0);
    free(schedule.swaps.at);
    ebb_analyzed_trace_free(&s);
}
END_TEST

static ebb_plan plan_step(const char *step, uint64_t budget_mib, ebb_analyzed_trace *s,
                          ebb_comparison *c) {
    uint64_t budget_bytes = budget_mib * EBB_MIB;
    ebb_planner_config config = config_at(&budget_bytes, NULL, true);
    config.link = simple_link;
    build_trace("", step, 1, s);
    compare(s, &config, c);
    ck_assert_ptr_nonnull(c->winner);
    return c->winner->plan;
}

START_TEST(any_idle_interval_may_be_used) {
    static const struct {
        const char *step;
        uint64_t budget_mib, swaps;
    } cases[] = {
        /* Twice for one block; across the step's end; before the first use; never used. */
        {"a1 (a) () p4 (p) -p () (a) () q3 r1 (qr) -q -r () (a) -a", 4, 2},
        {"w1 p4 (p) -p () (w) ()", 4, 1},
        {"a1 b1 (b) -b () p4 (p) -p () (a) -a", 4, 1},
        {"w1 b1 (b) -b () p4 (p) -p () ()", 4, 1},
        /* The large block must come in ahead of the small one, though it is needed later. */
        {"a5 (a) () () () () () p6 (p) -p b1 (b) () q1 (q) -q () () () (b) -b (a) -a", 6, 2},
    };
    ebb_analyzed_trace s;
    ebb_comparison c;
    ebb_plan plan = plan_step(cases[_i].step, cases[_i].budget_mib, &s, &c);
    ck_assert_uint_eq(plan.swaps.count, cases[_i].swaps);
    ck_assert_int_eq(plan.stall_ns, 0);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* Swapping all that is idle would round the small blocks up to pages, and raise the peak. */
START_TEST(padding_does_not_hide_a_saving) {
    ebb_analyzed_trace s;
    ebb_comparison c;
    build_trace(
        "",
        "w8 (w) () () () () () () () () a1 b1 c1 d1 p20 (abcdp) -p () () (abcd) -a -b -c -d "
        "() () () () () () (w) -w",
        1, &s);
    s.cycle.page_bytes = 4 * EBB_MIB;
    uint64_t no_budget = 0;
    ebb_planner_config config = config_at(&no_budget, NULL, true);
    config.link = simple_link;
    config.max_slowdown = 0;
    compare(&s, &config, &c);
    ck_assert_uint_eq(c.winner->plan.footprint_bytes, 24 * EBB_MIB);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(a_gpu_block_is_not_evicted_before_its_first_use) {
    ebb_analyzed_trace s;
    ebb_eviction_problem problem;
    build_gpu_trace("w8", "a8 b1 (b) -b () p9 (p) -p () (a) -a |", 4, "", &s);
    ebb_eviction_problem_init(&problem, &s.cycle, &simple_link, UINT64_MAX);
    ck_assert_uint_eq(problem.intervals.count, 0);
    ebb_eviction_problem_free(&problem);
    ebb_analyzed_trace_free(&s);
}
END_TEST

static void prefer_small(ebb_candidate_set *set, ebb_candidate_round round, double *scores) {
    for (size_t i = round.begin; i < round.end; i++)
        scores[i] = -(double)set->candidates.at[i].size_bytes;
}

/* All three blocks are idle across the peak, and evicting any one meets the limit. Every greedy
 * rule prefers a block that is idle for longer, but the smallest costs the least copying. */
START_TEST(a_selector_can_give_the_search_its_starting_solution) {
    ebb_analyzed_trace s;
    ebb_eviction_problem problem;
    build_trace(
        "",
        "a3 b2 c1 (a) (b) () () () () (c) () () p9 (p) -p () () (c) () () () () (b) (a) -a -b -c",
        1, &s);
    ebb_eviction_problem_init(&problem, &s.cycle, &simple_link, UINT64_MAX);
    const ebb_selector selector = {"small", prefer_small, .seeds_search = _i};
    ebb_add_selector_orders(&problem, (const ebb_selector *[]){&selector}, 1, INT64_MAX);
    ebb_annealer *a = ebb_annealer_new(&problem, 1, 0);
    ebb_saved_solution start = {0};
    ebb_anneal_start(a, 14 * EBB_MIB, &start);
    ebb_schedule schedule = ebb_saved_solution_schedule(a, &start);
    ck_assert_uint_eq(schedule.swaps.count, 1);
    ck_assert_int_eq(schedule.swaps.at->block == block_of(&s.cycle, 1), selector.seeds_search);
    ck_assert_double_eq_tol(schedule.step_ns, (double)s.cycle.step_ns, 1e-3);
    free(schedule.swaps.at);
    free(start.evictions.at);
    ebb_annealer_free(a);
    ebb_eviction_problem_free(&problem);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(a_selectors_order_gives_a_valid_schedule) {
    uint64_t random = (uint64_t)_i;
    ebb_analyzed_trace s;
    ebb_link link = analyze_random_trace(_i, &random, &s);
    ebb_eviction_problem problem;
    ebb_eviction_problem_init(&problem, &s.cycle, &link, UINT64_MAX);
    ebb_selector selector = ebb_selector_rank_sum;
    selector.seeds_search = true;
    ebb_add_selector_orders(&problem, (const ebb_selector *[]){&selector}, 1, INT64_MAX);
    ck_assert_uint_eq(problem.selector_orders.count, 1);
    ebb_annealer *a = ebb_annealer_new(&problem, 1, random);
    ebb_solve_in_order(&a->solution, problem.peak_bytes * (30 + below(&random, 60)) / 100,
                       problem.selector_orders.at);
    a->moves.limit_bytes = ebb_load_tree_peak(&a->solution.loads);
    check_schedule(a, &link);
    ebb_annealer_free(a);
    ebb_eviction_problem_free(&problem);
    ebb_analyzed_trace_free(&s);
}
END_TEST

static ebb_planner_config random_config(int index, uint64_t *random, ebb_analyzed_trace *s,
                                        uint64_t *budget_bytes) {
    ebb_planner_config config = config_at(budget_bytes, NULL, false);
    config.link = analyze_random_trace(index, random, s);
    config.seed = ebb_random(random);
    *budget_bytes = below(random, 2) * s->trace.peak_load_bytes * (55 + below(random, 40)) / 100;
    if (!*budget_bytes || below(random, 4) == 0)
        config.max_slowdown = below(random, 40) / 100.0;
    if (below(random, 3) == 0)
        config.host_budget_bytes = s->trace.peak_load_bytes * (10 + below(random, 40)) / 100;
    return config;
}

START_TEST(the_search_wins_within_every_limit) {
    uint64_t random = (uint64_t)_i, budget_bytes;
    ebb_analyzed_trace s;
    ebb_comparison c;
    ebb_planner_config config = random_config(_i, &random, &s, &budget_bytes);
    compare(&s, &config, &c);
    const ebb_strategy_result *search = c.results.at;
    while (strcmp(search->plan.swap_name, "search") != 0 ||
           strcmp(search->plan.place_name, "search") != 0)
        search++;
    EBB_EACH (result, c.results) {
        const ebb_plan *plan = &result->plan;
        EXPECT(plan->bound_bytes <= plan->footprint_bytes &&
               result->stall_bound_ns <= plan->stall_ns);
        EXPECT(plan->host_bytes <= config.host_budget_bytes);
        EXPECT((double)plan->stall_ns <= config.max_slowdown * (double)s.cycle.step_ns + 1e-3);
        if (budget_bytes && result->fits && !result->baseline)
            EXPECT(search->fits && search->plan.step_ns <= plan->step_ns);
        else if (!budget_bytes && !result->baseline)
            EXPECT(search->plan.footprint_bytes <= plan->footprint_bytes);
    }
    ck_assert(!c.timed_out);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(no_published_strategy_does_better_by_itself) {
    uint64_t random = (uint64_t)_i + 1000, budget_bytes;
    ebb_analyzed_trace s;
    ebb_comparison search, alone;
    ebb_planner_config config = random_config(_i, &random, &s, &budget_bytes);
    config.winner_only = true;
    compare(&s, &config, &search);
    for (size_t i = 0; i < (size_t)EBB_SELECTOR_COUNT * EBB_PLACER_COUNT; i++) {
        config.swap = ebb_selectors[i / EBB_PLACER_COUNT]->name;
        config.place = ebb_placers[i % EBB_PLACER_COUNT]->name;
        compare(&s, &config, &alone);
        EXPECT(search.winner || !alone.winner);
        if (alone.winner && budget_bytes)
            EXPECT(search.winner->plan.step_ns <= alone.winner->plan.step_ns);
        else if (alone.winner)
            EXPECT(search.winner->plan.footprint_bytes <= alone.winner->plan.footprint_bytes);
        ebb_comparison_free(&alone);
    }
    ebb_comparison_free(&search);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(a_larger_budget_is_never_slower) {
    uint64_t random = (uint64_t)_i, budgets_bytes[6] = {0};
    ebb_analyzed_trace s;
    ebb_comparison c;
    ebb_planner_config config = config_at(budgets_bytes, "search", false);
    config.link = analyze_random_trace(_i, &random, &s);
    config.place = "search";
    config.budget_count = EBB_LENGTH(budgets_bytes);
    for (size_t i = 0; i < config.budget_count; i++)
        budgets_bytes[i] = s.trace.peak_load_bytes * (70 + 2 * i) / 100;
    compare(&s, &config, &c);
    ck_assert_uint_eq(c.results.count, config.budget_count);
    for (const ebb_strategy_result *r = c.results.at; r + 1 < c.results.at + c.results.count; r++)
        EXPECT(!r->fits || (r[1].fits && r[1].plan.step_ns <= r->plan.step_ns));
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

static const ebb_plan *chosen_plan(const ebb_analyzed_trace *s, ebb_planner_config config,
                                   uint64_t budget_bytes, double max_slowdown, ebb_comparison *c) {
    config.budgets_bytes = &budget_bytes;
    config.max_slowdown = max_slowdown;
    compare(s, &config, c);
    return c->winner ? &c->winner->plan : NULL;
}

/* Some programs get an op that needs most of the peak at once, or all of it, as an optimizer's over
 * lists does. No swapping can then lower the footprint past that op's. */
START_TEST(no_choice_is_slower_than_another_plan_and_no_smaller) {
    uint64_t random = (uint64_t)_i + 2000;
    ebb_analyzed_trace s;
    ebb_comparison c;
    ebb_planner_config config = config_at(NULL, NULL, false);
    config.link = analyze_random_trace(_i, &random, &s);
    if (ebb_is_recording(s.cycle.source))
        s.cycle.widest_op_bytes = s.trace.peak_load_bytes * (70 + 15 * below(&random, 3)) / 100;
    uint64_t budget_bytes = _i % 3 ? 0 : s.trace.peak_load_bytes * (75 + below(&random, 30)) / 100;
    double max_slowdown = below(&random, 2) ? INFINITY : below(&random, 100) / 100.0;
    const ebb_plan *chosen = chosen_plan(&s, config, budget_bytes, max_slowdown, &c);
    EBB_EACH (other, c.results)
        EXPECT(!chosen || other->baseline || other->plan.step_ns >= chosen->step_ns ||
               other->plan.footprint_bytes > chosen->footprint_bytes);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* One op needs 103 MiB, with the pages that its blocks may straddle, and the peak is 118. Swapping
 * a and b only delays the launches, by 6 us a MiB. Swapping c would lower the load, but not the
 * footprint. */
START_TEST(the_smallest_plan_swaps_no_more_than_lowers_its_footprint) {
    ebb_analyzed_trace s;
    ebb_comparison c;
    build_gpu_trace("w25 x25 a8 b8 c2",
                    "(ab) () () () () () () () () () () () () () () () () (c) p50 (^w^xp) -p "
                    "(c) () () () () () () () () () () () () () () () () |",
                    4, "", &s);
    ebb_planner_config config = config_at(NULL, NULL, true);
    config.link = simple_link;
    const ebb_plan *plan = chosen_plan(&s, config, 0, INFINITY, &c);
    ck_assert_uint_lt(plan->footprint_bytes, s.trace.peak_load_bytes);
    ck_assert_int_eq(plan->stall_ns, INT64_C(6000) * 16);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* Swapping c would take a little off the spare room, and leave the footprint above the peak. */
START_TEST(no_step_is_slowed_for_a_footprint_above_the_peak) {
    ebb_analyzed_trace s;
    ebb_comparison c;
    build_gpu_trace("w100 x100 c5", "(c) p200 (^w^xp) -p (c) |", 4, "", &s);
    ebb_planner_config config = config_at(NULL, NULL, true);
    config.link = simple_link;
    ck_assert_uint_eq(chosen_plan(&s, config, 0, INFINITY, &c)->swaps.count, 0);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* Expandable segments hold these blocks without a byte to spare. In the second step, one op uses
 * them all. */
START_TEST(no_margin_takes_placement_above_expandable_segments) {
    static const char *const steps[] = {
        "a20 (w^a) b20 (x^b) (a^w) (b^x) -a -b |",
        "a20 (w^a) b20 (x^b) (ab^w^x) -a -b |",
    };
    ebb_analyzed_trace s;
    ebb_comparison c;
    ebb_compiled_plan *script;
    ebb_error err;
    build_gpu_trace("w20 x20", steps[_i], 4, "", &s);
    ck_assert_uint_eq(s.cycle.max_footprint_bytes, 80 * EBB_MIB);
    compare_at(&s, 0, "none", true, &c);
    ck_assert_uint_eq(c.winner->plan.footprint_bytes, 80 * EBB_MIB);
    ck_assert_int_eq(ebb_plan_compile(&c.winner->plan, &script, &err), EBB_OK);
    ck_assert_uint_eq(script->footprint_bytes, 80 * EBB_MIB);
    free(script);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

#define SAME_ITEMS(a, b)                                                                           \
    ((a).count == (b).count &&                                                                     \
     (!(a).count || memcmp((a).at, (b).at, (a).count * sizeof *(a).at) == 0))

START_TEST(a_seed_gives_one_plan_on_any_cores) {
    uint64_t random = (uint64_t)_i, budget_bytes;
    ebb_analyzed_trace s;
    ebb_comparison many, one;
    ebb_planner_config config = random_config(_i, &random, &s, &budget_bytes);
    config.winner_only = true;
    compare(&s, &config, &many);
    cpu_set_t all, single;
    CPU_ZERO(&single);
    CPU_SET((size_t)sched_getcpu(), &single);
    ck_assert(!sched_getaffinity(0, sizeof all, &all) &&
              !sched_setaffinity(0, sizeof single, &single));
    compare(&s, &config, &one);
    ck_assert(!sched_setaffinity(0, sizeof all, &all));
    const ebb_plan *a = &many.results.at->plan, *b = &one.results.at->plan;
    ck_assert(SAME_ITEMS(a->swaps, b->swaps) && SAME_ITEMS(a->extents, b->extents));
    ebb_comparison_free(&many);
    ebb_comparison_free(&one);
    ebb_analyzed_trace_free(&s);
}
END_TEST

void add_swap_search_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_move_keeps_the_limit_and_can_be_undone, 0, 100);
    tcase_add_test(tests, a_wait_moves_earlier_when_that_costs_nothing);
    tcase_add_loop_test(tests, any_idle_interval_may_be_used, 0, 5);
    tcase_add_test(tests, padding_does_not_hide_a_saving);
    tcase_add_test(tests, a_gpu_block_is_not_evicted_before_its_first_use);
    tcase_add_loop_test(tests, a_selector_can_give_the_search_its_starting_solution, 0, 2);
    tcase_add_loop_test(tests, a_selectors_order_gives_a_valid_schedule, 0, 100);
    tcase_add_loop_test(tests, the_search_wins_within_every_limit, 0, seeds(15, 30));
    tcase_add_loop_test(tests, no_published_strategy_does_better_by_itself, 0, seeds(5, 10));
    tcase_add_loop_test(tests, a_larger_budget_is_never_slower, 0, 4);
    tcase_add_loop_test(tests, no_choice_is_slower_than_another_plan_and_no_smaller, 0,
                        seeds(9, 60));
    tcase_add_test(tests, the_smallest_plan_swaps_no_more_than_lowers_its_footprint);
    tcase_add_test(tests, no_step_is_slowed_for_a_footprint_above_the_peak);
    tcase_add_loop_test(tests, no_margin_takes_placement_above_expandable_segments, 0, 2);
    tcase_add_loop_test(tests, a_seed_gives_one_plan_on_any_cores, 0, seeds(4, 8));
}
