/* The lower bounds on footprint and stall, on known cases and against every plan of a small
 * cycle. */
#include "support/unit/suites.h"
#include "support/unit/trace_builder.h"
#include "tool/sim/lower_bounds.h"
#include "tool/sim/memory_loads.h"
#include "tool/sim/replay.h"

#include <math.h>

static double bound_mib(const char *step, double stall_ms) {
    ebb_analyzed_trace s;
    build_trace("", step, 1, &s);
    ebb_bounds bounds = ebb_bounds_find(&s.cycle, &simple_link, stall_ms * 1e6);
    ebb_analyzed_trace_free(&s);
    return (double)ebb_footprint_bound(&bounds, stall_ms * 1e6) / EBB_MIB;
}

START_TEST(the_bound_is_what_the_link_cannot_carry) {
    const char *step = "a2 b2 c2 (abc) () () p8 (p) -p () () () () () (abc) -a -b -c";
    ck_assert_double_eq(bound_mib(step, 0), 12);
    ck_assert_double_eq(bound_mib(step, 1), 11);
    ck_assert_double_eq(bound_mib(step, 1000), 8);
}
END_TEST

START_TEST(a_stall_helps_only_one_side_of_the_peak) {
    ck_assert_double_eq(bound_mib("a1 b1 c1 d1 (abcd) p8 (p) -p (abcd) -a -b -c -d", 4), 10);
}
END_TEST

START_TEST(a_block_is_swapped_whole_or_not_at_all) {
    const char *step = "a8 (a) () () p9 (p) -p () () () (a) -a";
    ck_assert_double_eq(bound_mib(step, 10), 17);
    ck_assert_double_eq(bound_mib(step, 11), 9);
}
END_TEST

/* Either block could be out at any one op, but the link cannot swap both at every op. */
START_TEST(the_link_must_carry_a_whole_step_of_traffic) {
    ebb_analyzed_trace s;
    build_trace("a2 b2", "(a) (b) (a) (b) (a) (b) (a) (b) |", 4, &s);
    ebb_bounds bounds = ebb_bounds_find(&s.cycle, &simple_link, 4e6);
    ck_assert_double_eq_tol((double)ebb_footprint_bound(&bounds, 4e6) / EBB_MIB, 4 - (8 + 4) / 8.0,
                            1e-3);
    ebb_analyzed_trace_free(&s);
}
END_TEST

typedef struct {
    ebb_analyzed_trace analyzed;
    ebb_link link;
    EBB_VEC(ebb_swap) intervals; /* each from out_after to in_by */
    ebb_swaps swaps;
    size_t plans;
} enumeration;

static void list_idle_intervals(enumeration *b, uint32_t index) {
    const ebb_cycle *cycle = &b->analyzed.cycle;
    const ebb_cycle_block *block = &cycle->blocks.at[index];
    for (uint32_t i = 0; i <= block->use_count; i++) {
        ebb_op_interval interval =
            i ? ebb_idle_after_use(cycle, block, i - 1) : ebb_idle_before_first_use(cycle, block);
        if (interval.after + 1 < interval.before)
            EBB_PUSH(b->intervals, {index, interval.after, 0, 0, interval.before});
    }
}

static void check_plan(enumeration *b) {
    const ebb_cycle *cycle = &b->analyzed.cycle;
    double stall_ns = ebb_replay(cycle, &b->swaps, &b->link, NULL) - (double)cycle->step_ns + 0.5;
    uint64_t load_bytes = ebb_resident_peak_bytes(cycle, &b->swaps, false);
    ebb_bounds bounds = ebb_bounds_find(cycle, &b->link, b->plans++ % 8 ? stall_ns : INFINITY);
    EXPECT(ebb_footprint_bound(&bounds, stall_ns) <= load_bytes);
    EXPECT(ebb_stall_bound_ns(&bounds, load_bytes) <= stall_ns);
}

static void try_every_plan(enumeration *b, size_t next) {
    if (next == b->intervals.count) {
        check_plan(b);
        return;
    }
    try_every_plan(b, next + 1);
    ebb_swap swap = b->intervals.at[next];
    for (swap.out_by = swap.out_after + 1; swap.out_by < swap.in_by; swap.out_by++)
        for (swap.in_after = swap.out_by; swap.in_after < swap.in_by; swap.in_after++) {
            EBB_PUSH(b->swaps, swap);
            try_every_plan(b, next + 1);
            b->swaps.count--;
        }
}

START_TEST(no_plan_at_all_is_below_the_bound) {
    uint64_t random = (uint64_t)_i;
    uint64_t out = RATE << below(&random, 3), in = RATE << below(&random, 3);
    enumeration b = {.link = {{out, in}, {out, in}, 100000 * (int64_t)below(&random, 2)}};
    for (uint64_t plans = 0; plans < 50 || plans > 5000;) {
        ebb_analyzed_trace_free(&b.analyzed);
        build_random_trace(&random, 5, 6, &b.analyzed);
        b.intervals.count = 0;
        for (uint32_t block = 0; block < b.analyzed.cycle.blocks.count; block++)
            list_idle_intervals(&b, block);
        plans = 1;
        EBB_EACH (interval, b.intervals)
            plans *= 1 + (interval->in_by - interval->out_after) *
                             (interval->in_by - interval->out_after - 1) / 2;
    }
    try_every_plan(&b, 0);
    ck_assert_uint_ge(b.plans, 50);
    free(b.intervals.at);
    free(b.swaps.at);
    ebb_analyzed_trace_free(&b.analyzed);
}
END_TEST

void add_lower_bound_tests(TCase *tests) {
    tcase_add_test(tests, the_bound_is_what_the_link_cannot_carry);
    tcase_add_test(tests, a_stall_helps_only_one_side_of_the_peak);
    tcase_add_test(tests, a_block_is_swapped_whole_or_not_at_all);
    tcase_add_test(tests, the_link_must_carry_a_whole_step_of_traffic);
    tcase_add_loop_test(tests, no_plan_at_all_is_below_the_bound, 0, 100);
}
