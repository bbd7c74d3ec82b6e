/* The simulator's step times, on swaps that can be checked by hand. */
#include "support/unit/suites.h"
#include "support/unit/trace_builder.h"
#include "tool/sim/replay.h"

static double replay_ms(const ebb_analyzed_trace *s, const ebb_link *link, ebb_swap *at,
                        size_t count) {
    return ebb_replay(&s->cycle, &(ebb_swaps){at, count, count}, link, NULL) / 1e6;
}

START_TEST(an_op_waits_only_for_a_late_copy) {
    ebb_analyzed_trace s;
    build_trace("", "a2 (a) () () () () () (a) -a", 1, &s);
    ck_assert_double_eq_tol(replay_ms(&s, &simple_link, &(ebb_swap){0, 0, 3, 3, 6}, 1), 7, 1e-6);
    ck_assert_double_eq_tol(replay_ms(&s, &simple_link, &(ebb_swap){0, 0, 2, 3, 6}, 1), 8, 1e-6);
    ck_assert_double_eq_tol(replay_ms(&s, &simple_link, &(ebb_swap){0, 0, 1, 5, 6}, 1), 11, 1e-6);
    ebb_link slow_to_start = simple_link;
    slow_to_start.latency_ns = 250000;
    ck_assert_double_eq_tol(replay_ms(&s, &slow_to_start, &(ebb_swap){0, 0, 3, 3, 6}, 1), 7.5,
                            1e-6);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(copies_share_a_channel_by_deadline) {
    ebb_analyzed_trace s;
    build_trace("", "a2 b1 (ab) () () () () () () (ab) -a -b", 1, &s);
    ebb_swap swaps[] = {{0, 0, 4, 4, 7}, {1, 0, 2, 2, 7}};
    ck_assert_double_eq_tol(replay_ms(&s, &simple_link, swaps, 2), 8, 1e-6);
    swaps[0].out_by = 2;
    ck_assert_double_eq_tol(replay_ms(&s, &simple_link, swaps, 2), 10, 1e-6);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(copies_in_both_directions_go_at_the_duplex_rate) {
    ebb_analyzed_trace s;
    build_trace("", "a2 b2 (a) (b) (a) (ab) -a -b", 1, &s);
    ebb_swap swaps[] = {{0, 0, 1, 1, 2}, {1, 1, 2, 2, 3}};
    ebb_link halved = {{RATE, RATE}, {RATE / 2, RATE / 2}, 0};
    /* A copy out is awaited before a copy in is queued, so these never overlap. */
    ck_assert_double_eq_tol(replay_ms(&s, &halved, swaps, 2), 12, 1e-6);
    ebb_analyzed_trace_free(&s);
    build_trace("", "a2 b2 (a) (b) (a) () (b) -a -b", 1, &s);
    swaps[1] = (ebb_swap){1, 1, 3, 3, 4};
    ck_assert_double_eq_tol(replay_ms(&s, &simple_link, swaps, 2), 11, 1e-6);
    ck_assert_double_eq_tol(replay_ms(&s, &halved, swaps, 2), 13, 1e-6);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* Each copy out has nearly a step to end in, so the first hundreds of steps do not stall. */
START_TEST(a_backlog_counts_before_it_stalls) {
    ebb_analyzed_trace s;
    build_trace("", "a3 b3 (a) () () (b) () ()", 1, &s);
    ebb_swap swaps[] = {{0, 0, 5, 5, 6}, {1, 3, 8, 8, 9}};
    ebb_link link = {{RATE - RATE / 1000, 1000000 * RATE}, {RATE - RATE / 1000, 1000000 * RATE}, 0};
    ck_assert_double_eq_tol(replay_ms(&s, &link, swaps, 2), 6 / 0.999, 1e-4);
    ebb_analyzed_trace_free(&s);
}
END_TEST

void add_sim_tests(TCase *tests) {
    tcase_add_test(tests, an_op_waits_only_for_a_late_copy);
    tcase_add_test(tests, copies_share_a_channel_by_deadline);
    tcase_add_test(tests, copies_in_both_directions_go_at_the_duplex_rate);
    tcase_add_test(tests, a_backlog_counts_before_it_stalls);
}
