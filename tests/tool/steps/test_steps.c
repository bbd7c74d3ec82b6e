/* Finding a trace's steps, and building its cycle. */
#include "support/unit/random_program.h"
#include "support/unit/suites.h"
#include "support/unit/trace_builder.h"

#include <stdio.h>
#include <string.h>

START_TEST(marks_give_the_steps_and_the_first_is_not_steady) {
    ebb_analyzed_trace s;
    build_trace("w1 t9 (wt) -t |", "a2 (wa) (a) -a |", 3, &s);
    ck_assert_int_eq(s.steps.kind, EBB_STEPS_MARKED);
    ck_assert_uint_eq(s.steps.count, 4);
    ck_assert_uint_eq(s.steps.period_events, 5);
    ck_assert_int_eq(s.steps.step_ns, 2000000);
    ck_assert_uint_eq(s.trace.peak_load_bytes, 10 * EBB_MIB);
    ck_assert_uint_eq(ebb_cycle_peak_bytes(&s.cycle), 3 * EBB_MIB);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(two_optimizers_make_one_cycle) {
    ebb_analyzed_trace s;
    build_trace("w1", "a2 (wa) -a | b3 (wb) (b) -b |", 4, &s);
    ck_assert_uint_eq(s.cycle.marks.count, 2);
    ck_assert_uint_eq(s.cycle.ops.count, 3);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(an_optimizer_for_each_layer_makes_one_cycle) {
    ebb_analyzed_trace s;
    build_trace(
        "w1",
        "a2 b2 c2 d2 e2 f2 g2 h2 i2 j2 k2 l2 m2 n2 o2 p2 q2 r2 (w) | (a) -a | (b) -b | (c) -c | "
        "(d) -d | (e) -e | (f) -f | (g) -g | (h) -h | (i) -i | (j) -j | (k) -k | (l) -l | (m) "
        "-m | (n) -n | (o) -o | (p) -p | (q) -q | (r) -r |",
        3, &s);
    ck_assert_uint_eq(s.cycle.marks.count, 19);
    ck_assert_uint_eq(ebb_cycle_peak_bytes(&s.cycle), s.trace.peak_load_bytes);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(the_step_that_logs_is_not_the_steady_one) {
    ebb_analyzed_trace s;
    build_trace("w1 | a2 (wa) -a |", "(w) a2 (wa) -a |", 1, &s);
    ck_assert_uint_eq(s.cycle.ops.count, 1);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(odd_steps_that_line_up_by_chance_make_no_cycle) {
    ebb_analyzed_trace s;
    build_trace("w1 |",
                "(w) | (w) | (ww) | (w) | (w) (w) | (www) | (w) | (ww) (w) | (w) | (w) (ww) |", 1,
                &s);
    ck_assert_uint_eq(s.cycle.marks.count, 1);
    ebb_analyzed_trace_free(&s);
    build_trace("w1 |", "(w) | (w) | a2 (a) -a |", 3, &s);
    ck_assert_uint_eq(s.cycle.marks.count, 3);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* Logits outlive their step, and the largest `a` and the largest `b` come in different ones. */
START_TEST(steps_that_differ_in_size_make_one_cycle) {
    ebb_analyzed_trace s;
    build_trace(
        "w1 a2 (wa) b2 (ab) -a |",
        "a3 (wa) b9 (ab) -a | a7 (wa) b4 (ab) -a | a2 (wa) b3 (ab) -a | a5 (wa) b5 (ab) -a |",
        1 + _i, &s);
    ck_assert_uint_eq(s.steps.steady.count, 4 * (size_t)(1 + _i));
    ck_assert(!s.steps.irregular);
    ck_assert_uint_eq(s.cycle.marks.count, 1);
    ck_assert_uint_eq(s.cycle.blocks.count, 3);
    ck_assert_uint_eq(s.cycle.blocks.at[block_of(&s.cycle, 7)].use_count, 2);
    const ebb_cycle_block *logits = &s.cycle.blocks.at[block_of(&s.cycle, 9)];
    ck_assert_int_eq(logits->life, EBB_LIFE_TRANSIENT);
    ck_assert_uint_eq(logits->death_tick - logits->birth_tick, s.cycle.tick_count + 1);
    ebb_analyzed_trace_free(&s);
}
END_TEST

static void expect_sizes(ebb_analyzed_trace *analyzed, const char *expected) {
    char sizes[16] = "";
    ck_assert_uint_lt(analyzed->cycle.blocks.count, sizeof sizes);
    for (size_t i = 0; i < analyzed->cycle.blocks.count; i++)
        sizes[i] = (char)('0' + analyzed->cycle.blocks.at[i].size_bytes / EBB_MIB);
    ck_assert_str_eq(sizes, expected);
    ebb_analyzed_trace_free(analyzed);
}

#define PASS(size) "(w a" #size ") (v b" #size " a) -a -b "
#define UPDATE "(^w^v) | "

START_TEST(the_largest_size_counts_wherever_it_came) {
    static const struct {
        const char *steps, *sizes;
    } programs[] = {
        {PASS(8) UPDATE PASS(3) UPDATE PASS(3) UPDATE, "1188"}, /* in the first step */
        {PASS(2) UPDATE PASS(3) UPDATE PASS(8) "(w) " UPDATE PASS(4) UPDATE, "1188"}, /* logged */
        /* An evaluation's is not the training's. */
        {PASS(2) UPDATE PASS(3) UPDATE PASS(9) PASS(2) UPDATE PASS(4) UPDATE, "1144"},
        /* Accumulated batches may change places. */
        {PASS(2) PASS(3) UPDATE PASS(2) PASS(7) UPDATE PASS(4) PASS(2) UPDATE, "117777"},
        /* Two crops of one batch do not. */
        {PASS(8) PASS(4) UPDATE PASS(8) PASS(4) UPDATE PASS(4) PASS(2) UPDATE, "118844"},
    };
    ebb_analyzed_trace s;
    build_trace("w1 v1", programs[_i].steps, 1, &s);
    expect_sizes(&s, programs[_i].sizes);
}
END_TEST

START_TEST(similar_steps_on_other_weights_are_not_merged) {
    ebb_analyzed_trace s;
    build_trace("w1 v2 |", "a3 (^wa) -a | a4 (^va) -a |", 3, &s);
    expect_sizes(&s, "1234");
}
END_TEST

START_TEST(sizes_may_vary_without_marks) {
    ebb_analyzed_trace s;
    build_gpu_trace("w1 v1",
                    PASS(2) "(wv) " PASS(5) "(wv) " PASS(3) "(wv) " PASS(3) "(wv) " PASS(
                        7) "(wv) " PASS(4) "(wv) ",
                    1, "", &s);
    ck_assert_int_eq(s.steps.kind, EBB_STEPS_REPEATED);
    ck_assert_uint_eq(s.steps.count, 6);
    expect_sizes(&s, "1177");
}
END_TEST

START_TEST(batches_made_ahead_are_all_in_use) {
    ebb_analyzed_trace s;
    build_gpu_trace("w1 a2 b3 |", "(w) (a) (w) | (w) (b) (w) |", 2, "", &s);
    ck_assert_uint_eq(s.cycle.marks.count, 1);
    for (uint64_t size = 2; size <= 3; size++)
        ck_assert_uint_eq(s.cycle.blocks.at[block_of(&s.cycle, size)].use_count, 1);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(a_layer_is_not_taken_for_the_step) {
    ebb_analyzed_trace s;
    build_trace("w1", "t2 (t) -t t2 (t) -t t2 (t) -t t2 (t) -t t2 (t) -t p9 (pw) -p", 4, &s);
    ck_assert_int_eq(s.steps.kind, EBB_STEPS_REPEATED);
    ck_assert_uint_eq(s.steps.count, 4);
    ck_assert_uint_eq(s.steps.period_events, 19);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(repetition_inside_a_single_step_is_not_steps) {
    static const char *const steps[] = {
        "a5 b5 c5 d5 t1 (at) -t t1 (bt) -t t1 (ct) -t t1 (dt) -t",
        "a9 (a) t1 (t) -t t1 (t) -t t1 (t) -t t1 (t) -t (a) -a",
        "a1 w9 (a) (w) (w) (w) (w) (w) (w) (a) -a",
    };
    ebb_analyzed_trace s;
    build_trace("", steps[_i], 1, &s);
    ck_assert_int_eq(s.steps.kind, EBB_STEPS_SINGLE);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(lifetimes_wrap_around_the_step) {
    ebb_analyzed_trace s;
    build_trace("w1", "b2 (bw) -g (b) g3 (gw) k4 ~k |", 5, &s);
    const ebb_cycle *c = &s.cycle;
    const ebb_cycle_block *batch = &c->blocks.at[block_of(c, 2)];
    const ebb_cycle_block *gradient = &c->blocks.at[block_of(c, 3)];
    ck_assert_uint_eq(batch->death_tick - batch->birth_tick,
                      c->tick_count + 1); /* overlaps its successor */
    ck_assert_uint_eq(c->buffer_copies, 2);
    ck_assert(gradient->death_tick > c->tick_count &&
              gradient->death_tick - gradient->birth_tick < c->tick_count);
    ck_assert_int_eq(c->blocks.at[block_of(c, 1)].life, EBB_LIFE_PERSISTENT);
    ck_assert_int_eq(c->blocks.at[c->blocks.count - 1].life, EBB_LIFE_LEAKED);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* Each step fetches the next one's batch, and only then drops the last one's. */
START_TEST(a_lifetime_may_exceed_the_recorded_steady_steps) {
    char text[200] = "w1 a2 b2 (aw) |";
    for (int step = 0; step < _i; step++)
        snprintf(text + strlen(text), sizeof text - strlen(text), " %c2 -%c (%cw) |", 'c' + step,
                 'a' + step, 'b' + step);
    ebb_analyzed_trace s;
    build_trace(text, "", 0, &s);
    const ebb_cycle *c = &s.cycle;
    const ebb_cycle_block *batch = &c->blocks.at[block_of(c, 2)];
    ck_assert_uint_eq(batch->death_tick - batch->birth_tick, 2 * c->tick_count + 1);
    ck_assert_uint_eq(c->buffer_copies, 3);
    ck_assert_uint_eq(c->blocks.count, 2);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(marked_and_unmarked_runs_give_the_same_cycle) {
    ebb_analyzed_trace traces[2];
    ebb_error err;
    for (int marked = 0; marked < 2; marked++) {
        program p = program_make((uint64_t)_i, marked);
        program_analyze(&p, 6, &traces[marked]);
        free(p.step.at);
        ck_assert_int_eq(ebb_cycle_check(&traces[marked].cycle, &err), EBB_OK);
        ck_assert_uint_eq(ebb_cycle_peak_bytes(&traces[marked].cycle),
                          traces[marked].trace.peak_load_bytes);
    }
    ck_assert_int_eq(traces[0].steps.kind, EBB_STEPS_REPEATED);
    ck_assert_uint_eq(traces[0].steps.period_events, traces[1].steps.period_events);
    ck_assert_uint_eq(traces[0].cycle.blocks.count, traces[1].cycle.blocks.count);
    ck_assert_int_eq(traces[0].cycle.step_ns, traces[1].cycle.step_ns);
    ebb_analyzed_trace_free(&traces[0]);
    ebb_analyzed_trace_free(&traces[1]);
}
END_TEST

START_TEST(a_gpu_program_that_allocates_once_has_steps) {
    static const struct {
        const char *step, *ending;
        size_t ops;
    } programs[] = {
        {"(ab) (bc) (cd) (dc) (cb) (ba)", "", 6},
        {"(ab) (bc) (cd) (dc) (cb) (ba)", "(a) -a -b -c -d -w", 6},
        {"(ab) (bc) (cd)", "(dw) (w)", 3},           /* a large result, untouched until the end */
        {"(wab) (wbc) (wcd) (wda)", "(a)", 4},       /* every layer has the same weights */
        {"(ab) (ba)", "(a)", 2},                     /* two buffers change places */
        {"(ab) (ab) (ab) (ab) (ab) (cd)", "(d)", 6}, /* an inner loop */
    };
    ebb_analyzed_trace s;
    build_gpu_trace("w9 a2 b2 c2 d2", programs[_i].step, 8, programs[_i].ending, &s);
    ck_assert_int_eq(s.steps.kind, EBB_STEPS_REPEATED);
    ck_assert_uint_eq(s.cycle.ops.count, programs[_i].ops);
    ck_assert_uint_eq(s.steps.count, 8);
    ebb_analyzed_trace_free(&s);
}
END_TEST

static void expect_uses(const ebb_cycle *cycle, uint64_t mebibytes, const char *expected) {
    const ebb_cycle_block *block = &cycle->blocks.at[block_of(cycle, mebibytes)];
    char uses[16] = "";
    for (uint32_t i = 0; i < block->use_count; i++)
        uses[i] = (char)('0' + cycle->uses.at[block->first_use + i]);
    ck_assert_str_eq(uses, expected);
}

START_TEST(scan_hits_and_no_swap_reasons_of_any_steady_step_count) {
    ebb_analyzed_trace s;
    build_gpu_trace("w1 v5 g3 |", "a2 (a) (w) -g b4 (bv) g3 (ag) -a -b |", 4,
                    "a2 (a?g) (w?a) -g b4 (bv?w) g3 (ag) !b -a -b |", &s);
    const ebb_cycle *c = &s.cycle;
    ck_assert_uint_eq(s.steps.steady.count, 5);
    expect_uses(c, 1, "12");
    expect_uses(c, 2, "013");
    expect_uses(c, 3, "34"); /* in the step after its allocation */
    expect_uses(c, 5, "2");
    for (uint64_t size = 1; size <= 5; size++) {
        ck_assert_int_eq(c->blocks.at[block_of(c, size)].scanned, size <= 3);
        ck_assert_int_eq(c->blocks.at[block_of(c, size)].unswappable, size == 4);
    }
    ck_assert_uint_eq(s.scanned_bytes, 6 * EBB_MIB);
    ebb_analyzed_trace_free(&s);
}
END_TEST

void add_steps_tests(TCase *tests) {
    tcase_add_test(tests, marks_give_the_steps_and_the_first_is_not_steady);
    tcase_add_test(tests, two_optimizers_make_one_cycle);
    tcase_add_test(tests, an_optimizer_for_each_layer_makes_one_cycle);
    tcase_add_test(tests, the_step_that_logs_is_not_the_steady_one);
    tcase_add_test(tests, odd_steps_that_line_up_by_chance_make_no_cycle);
    tcase_add_loop_test(tests, steps_that_differ_in_size_make_one_cycle, 0, 3);
    tcase_add_loop_test(tests, the_largest_size_counts_wherever_it_came, 0, 5);
    tcase_add_test(tests, similar_steps_on_other_weights_are_not_merged);
    tcase_add_test(tests, sizes_may_vary_without_marks);
    tcase_add_test(tests, batches_made_ahead_are_all_in_use);
    tcase_add_test(tests, a_layer_is_not_taken_for_the_step);
    tcase_add_loop_test(tests, repetition_inside_a_single_step_is_not_steps, 0, 3);
    tcase_add_test(tests, lifetimes_wrap_around_the_step);
    tcase_add_loop_test(tests, a_lifetime_may_exceed_the_recorded_steady_steps, 2, 6);
    tcase_add_loop_test(tests, marked_and_unmarked_runs_give_the_same_cycle, 0, 30);
    tcase_add_loop_test(tests, a_gpu_program_that_allocates_once_has_steps, 0, 6);
    tcase_add_test(tests, scan_hits_and_no_swap_reasons_of_any_steady_step_count);
}
