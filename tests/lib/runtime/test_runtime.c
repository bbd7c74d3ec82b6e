/* One suite for every backend. The loop index picks the backend, and the rest of it is the seed. */
#include "support/unit/fixture.h"
#include "support/unit/suites.h"
#include "tool/plan/compile.h"

#include <string.h>

enum { COMMON_SEEDS = 18 };

static ebb_compiled_plan *plan_for(const program *code, uint64_t seed) {
    ebb_analyzed_trace s;
    ebb_comparison c;
    ebb_error err;
    ebb_compiled_plan *compiled;
    const char *swap = seed % 4 ? "aoa" : "search";
    program_analyze(code, 5, &s);
    compare_at(&s, s.trace.peak_load_bytes / 100 * (35 + below(&seed, 40)), swap, true, &c);
    if (!c.winner) {
        uint64_t lowest_bytes = ebb_smallest_result(&c)->plan.footprint_bytes;
        ebb_comparison_free(&c);
        compare_at(&s, lowest_bytes, swap, true, &c);
    }
    ebb_plan *plan = &c.results.at[0].plan;
    ck_assert_uint_gt(plan->swaps.count, 0);
    ck_assert_msg(ebb_plan_compile(plan, &compiled, &err) == EBB_OK, "%s", err.message);
    ck_assert_uint_eq(compiled->footprint_bytes, plan->footprint_bytes);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
    return compiled;
}

/* Most tests begin with the same few programs, so those are planned once, before Check forks. */
static ebb_compiled_plan *common_plans[COMMON_SEEDS];

static void plan_common_programs(void) {
    for (uint64_t seed = 0; seed < COMMON_SEEDS; seed++) {
        program code = program_make(seed, true);
        common_plans[seed] = plan_for(&code, seed);
        free(code.step.at);
    }
}

static void set_up(fixture *r, int index, bool marked) {
    *r = (fixture){.kind = index % KINDS, .seed = (uint64_t)index};
    r->code = program_make(r->seed, marked);
    r->compiled = marked && index < COMMON_SEEDS ? copy_of_plan(common_plans[index])
                                                 : plan_for(&r->code, r->seed);
    fixture_open_backend(r);
}

START_TEST(every_steady_step_is_on_plan_and_within_the_footprint) {
    fixture r;
    set_up(&r, _i, true);
    checked_runner *p = start(&r, r.compiled, 0);
    runner_run(p, &r.code, 5);
    ebb_run_stats before = p->stats;
    uint64_t mappings = r.device.mappings;
    runner_run(p, &r.code, 2);
    ck_assert_msg(p->stats.steps_on_plan == 6, "%s", p->stats.reason);
    ck_assert_uint_le(p->stats.peak_bytes, r.compiled->footprint_bytes);
    ck_assert_uint_gt(p->stats.swapped_bytes, before.swapped_bytes);
    ck_assert_uint_eq(p->stats.paged_bytes, before.paged_bytes);
    ck_assert_uint_eq(p->stats.allocations_off_plan, before.allocations_off_plan);
    ck_assert_uint_eq(r.device.mappings, mappings);
    fixture_close(&r);
}
END_TEST

static bool stitches_an_unswapped_block(const ebb_compiled_plan *compiled) {
    bool *swapped = EBB_NEW(bool, compiled->slot_count), found = false;
    for (const ebb_plan_instr *instr = ebb_compiled_instrs(compiled);
         instr < ebb_compiled_instrs(compiled) + compiled->instr_count; instr++)
        if (instr->kind == EBB_INSTR_OUT_START)
            swapped[instr->slot] = true;
    for (uint32_t slot = 0; slot < compiled->slot_count; slot++)
        found |= !swapped[slot] && ebb_compiled_slots(compiled)[slot].extent_count > 1;
    free(swapped);
    return found;
}

/* Without these, the other tests would not cover stitching. */
START_TEST(some_plans_stitch_blocks_that_are_never_swapped) {
    bool found = false;
    for (int index = _i; index < 45 && !found; index += KINDS) {
        program code = program_make((uint64_t)index, true);
        ebb_compiled_plan *compiled = plan_for(&code, (uint64_t)index);
        found = stitches_an_unswapped_block(compiled);
        free(compiled);
        free(code.step.at);
    }
    ck_assert(found);
}
END_TEST

START_TEST(steps_are_recognised_without_marks) {
    fixture r;
    set_up(&r, _i, false);
    checked_runner *p = start(&r, r.compiled, 0);
    runner_run(p, &r.code, 8);
    ck_assert_msg(p->stats.steps_on_plan >= 5, "%s", p->stats.reason);
    ck_assert_uint_le(p->stats.peak_bytes, r.compiled->footprint_bytes);
    fixture_close(&r);
}
END_TEST

START_TEST(a_short_batch_stays_on_plan) {
    fixture r;
    set_up(&r, _i, true);
    checked_runner *p = start(&r, r.compiled, 0);
    runner_run(p, &r.code, 2);
    p->shrink = 3;
    runner_run(p, &r.code, 1);
    p->shrink = 0;
    runner_run(p, &r.code, 1);
    ck_assert_msg(p->stats.steps_on_plan == 3, "%s", p->stats.reason);
    fixture_close(&r);
}
END_TEST

/* The kernel counts a frame as resident once for each of its addresses. */
static void expect_one_address_for_each_frame(const ebb_host *host) {
    bool *mapped = EBB_NEW(bool, host->frames_bytes / host->backend.page_bytes);
    EBB_EACH (page, host->pages) {
        if (page->frame == EBB_NONE)
            continue;
        EXPECT(!mapped[page->frame] && !ebb_page_table_cache_has(&host->cache, page->frame));
        mapped[page->frame] = true;
    }
    free(mapped);
}

START_TEST(a_short_batch_counts_no_frame_twice) {
    fixture r;
    set_up(&r, HOST + KINDS * _i, true);
    checked_runner *p = start(&r, r.compiled, 0);
    runner_run(p, &r.code, 2);
    p->shrink = 3;
    EBB_EACH (next, r.code.step) {
        runner_run(p, &(program){.step = {.at = next, .count = 1}}, 1);
        expect_one_address_for_each_frame(&r.host);
    }
    ebb_runtime_step(&p->runtime);
    ck_assert_msg(p->stats.steps_on_plan == 2, "%s", p->stats.reason);
    fixture_close(&r);
}
END_TEST

/* The footprint keeps no spare page, and an unplanned block takes all that the spare room would
 * have held. */
START_TEST(a_plan_with_no_spare_room_stays_attached) {
    fixture r = {
        .kind = _i % KINDS, .seed = (uint64_t)_i, .code = program_make((uint64_t)_i, true)};
    ebb_analyzed_trace s;
    ebb_comparison c;
    ebb_error err;
    program_analyze(&r.code, 5, &s);
    s.cycle.max_footprint_bytes = s.trace.peak_load_bytes;
    compare_at(&s, 0, "none", true, &c);
    ck_assert_uint_eq(c.winner->plan.spare_bytes, 0);
    ck_assert_int_eq(ebb_plan_compile(&c.winner->plan, &r.compiled, &err), EBB_OK);
    ck_assert_uint_eq(r.compiled->footprint_bytes, c.winner->plan.footprint_bytes);
    fixture_open_backend(&r);
    checked_runner *p = start(&r, r.compiled, 0);
    runner_run(p, &r.code, 5);
    uint64_t paged_bytes = p->stats.paged_bytes;
    runner_run(p, &r.code, 2);
    ck_assert_uint_eq(p->stats.paged_bytes, paged_bytes);

    ebb_open_op log = {0};
    ebb_runtime_op_begin(&p->runtime, &log, ebb_hash_text("log", EBB_NAME_BYTES), NULL, 0);
    void *unplanned =
        ebb_runtime_alloc(&p->runtime, &log, ebb_unplanned_allowance_bytes(&s.cycle, 1000));
    ebb_runtime_op_end(&p->runtime, &log);
    ck_assert(ebb_runtime_release(&p->runtime, unplanned));
    runner_run(p, &r.code, 2);
    ck_assert_msg(p->stats.steps_on_plan == 8, "%s", p->stats.reason);
    ck_assert_uint_le(p->stats.peak_bytes, r.compiled->footprint_bytes);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
    fixture_close(&r);
}
END_TEST

START_TEST(recorded_logging_ops_may_be_skipped) {
    fixture r;
    set_up(&r, _i, true);
    program logging = {.marked = true};
    instruction begin = {BEGIN, {EBB_NONE}, .name = "log", .duration_ns = 1000},
                end = {.what = END};
    for (size_t i = 0; i <= r.code.step.count; i++) {
        if (i == 0 || i == r.code.step.count || (r.code.step.at[i - 1].what == END && i % 3 == 0)) {
            EBB_PUSH(logging.step, begin);
            EBB_PUSH(logging.step, end);
        }
        if (i < r.code.step.count)
            EBB_PUSH(logging.step, r.code.step.at[i]);
    }
    free(r.compiled);
    r.compiled = plan_for(&logging, r.seed);
    checked_runner *p = start(&r, r.compiled, 0);
    runner_run(p, &r.code, 3);
    runner_run(p, &logging, 1);
    ck_assert_msg(p->stats.steps_on_plan == 3, "%s", p->stats.reason);
    free(logging.step.at);
    fixture_close(&r);
}
END_TEST

/* As when the recorded batches were padded, and had a mask built for them. */
START_TEST(large_ops_on_transient_blocks_may_be_skipped) {
    enum { MASK = 100, MASK_BYTES = 90000 };
    fixture r;
    set_up(&r, _i, true);
    program masking = {.marked = true};
    const instruction mask[] = {{BEGIN, {EBB_NONE}, .name = "mask", .duration_ns = 1000},
                                {BIND, {MASK, EBB_NONE}, MASK_BYTES, NULL, 0},
                                {.what = END},
                                {DROP, {MASK, EBB_NONE}, 0, NULL, 0}};
    bool masked = false;
    EBB_EACH (next, r.code.step) {
        for (size_t i = 0; next->what == BEGIN && !masked && i < EBB_LENGTH(mask); i++)
            EBB_PUSH(masking.step, mask[i]);
        masked |= next->what == BEGIN;
        EBB_PUSH(masking.step, *next);
    }
    free(r.compiled);
    r.compiled = plan_for(&masking, r.seed);
    checked_runner *p = start(&r, r.compiled, 0);
    runner_run(p, &masking, 2);
    runner_run(p, &r.code, 2);
    runner_run(p, &masking, 1);
    ck_assert_msg(p->stats.steps_on_plan == 4, "%s", p->stats.reason);
    ck_assert_uint_le(p->stats.peak_bytes, r.compiled->footprint_bytes);
    free(masking.step.at);
    fixture_close(&r);
}
END_TEST

START_TEST(unexpected_events_change_no_byte) {
    fixture r;
    set_up(&r, _i, _i % 4);
    checked_runner *p = start(&r, r.compiled, r.compiled->footprint_bytes);
    p->may_run_out = true;
    p->hidden = r.kind != STATIC;
    for (int round = 0; round < (r.kind == STATIC ? 8 : 2); round++) {
        p->deviate_one_in = 0;
        runner_run(p, &r.code, 1);
        p->deviate_one_in = 5 + below(&p->random, 100);
        runner_run(p, &r.code, 2);
    }
    ck_assert_uint_le(p->stats.peak_bytes, r.compiled->footprint_bytes);
    ck_assert_uint_gt(p->stats.allocations_off_plan, 0);
    fixture_close(&r);
}
END_TEST

/* Their plans swap blocks twice, before their first use, and with no use at all. */
START_TEST(erratic_programs_keep_their_bytes_under_the_smallest_plan) {
    fixture r = {.kind = _i % 5 ? STATIC : HOST,
                 .seed = (uint64_t)_i,
                 .code = program_make_irregular((uint64_t)_i)};
    ebb_analyzed_trace s;
    ebb_comparison c;
    ebb_error err;
    uint64_t no_budget = 0;
    ebb_planner_config request = config_at(&no_budget, NULL, true);
    request.max_slowdown = _i % 2 ? 0.1 : 2;
    program_analyze(&r.code, 6, &s);
    compare(&s, &request, &c);
    ck_assert_msg(ebb_plan_compile(&c.winner->plan, &r.compiled, &err) == EBB_OK, "%s",
                  err.message);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
    fixture_open_backend(&r);
    checked_runner *p = start(&r, r.compiled, r.compiled->footprint_bytes);
    p->may_run_out = true;
    p->runtime.warn_above_bytes = UINT64_MAX;
    runner_run(p, &r.code, 8);
    ck_assert_msg(p->stats.steps_on_plan >= 4, "%s", p->stats.reason);
    p->hidden = r.kind != STATIC;
    p->deviate_one_in = 30;
    runner_run(p, &r.code, 6);
    ck_assert_uint_le(p->stats.peak_bytes, r.compiled->footprint_bytes);
    fixture_close(&r);
}
END_TEST

START_TEST(the_plan_is_attached_again_after_other_work) {
    fixture r;
    set_up(&r, _i, true);
    checked_runner *p = start(&r, r.compiled, 0);
    runner_run(p, &r.code, 3);
    program forward_only = r.code;
    forward_only.step.count /= 4;
    while (forward_only.step.at[forward_only.step.count - 1].what != END)
        forward_only.step.count++;
    forward_only.marked = false;
    runner_run(p, &forward_only, 2);
    runner_run(p, &r.code, 1);
    ck_assert_uint_eq(p->stats.steps_off_plan, 2);
    runner_run(p, &r.code, 2);
    ck_assert_msg(p->stats.steps_on_plan == 4, "%s", p->stats.reason);
    fixture_close(&r);
}
END_TEST

START_TEST(a_long_run_of_other_work_does_not_delay_attaching) {
    fixture r;
    set_up(&r, _i, true);
    checked_runner *p = start(&r, r.compiled, 0);
    runner_run(p, &r.code, 3);
    program other = r.code;
    other.step.count /= 4;
    while (other.step.at[other.step.count - 1].what != END)
        other.step.count++;
    runner_run(p, &other, 14 + _i);
    runner_run(p, &r.code, 3);
    ck_assert_uint_ge(p->stats.steps_on_plan, 2 + 2);
    ck_assert_uint_lt(p->stats.attaches, 12);
    fixture_close(&r);
}
END_TEST

/* As when the first batch's activations happen to be as large as some weight. */
START_TEST(the_plan_attaches_when_the_first_step_shifts_some_ordinals) {
    fixture r;
    set_up(&r, _i, true);
    program first = {.marked = true};
    uint64_t size_bytes = 0;
    EBB_EACH (next, r.code.step) {
        if (next->what == BIND_ONCE && first.step.count == (size_t)(next - r.code.step.at)) {
            size_bytes = EBB_MAX(size_bytes, next->size_bytes);
        } else if (size_bytes) {
            for (int i = 0; i < 100; i++)
                EBB_PUSH(first.step, {BIND, {MAX_VARIABLES - 1, EBB_NONE}, size_bytes, NULL, 0});
            EBB_PUSH(first.step, {DROP, {MAX_VARIABLES - 1, EBB_NONE}, 0, NULL, 0});
            size_bytes = 0;
        }
        EBB_PUSH(first.step, *next);
    }
    checked_runner *p = start(&r, r.compiled, 0);
    runner_run(p, &first, 1);
    runner_run(p, &r.code, 2);
    ck_assert_msg(p->stats.steps_on_plan == 2, "%s", p->stats.reason);
    free(first.step.at);
    fixture_close(&r);
}
END_TEST

START_TEST(a_plan_for_another_model_is_refused) {
    fixture r;
    set_up(&r, _i, true);
    program other = program_make(r.seed + 1000, true);
    checked_runner *p = start(&r, r.compiled, 0);
    p->runtime.warn_above_bytes = UINT64_MAX; /* keeps the expected warning out of the log */
    runner_run(p, &other, 4);
    ck_assert_uint_eq(p->stats.steps_on_plan, 0);
    ck_assert_ptr_nonnull(strstr(p->stats.reason, "another model"));
    free(other.step.at);
    fixture_close(&r);
}
END_TEST

START_TEST(a_budget_alone_holds_and_refuses_what_cannot_fit) {
    fixture r;
    set_up(&r, _i, true);
    uint64_t budget_bytes = r.compiled->footprint_bytes;
    checked_runner *p = start(&r, NULL, budget_bytes);
    runner_run(p, &r.code, 2);
    ck_assert_ptr_null(ebb_runtime_alloc(&p->runtime, &p->op, budget_bytes + 1));
    ck_assert_ptr_null(ebb_runtime_alloc(&p->runtime, &p->op, UINT64_MAX));
    ebb_runtime_op_begin(&p->runtime, &p->op, 0, NULL, 0);
    char *first = ebb_runtime_alloc(&p->runtime, &p->op, budget_bytes * 2 / 3);
    ck_assert_ptr_null(ebb_runtime_alloc(&p->runtime, &p->op, budget_bytes * 2 / 3));
    ebb_runtime_op_end(&p->runtime, &p->op);
    ck_assert(!ebb_runtime_release(&p->runtime, first + 64));
    ck_assert(ebb_runtime_release(&p->runtime, first));
    ck_assert(!ebb_runtime_release(&p->runtime, first));
    runner_run(p, &r.code, 1);
    ck_assert_uint_eq(p->stats.peak_bytes, budget_bytes);
    ck_assert_uint_gt(p->stats.paged_bytes, 0);
    fixture_close(&r);
}
END_TEST

START_TEST(an_op_is_not_refused_for_what_another_has_pinned) {
    fixture r;
    set_up(&r, 0, true);
    uint64_t budget_bytes = r.compiled->footprint_bytes;
    checked_runner *p = start(&r, NULL, budget_bytes);
    ebb_open_op ops[2] = {0}, *hog = &ops[_i % 2], *other = &ops[1 - _i % 2];
    ebb_runtime_op_begin(&p->runtime, &ops[0], 0, NULL, 0);
    ebb_runtime_op_begin(&p->runtime, &ops[1], 0, NULL, 0);
    char *first = ebb_runtime_alloc(&p->runtime, hog, budget_bytes * 2 / 3);
    if (_i >= 2)
        ebb_runtime_op_end(&p->runtime, hog);
    char *second = ebb_runtime_alloc(&p->runtime, other, budget_bytes * 2 / 3);
    ck_assert_ptr_nonnull(second);
    ebb_runtime_op_end(&p->runtime, other);
    if (_i < 2)
        ebb_runtime_op_end(&p->runtime, hog);
    ck_assert(ebb_runtime_release(&p->runtime, first) && ebb_runtime_release(&p->runtime, second));
    ck_assert_uint_le(p->stats.peak_bytes, budget_bytes);
    fixture_close(&r);
}
END_TEST

START_TEST(failing_device_calls_change_no_byte) {
    fixture r;
    set_up(&r, _i * KINDS, true);
    checked_runner *p = start(&r, r.compiled, r.compiled->footprint_bytes);
    p->may_run_out = true;
    p->runtime.warn_above_bytes = UINT64_MAX;
    runner_run(p, &r.code, 2);
    r.device.fail_one_in = 10 + below(&p->random, 100);
    runner_run(p, &r.code, 10);
    ck_assert_uint_le(p->stats.peak_bytes, r.compiled->footprint_bytes);
    r.device.fail_one_in = 0;
    fixture_close(&r);
}
END_TEST

/* How many ops from now the variable's block is expected to be needed, or -1. */
static int64_t predicted_ops(const checked_runner *p, const variable *v) {
    const ebb_runtime *r = &p->runtime;
    const ebb_heap_block *block =
        ebb_heap_find(&r->heap, (uint64_t)((char *)v->bytes - r->pager.backend->base));
    uint64_t due = r->eviction_order.forecasts.at[block - r->heap.blocks.at].due;
    return due ? (int64_t)(due - r->eviction_order.history.now - 1) : -1;
}

START_TEST(the_plan_gives_predictions_after_a_detach) {
    fixture r;
    set_up(&r, _i, true);
    checked_runner *p = start(&r, r.compiled, r.compiled->footprint_bytes);
    runner_run(p, &r.code, 3);
    size_t done = r.code.step.count / 3;
    while (r.code.step.at[done].what != BEGIN)
        done++;
    runner_run(p, &(program){{r.code.step.at, .count = done}, .marked = false}, 1);
    ebb_runtime_detach(&p->runtime, "a test");
    program rest = {{r.code.step.at + done, .count = r.code.step.count - done}, .marked = true};
    bool rebound[MAX_VARIABLES] = {0};
    int64_t ops = 0, exact = 0;
    EBB_EACH (next, rest.step) {
        ops += next->what == BEGIN;
        if (next->what != DROP && next->what != BIND)
            continue;
        uint32_t index = next->variables[0];
        if (!rebound[index] && p->variables[index].bytes) { /* its block is freed here */
            EXPECT(predicted_ops(p, &p->variables[index]) <= ops);
            exact += predicted_ops(p, &p->variables[index]) == ops;
        }
        rebound[index] = true;
    }
    ck_assert_int_gt(exact, 0);
    runner_run(p, &rest, 1);
    fixture_close(&r);
}
END_TEST

void add_runtime_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_plan_with_no_spare_room_stays_attached, 0, 12);
    tcase_add_unchecked_fixture(tests, plan_common_programs, NULL);
    tcase_add_loop_test(tests, every_steady_step_is_on_plan_and_within_the_footprint, 0,
                        seeds(COMMON_SEEDS, 45));
    tcase_add_loop_test(tests, some_plans_stitch_blocks_that_are_never_swapped, 0, KINDS);
    tcase_add_loop_test(tests, steps_are_recognised_without_marks, 0, seeds(9, 15));
    tcase_add_loop_test(tests, a_short_batch_stays_on_plan, 0, 9);
    tcase_add_loop_test(tests, a_short_batch_counts_no_frame_twice, 0, 3);
    tcase_add_loop_test(tests, recorded_logging_ops_may_be_skipped, 0, 9);
    tcase_add_loop_test(tests, large_ops_on_transient_blocks_may_be_skipped, 0, 9);
    tcase_add_loop_test(tests, unexpected_events_change_no_byte, 0, seeds(COMMON_SEEDS, 90));
    tcase_add_loop_test(tests, erratic_programs_keep_their_bytes_under_the_smallest_plan, 0, 40);
    tcase_add_loop_test(tests, the_plan_is_attached_again_after_other_work, 0, seeds(9, 15));
    tcase_add_loop_test(tests, a_long_run_of_other_work_does_not_delay_attaching, 0, 3);
    tcase_add_loop_test(tests, the_plan_attaches_when_the_first_step_shifts_some_ordinals, 0, 12);
    tcase_add_loop_test(tests, the_plan_gives_predictions_after_a_detach, 0, 6);
    tcase_add_loop_test(tests, a_plan_for_another_model_is_refused, 0, 6);
    tcase_add_loop_test(tests, a_budget_alone_holds_and_refuses_what_cannot_fit, 0, 6);
    tcase_add_loop_test(tests, an_op_is_not_refused_for_what_another_has_pinned, 0, 4);
    tcase_add_loop_test(tests, failing_device_calls_change_no_byte, 0, seeds(12, 30));
}
