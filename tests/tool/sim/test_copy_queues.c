/* The two copy queues, which the program's own copies share with the swap copies. */
#include "support/unit/fixture.h"
#include "support/unit/suites.h"
#include "support/unit/trace_builder.h"
#include "tool/evict/autoswap/selector.h"
#include "tool/evict/delay_offloads.h"
#include "tool/plan/compile.h"
#include "tool/sim/replay.h"

#include <math.h>

static double replay_ms(const ebb_analyzed_trace *s, const ebb_link *link, ebb_swap swap) {
    return ebb_replay(&s->cycle, &(ebb_swaps){&swap, 1, 1}, link, NULL) / 1e6;
}

/* The copy out takes ops 1 to 3, and the copy in ops 8 to 10. */
START_TEST(the_programs_copy_queues_behind_a_swap_copy) {
    static const struct {
        uint32_t op;
        ebb_direction direction;
        double step_ms;
    } cases[] = {
        {0, EBB_OUT, 12}, {1, EBB_OUT, 15}, {3, EBB_OUT, 13}, {4, EBB_OUT, 12}, {9, EBB_OUT, 12},
        {2, EBB_IN, 12},  {7, EBB_IN, 12},  {8, EBB_IN, 15},  {10, EBB_IN, 13}, {11, EBB_IN, 12},
    };
    ebb_analyzed_trace s;
    build_trace("", "a3 (a) () () () () () () () () () () (a) -a", 1, &s);
    s.cycle.ops.at[cases[_i].op].copied_bytes[cases[_i].direction] = 4;
    ck_assert_double_eq_tol(replay_ms(&s, &simple_link, (ebb_swap){0, 0, 6, 7, 11}),
                            cases[_i].step_ms, 1e-6);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* The upload takes its op's 1 ms alone, and twice that beside the swap's copy out. */
START_TEST(an_upload_and_a_copy_out_slow_each_other) {
    ebb_analyzed_trace s;
    build_trace("", "a3 (a) () () () () () () () () () () (a) -a", 1, &s);
    s.cycle.ops.at[1].copied_bytes[EBB_IN] = EBB_MIB;
    ebb_link halved = {{RATE, RATE}, {RATE / 2, RATE / 2}, 0};
    ck_assert_double_eq_tol(replay_ms(&s, &simple_link, (ebb_swap){0, 0, 6, 7, 11}), 12, 1e-6);
    ck_assert_double_eq_tol(replay_ms(&s, &halved, (ebb_swap){0, 0, 6, 7, 11}), 13, 1e-6);
    ck_assert_double_eq_tol(replay_ms(&s, &halved, (ebb_swap){0, 0, 2, 7, 11}), 15, 1e-6);
    ck_assert_double_eq_tol(ebb_replay(&s.cycle, &(ebb_swaps){0}, &halved, NULL), 12e6, 1e-3);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* No op waits. Three run beside each copy, and start 2 us and 4 us later. */
START_TEST(copies_delay_a_gpus_launches) {
    ebb_analyzed_trace s;
    build_trace("", "a3 (a) () () () () () () () () () () (a) -a", 1, &s);
    ebb_swap swap = {0, 0, 6, 7, 11};
    ck_assert_double_eq_tol(replay_ms(&s, &simple_link, swap), 12, 1e-6);
    s.cycle.source = EBB_SOURCE_CUDA;
    ck_assert_double_eq_tol(replay_ms(&s, &simple_link, swap), 12.018, 1e-6);
    ck_assert_double_eq_tol(ebb_replay(&s.cycle, &(ebb_swaps){0}, &simple_link, NULL), 12e6, 1e-3);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* Both swaps are hidden, and each delays the launches by 48 us in a step of 45 ms. */
START_TEST(the_search_counts_that_delay_against_the_slowdown) {
    static const struct {
        double max_slowdown;
        size_t swaps;
    } cases[] = {{0.001, 0}, {0.002, 1}, {0.003, 2}};
    ebb_analyzed_trace s;
    ebb_comparison c;
    build_gpu_trace("",
                    "a8 (a) b8 (b) () () () () () () () () () () () () () () () () () () () () "
                    "p32 (p) -p () () () () () () () () () () () () () () () () () () () () "
                    "(b) -b (a) -a |",
                    4, "", &s);
    uint64_t no_budget = 0;
    ebb_planner_config config = config_at(&no_budget, "search", true);
    config.link = simple_link;
    config.max_slowdown = cases[_i].max_slowdown;
    compare(&s, &config, &c);
    ck_assert_uint_eq(c.winner->plan.swaps.count, cases[_i].swaps);
    ck_assert_int_eq(c.winner->plan.stall_ns, 48000 * (int64_t)cases[_i].swaps);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* Each copy takes 2 ms, so they begin 0, 2, 4 and 6 ms after op 0. */
START_TEST(a_copy_out_is_queued_a_millisecond_before_it_can_begin) {
    ebb_analyzed_trace s;
    build_gpu_trace("",
                    "a2 b2 c2 d2 (abcd) () () () () () () () () () () () () () () () () () () () "
                    "() (abcd) -a -b -c -d |",
                    4, "", &s);
    ebb_plan plan = {.cycle = &s.cycle, .link = simple_link};
    for (uint32_t block = 0; block < 4; block++)
        EBB_PUSH(plan.swaps, {block, 0, 3 + 2 * block, 11, 21});
    double step_ns = ebb_replay(&s.cycle, &plan.swaps, &plan.link, NULL);
    ebb_delay_offloads(&plan);
    static const uint32_t expected[] = {0, 1, 3, 5};
    for (uint32_t block = 0; block < 4; block++)
        ck_assert_uint_eq(plan.swaps.at[block].out_after, expected[block]);
    ck_assert_double_eq(ebb_replay(&s.cycle, &plan.swaps, &plan.link, NULL), step_ns);
    free(plan.swaps.at);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* The weights could leave as the step ends, but the next one reads its loss and then a flag. They
 * could come back just in time, but for an upload. */
START_TEST(every_strategy_keeps_clear_of_the_programs_copies) {
    ebb_analyzed_trace s;
    ebb_comparison c;
    build_trace("w4", "() () () () () () () () p8 (p) -p () () () () () () () () (w) |", 4, &s);
    s.cycle.ops.at[0].copied_bytes[EBB_OUT] = 4;
    s.cycle.ops.at[2].copied_bytes[EBB_OUT] = 1;
    s.cycle.ops.at[15].copied_bytes[EBB_IN] = 8;
    uint64_t no_budget = 0;
    ebb_planner_config config =
        config_at(&no_budget, _i < EBB_SELECTOR_COUNT ? ebb_selectors[_i]->name : "search", true);
    config.link = simple_link;
    config.max_slowdown = 0;
    compare(&s, &config, &c);
    const ebb_plan *plan = &c.winner->plan;
    ck_assert_uint_eq(plan->footprint_bytes, 8 * EBB_MIB);
    ck_assert_int_eq(plan->stall_ns, 0);
    ck_assert_uint_eq(plan->swaps.at->out_after, 2);
    ck_assert_uint_le(plan->swaps.at->in_after, 10);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

static ebb_compiled_plan *plan_with_copies(fixture *r, ebb_analyzed_trace *s, ebb_comparison *c) {
    ebb_error err;
    ebb_compiled_plan *compiled;
    uint64_t random = r->seed, no_budget = 0;
    program_analyze(&r->code, 5, s);
    add_copies_at_random(&random, 8, &s->cycle);
    ebb_planner_config config = config_at(&no_budget, r->seed % 2 ? "aoa" : "search", true);
    config.max_slowdown = 10;
    compare(s, &config, c);
    ck_assert_uint_gt(c->winner->plan.swaps.count, 0);
    ck_assert_msg(ebb_plan_compile(&c->winner->plan, &compiled, &err) == EBB_OK, "%s", err.message);
    return compiled;
}

/* The program's copies can only lengthen a step, and they wait for any swap copy queued earlier. */
START_TEST(the_programs_copies_never_shorten_a_step) {
    fixture r = {.seed = (uint64_t)_i, .code = program_make((uint64_t)_i, true)};
    ebb_analyzed_trace s;
    ebb_comparison c;
    free(plan_with_copies(&r, &s, &c));
    const ebb_swaps *swaps = &c.winner->plan.swaps;
    size_t ops = s.cycle.ops.count;
    ebb_replay_times t = {EBB_NEW(double, ops + 1), EBB_NEW(ebb_copy_times, 2 * swaps->count)};
    double shared_ns = ebb_replay(&s.cycle, swaps, &simple_link, &t);
    for (size_t i = 0; i < 2 * swaps->count; i++) {
        const ebb_swap *swap = &swaps->at[i / 2];
        uint32_t by = i % 2 ? swap->in_by : swap->out_by;
        for (uint32_t op = (i % 2 ? swap->in_after : swap->out_after) + 1; op < by; op++)
            EXPECT(op / ops != by / ops || !s.cycle.ops.at[op % ops].copied_bytes[i % 2] ||
                   t.copies[i].end_ns <= t.starts_ns[op % ops] + 1e-3);
    }
    EBB_EACH (op, s.cycle.ops)
        op->copied_bytes[EBB_OUT] = op->copied_bytes[EBB_IN] = 0;
    ck_assert_double_le(ebb_replay(&s.cycle, swaps, &simple_link, NULL), shared_ns + 0.5);
    free(t.starts_ns);
    free(t.copies);
    free(r.code.step.at);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

static struct {
    ebb_copy *(*start)(ebb_backend *self, ebb_direction direction, ebb_pages pages);
    uint32_t ended_ops;
    int64_t *copies; /* by the ops that had ended in the step, then by direction */
    uint64_t pages;
} seen;

static ebb_copy *watch_start(ebb_backend *self, ebb_direction direction, ebb_pages pages) {
    seen.copies[2 * seen.ended_ops + direction]++;
    seen.pages += pages.count;
    return seen.start(self, direction, pages);
}

static void watch_step(fixture *r, uint32_t op_count) {
    seen.ended_ops = 0;
    seen.pages = 0;
    for (uint32_t i = 0; i < 2 * (op_count + 1); i++)
        seen.copies[i] = 0;
    EBB_EACH (next, r->code.step) {
        runner_run(&r->runner, &(program){{next, 1, 1}, false}, 1);
        seen.ended_ops += next->what == END;
    }
    ebb_runtime_step(&r->runner.runtime);
}

START_TEST(the_runtime_queues_each_copy_after_the_op_that_the_plan_names) {
    fixture r = {.kind = STATIC, .seed = (uint64_t)_i, .code = program_make((uint64_t)_i, true)};
    ebb_analyzed_trace s;
    ebb_comparison c;
    r.compiled = plan_with_copies(&r, &s, &c);
    uint32_t ops = (uint32_t)s.cycle.ops.count;
    fixture_open_backend(&r);
    checked_runner *p = start(&r, r.compiled, 0);
    runner_run(p, &r.code, 5);
    seen.start = r.device.backend.start;
    seen.copies = EBB_NEW(int64_t, 2 * s.cycle.ops.count + 2);
    r.device.backend.start = watch_start;
    watch_step(&r, ops);
    EBB_EACH (swap, c.winner->plan.swaps) {
        seen.copies[2 * ((swap->out_after + 1) % ops) + EBB_OUT]--;
        seen.copies[2 * ((swap->in_after + 1) % ops) + EBB_IN]--;
    }
    for (uint32_t i = 0; i < 2 * (ops + 1); i++)
        EXPECT(seen.copies[i] == 0);

    uint64_t long_pages = seen.pages; /* a shorter batch has less to copy */
    p->shrink = 3;
    watch_step(&r, ops);
    ck_assert_uint_lt(seen.pages, long_pages);
    ck_assert_msg(p->stats.steps_on_plan == 6, "%s", p->stats.reason);
    r.device.backend.start = seen.start;
    free(seen.copies);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
    fixture_close(&r);
}
END_TEST

void add_copy_queues_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_programs_copy_queues_behind_a_swap_copy, 0, 10);
    tcase_add_test(tests, copies_delay_a_gpus_launches);
    tcase_add_loop_test(tests, the_search_counts_that_delay_against_the_slowdown, 0, 3);
    tcase_add_test(tests, a_copy_out_is_queued_a_millisecond_before_it_can_begin);
    tcase_add_test(tests, an_upload_and_a_copy_out_slow_each_other);
    tcase_add_loop_test(tests, every_strategy_keeps_clear_of_the_programs_copies, 0,
                        EBB_SELECTOR_COUNT + 1);
    tcase_add_loop_test(tests, the_programs_copies_never_shorten_a_step, 0, seeds(4, 30));
    tcase_add_loop_test(tests, the_runtime_queues_each_copy_after_the_op_that_the_plan_names, 0,
                        seeds(4, 30));
}
