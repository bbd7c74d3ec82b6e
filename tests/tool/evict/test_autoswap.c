/* The load tree, and AutoSwap's selectors and scheduling modes. */
#include "support/unit/random_program.h"
#include "support/unit/suites.h"
#include "support/unit/trace_builder.h"
#include "tool/evict/autoswap/gaussian_process.h"
#include "tool/evict/autoswap/scheduler.h"
#include "tool/evict/lengthen_swaps.h"
#include "tool/sim/memory_loads.h"

#include <math.h>

START_TEST(the_load_tree_agrees_with_an_array) {
    uint64_t random = (uint64_t)_i;
    uint32_t count = 1 + below(&random, 40);
    int64_t model[40] = {0};
    for (uint32_t i = 0; i < count; i++)
        model[i] = 1000 + below(&random, 100);
    ebb_load_tree tree = ebb_load_tree_make(model, count);
    for (int round = 0; round < 300; round++) {
        uint32_t from = below(&random, 3 * (uint64_t)count), to = from + below(&random, count + 1);
        int64_t change = (int64_t)below(&random, 21) - 10, limit = 1000 + below(&random, 120),
                peak = 0;
        uint32_t first = to, last = from;
        ebb_load_tree_add(&tree, from, to, change);
        for (uint32_t i = from; i < to; i++)
            if ((model[i % count] += change) > limit) {
                first = EBB_MIN(first, i);
                last = i + 1;
            }
        for (uint32_t i = 0; i < count; i++)
            peak = EBB_MAX(peak, model[i]);
        EXPECT(ebb_load_tree_peak(&tree) == peak);
        EXPECT(ebb_load_tree_first_above(&tree, from, to, limit) == first);
        EXPECT(ebb_load_tree_last_above(&tree, from, to, limit) == last);
    }
    ebb_load_tree_free(&tree);
}
END_TEST

/* Across the peak, a (1 MiB) is idle for 9 ops, b (2 MiB) for 8 and c (3 MiB) for 1. */
START_TEST(scores_are_the_published_ones) {
    ebb_analyzed_trace s;
    ebb_candidate_set set;
    build_trace("", "a1 b2 c3 (a) (b) () () (c) p9 (p) -p (c) () () () (ab) -a -b -c", 1, &s);
    ebb_candidate_set_init(&set, &s.cycle, &simple_link, INT64_MAX);
    ck_assert_uint_eq(set.rounds.at[0].end, 3);
    ck_assert_uint_eq(set.lowest_bytes, 9 * EBB_MIB);
    double mib = EBB_MIB;
    const struct {
        const ebb_selector *selector;
        double scores[3];
    } cases[] = {
        {&ebb_selector_doa, {7e6, 4e6, -5e6}},
        {&ebb_selector_aoa, {7e6 * mib, 8e6 * mib, -5e6 / (3 * mib)}},
        /* Two ticks an op, and one each for p's birth and death; the load is 15 MiB for three. */
        {&ebb_selector_wdoa, {(20 * 6 + 27) * mib, (18 * 6 + 27) * mib, (4 * 6 + 27) * mib}},
        {&ebb_selector_swdoa, {(20 * 6 + 27) * mib, (18 * 5 + 27) * mib, (4 * 3 + 27) * mib}},
        {&ebb_selector_rank_sum, {-1, -2, -6}},
    };
    for (size_t i = 0; i < EBB_LENGTH(cases); i++)
        for (size_t k = 0; k < 3; k++)
            ck_assert_double_eq_tol(ebb_selector_scores(&set, cases[i].selector)[k],
                                    cases[i].scores[k], 1e-3);
    ebb_selection chosen =
        ebb_select_by_score(&set, ebb_selector_scores(&set, &ebb_selector_doa), 13 * EBB_MIB);
    ck_assert_uint_eq(chosen.count, 2);
    ebb_selection_prune(&set, &chosen, 13 * EBB_MIB);
    ck_assert(chosen.count == 1 && chosen.at[0] == 1);
    free(chosen.at);
    ebb_candidate_set_free(&set);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(the_gaussian_process_finds_a_minimum) {
    uint64_t random = (uint64_t)_i;
    ebb_gp_samples samples = {0};
    double best = INFINITY;
    for (; samples.count < EBB_GP_MAX_SAMPLES; samples.count++) {
        ebb_gp_point *point = &samples.points[samples.count];
        if (samples.count < EBB_GP_DIMENSIONS)
            point->at[samples.count] = 1;
        else
            *point = ebb_gp_suggest(&samples, 0.5, &random);
        for (size_t i = 0; i < EBB_GP_DIMENSIONS; i++)
            samples.costs[samples.count] += (double)(i + 1) * point->at[i];
        best = fmin(best, samples.costs[samples.count]);
    }
    ck_assert_double_lt(best, -7.5); /* the least is -10; one random point in 700 is this good */
}
END_TEST

static uint64_t resident_bytes(const ebb_analyzed_trace *s, const ebb_schedule *schedule) {
    return ebb_resident_peak_bytes(&s->cycle, &schedule->swaps, false);
}

START_TEST(one_mode_never_stalls_and_the_other_keeps_the_limit) {
    uint64_t random = (uint64_t)_i;
    program p = program_make(random, true);
    ebb_analyzed_trace s;
    ebb_candidate_set set;
    program_analyze(&p, 4, &s);
    if (_i >= 60)
        add_copies_at_random(&random, 10, &s.cycle);
    ebb_candidate_set_init(&set, &s.cycle, &simple_link, INT64_MAX);
    uint64_t limit_bytes =
        set.lowest_bytes + below(&random, s.trace.peak_load_bytes - set.lowest_bytes);
    double *scores = EBB_NEW(double, set.candidates.count), best_single_ns = INFINITY;
    for (size_t i = 0; i < EBB_SELECTOR_COUNT; i++) {
        const ebb_selector *selector = ebb_selectors[i];
        if (selector->tune)
            selector->tune(&set, limit_bytes, random, scores);
        ebb_selection chosen = ebb_select_by_score(
            &set, selector->tune ? scores : ebb_selector_scores(&set, selector), limit_bytes);
        ebb_schedule no_stalls = ebb_schedule_no_stalls(&set, &chosen);
        ck_assert_double_eq_tol(no_stalls.step_ns, (double)s.cycle.step_ns, 0.5);
        ebb_schedule strict = ebb_schedule_within_limit(&set, &chosen, limit_bytes);
        uint64_t strict_bytes = resident_bytes(&s, &strict);
        double strict_ns = strict.step_ns;
        ck_assert_uint_le(strict_bytes, limit_bytes);
        if (selector == &ebb_selector_bayes)
            ck_assert_double_le(strict_ns, best_single_ns + 0.5);
        else if (selector != &ebb_selector_rank_sum)
            best_single_ns = fmin(best_single_ns, strict_ns);
        ebb_lengthen_swaps(&s.cycle, &simple_link, &strict);
        ck_assert(strict.step_ns <= strict_ns + 1 && resident_bytes(&s, &strict) <= strict_bytes);
        free(no_stalls.swaps.at);
        free(strict.swaps.at);
        free(chosen.at);
    }
    free(scores);
    free(p.step.at);
    ebb_candidate_set_free(&set);
    ebb_analyzed_trace_free(&s);
}
END_TEST

void add_autoswap_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_load_tree_agrees_with_an_array, 0, 20);
    tcase_add_test(tests, scores_are_the_published_ones);
    tcase_add_loop_test(tests, the_gaussian_process_finds_a_minimum, 0, 5);
    tcase_add_loop_test(tests, one_mode_never_stalls_and_the_other_keeps_the_limit, 0, 100);
}
