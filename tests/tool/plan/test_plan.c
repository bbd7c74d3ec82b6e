/* The plan validator, every strategy's plans on random programs, and saving a plan. */
#include "support/unit/random_program.h"
#include "support/unit/suites.h"
#include "support/unit/trace_builder.h"
#include "tool/import/input.h"
#include "tool/place/place.h"
#include "tool/store/plan_tables.h"

#include <string.h>
#include <unistd.h>

static void expect_validation_error(const ebb_plan *plan, const char *words) {
    ebb_error err = {0};
    ebb_status status = ebb_plan_validate(plan, &err);
    ck_assert_msg(words ? status && strstr(err.message, words) : !status, "got '%s'", err.message);
}

START_TEST(the_validator_names_each_kind_of_error) {
    ebb_analyzed_trace s;
    build_trace("", "a2 (a) () p2 (p) -p () (a) (a) -a", 1, &s);
    ebb_swap swap = {0, 0, 2, 2, 4};
    ebb_place places[] = {{0, 0, 0, 1}, {1, 0, 1, 1}};
    ebb_extent extents[] = {{0, 2 * EBB_MIB}, {0, 2 * EBB_MIB}};
    ebb_plan plan = {&s.cycle, .swaps = {&swap, 1, 1}, .places = {places, 2, 2},
                     .extents = {extents, 2, 2}, .footprint_bytes = 3 * EBB_MIB};
    expect_validation_error(&plan, NULL);
    static const struct {
        ebb_swap swap;
        const char *words;
    } swaps[] = {
        {{0, 0, 3, 3, 4}, "overlap"},
        {{0, 0, 1, 1, 4}, "overlap"},
        {{0, 0, 2, 2, 5}, "while it is swapped out"},
        {{0, 0, 2, 1, 4}, "out of order"},
        {{0, 5, 6, 6, 7}, "outside its lifetime"},
    };
    for (size_t i = 0; i < EBB_LENGTH(swaps); i++) {
        swap = swaps[i].swap;
        expect_validation_error(&plan, swaps[i].words);
    }
    swap = (ebb_swap){0, 0, 2, 2, 4};
    static const struct {
        ebb_extent extent;
        const char *words;
    } ranges[] = {{{512, 2 * EBB_MIB}, "whole pages"},
                  {{0, EBB_MIB}, "larger than its extents"},
                  {{2 * EBB_MIB, 2 * EBB_MIB}, "beyond the footprint"}};
    for (size_t i = 0; i < EBB_LENGTH(ranges); i++) {
        extents[0] = ranges[i].extent;
        expect_validation_error(&plan, ranges[i].words);
    }
    extents[0] = extents[1];
    plan.places.count = 1;
    expect_validation_error(&plan, "has no address");
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(a_block_that_overlaps_its_successor_alternates) {
    ebb_analyzed_trace s;
    ebb_comparison c;
    build_trace("", "b2 (b) |", 5, &s);
    compare_at(&s, 0, "none", true, &c);
    ebb_plan plan = c.winner->plan;
    ck_assert_uint_eq(plan.footprint_bytes, 4 * EBB_MIB);
    ck_assert_uint_eq(plan.extents.count, 2);
    plan.extents.at[1] = plan.extents.at[0];
    expect_validation_error(&plan, "overlap");
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* ebb_compare_strategies fails if the validator refuses any of them. */
START_TEST(every_strategy_is_valid_and_above_the_bound) {
    program p = program_make((uint64_t)_i, _i % 3);
    ebb_analyzed_trace s;
    ebb_comparison c;
    program_analyze(&p, 5, &s);
    uint64_t budget_bytes = s.trace.peak_load_bytes * 3 / 4;
    compare_at(&s, budget_bytes, NULL, false, &c);
    ck_assert_uint_eq(c.results.count, 8 * EBB_PLACER_COUNT + 4);
    ck_assert_ptr_nonnull(c.winner);
    EBB_EACH (result, c.results) {
        const ebb_plan *plan = &result->plan;
        EXPECT(plan->bound_bytes <= plan->load_bytes && plan->load_bytes <= plan->footprint_bytes);
        EXPECT(result->fits == (plan->footprint_bytes <= budget_bytes));
        EXPECT(!result->fits || plan->step_ns >= c.winner->plan.step_ns);
    }
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
    free(p.step.at);
}
END_TEST

START_TEST(the_lowest_possible_budget_is_possible) {
    program p = program_make((uint64_t)_i, true);
    ebb_analyzed_trace s;
    ebb_comparison c;
    program_analyze(&p, 4, &s);
    const char *swap = _i % 2 ? "aoa" : "search";
    compare_at(&s, 1, swap, true, &c);
    ck_assert_ptr_null(c.winner);
    uint64_t lowest_bytes = ebb_smallest_result(&c)->plan.footprint_bytes;
    ebb_comparison_free(&c);
    compare_at(&s, lowest_bytes, swap, true, &c);
    ck_assert_ptr_nonnull(c.winner);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
    free(p.step.at);
}
END_TEST

#define SAME_ITEMS(a, b)                                                                           \
    ((a).count == (b).count && memcmp((a).at, (b).at, (a).count * sizeof *(a).at) == 0)

START_TEST(a_saved_plan_loads_unchanged) {
    program p = program_make((uint64_t)_i, true);
    ebb_analyzed_trace s;
    ebb_comparison c;
    program_analyze(&p, 4, &s);
    compare_at(&s, s.trace.peak_load_bytes * 3 / 4, "search", true, &c);
    const ebb_plan *saved = &c.winner->plan;
    char path[] = "/tmp/ebbtide-test-XXXXXX";
    close(mkstemp(path));
    ebb_error err;
    ebb_output out;
    ebb_plan_set set;
    ck_assert_int_eq(ebb_output_open(&out, path, true, &err), EBB_OK);
    ck_assert_int_eq(
        ebb_output_close(
            &out,
            ebb_plan_set_save(&(ebb_plan_set){.plans = {(ebb_plan *)saved, 1, 1}}, &out, &err),
            &err),
        EBB_OK);
    ck_assert_int_eq(ebb_input_plans(path, &set, &err), EBB_OK);
    ebb_plan plan = *set.plans.at;
    ebb_cycle cycle = *plan.cycle;
    unlink(path);
    ck_assert(SAME_ITEMS(plan.swaps, saved->swaps) && SAME_ITEMS(plan.places, saved->places) &&
              SAME_ITEMS(plan.extents, saved->extents) && SAME_ITEMS(cycle.uses, s.cycle.uses) &&
              SAME_ITEMS(cycle.marks, s.cycle.marks));
    ck_assert_mem_eq(&plan.link, &saved->link, sizeof plan.link);
    ck_assert_uint_eq(plan.footprint_bytes, saved->footprint_bytes);
    ck_assert_int_eq(plan.step_ns, saved->step_ns);
    ebb_plan_set_free(&set);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
    free(p.step.at);
}
END_TEST

void add_plan_tests(TCase *tests) {
    tcase_add_test(tests, the_validator_names_each_kind_of_error);
    tcase_add_test(tests, a_block_that_overlaps_its_successor_alternates);
    tcase_add_loop_test(tests, every_strategy_is_valid_and_above_the_bound, 0, 20);
    tcase_add_loop_test(tests, the_lowest_possible_budget_is_possible, 0, 20);
    tcase_add_loop_test(tests, a_saved_plan_loads_unchanged, 0, 4);
}
