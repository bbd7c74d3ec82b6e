/* Plans that drop and rebuild, run with real bytes. The loop index picks the backend, and is the
 * program's seed. */
#include "support/unit/fixture.h"
#include "support/unit/replaying_runner.h"
#include "support/unit/suites.h"
#include "tool/plan/compile.h"

#include <string.h>

typedef struct {
    fixture memory; /* for its backend and its plan */
    replayable_program code;
    uint64_t recomputed_bytes; /* by the plan, in a step */
    bool flexible;
    replaying_runner runner;
} recompute_fixture;

/* False if the program leaves nothing worth rebuilding. */
static bool plan_program(recompute_fixture *f, uint64_t seed, bool marked) {
    ebb_analyzed_trace analyzed;
    ebb_comparison c;
    ebb_error err;
    f->code = replayable_program_make(seed, marked);
    replayable_program_analyze(&f->code, &analyzed);
    if (f->flexible)
        make_flexible(&analyzed.cycle, seed);
    bool sizes_vary_apart = f->flexible && seed % 2;
    uint64_t budget_bytes = analyzed.trace.peak_load_bytes / 100 * (50 + below(&seed, 35));
    if (sizes_vary_apart) /* its windows are larger, and its region is apart */
        budget_bytes += budget_bytes / 4;
    ebb_planner_config config = config_at(&budget_bytes, below(&seed, 2) ? "none" : NULL, true);
    config.recompute = true;
    config.work_ns = 10000000;
    compare(&analyzed, &config, &c);
    const ebb_plan *plan = c.winner ? &c.winner->plan : NULL;
    f->recomputed_bytes = plan ? ebb_recomputed_bytes(plan) : 0;
    if (f->recomputed_bytes)
        ck_assert_msg(ebb_plan_compile(plan, &f->memory.compiled, &err) == EBB_OK, "%s",
                      err.message);
    else
        free(f->code.step.at);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&analyzed);
    return f->recomputed_bytes;
}

static replaying_runner *open_runner(recompute_fixture *f, uint64_t seed) {
    fixture *m = &f->memory;
    m->seed = seed;
    fixture_open_backend(m);
    replaying_open(&f->runner, &f->code, m->kind == STATIC ? &m->device.backend : &m->host.backend,
                   m->compiled, seed);
    return &f->runner;
}

static void close_runner(recompute_fixture *f) {
    replaying_close(&f->runner);
    if (f->memory.kind == STATIC)
        static_backend_close(&f->memory.device);
    else
        ebb_host_close(&f->memory.host);
}

typedef enum { UNMARKED, MARKED, FLEXIBLE } program_kind;

static replaying_runner *set_up(recompute_fixture *f, int index, program_kind kind) {
    bool marked = kind != UNMARKED;
    *f = (recompute_fixture){.memory.kind = index % 16 >= 15 - (kind == FLEXIBLE) ? HOST : STATIC,
                             .flexible = kind == FLEXIBLE};
    for (uint64_t attempt = 0; !plan_program(f, (uint64_t)index + (attempt << 32), marked);)
        ck_assert_uint_lt(++attempt, 200);
    return open_runner(f, (uint64_t)index);
}

static void tear_down(recompute_fixture *f) {
    close_runner(f);
    free(f->memory.compiled);
    free(f->code.step.at);
}

START_TEST(every_steady_step_rebuilds_on_plan_and_within_the_footprint) {
    recompute_fixture f;
    replaying_runner *p = set_up(&f, _i, MARKED);
    replaying_run(p, &f.code, 5);
    ebb_run_stats before = p->stats;
    uint64_t mappings = f.memory.device.mappings;
    replaying_run(p, &f.code, 2);
    ck_assert_msg(p->stats.steps_on_plan == 6, "%s", p->stats.reason);
    ck_assert_uint_eq(p->stats.recomputed_bytes, 6 * f.recomputed_bytes);
    ck_assert_uint_le(p->stats.peak_bytes, f.memory.compiled->footprint_bytes);
    ck_assert_uint_eq(p->stats.paged_bytes, before.paged_bytes);
    ck_assert_uint_eq(p->stats.allocations_off_plan, before.allocations_off_plan);
    ck_assert_uint_eq(f.memory.device.mappings, mappings);
    ck_assert_int_gt(before.times.check_ns, 0);
    ck_assert_int_eq(p->stats.times.check_ns, before.times.check_ns);
    tear_down(&f);
}
END_TEST

START_TEST(unmarked_steps_rebuild_on_plan) {
    recompute_fixture f;
    replaying_runner *p = set_up(&f, _i, UNMARKED);
    replaying_run(p, &f.code, 8);
    ck_assert_msg(p->stats.steps_on_plan >= 5, "%s", p->stats.reason);
    ck_assert_uint_ge(p->stats.recomputed_bytes, 5 * f.recomputed_bytes);
    tear_down(&f);
}
END_TEST

START_TEST(a_short_batch_rebuilds_on_plan) {
    recompute_fixture f;
    replaying_runner *p = set_up(&f, _i, MARKED);
    replaying_run(p, &f.code, 3);
    p->shrink = 3;
    replaying_run(p, &f.code, 1);
    p->shrink = 0;
    replaying_run(p, &f.code, 1);
    ck_assert_msg(p->stats.steps_on_plan == 4, "%s", p->stats.reason);
    tear_down(&f);
}
END_TEST

START_TEST(a_recipe_that_differs_or_fails_is_banned_and_changes_no_byte) {
    recompute_fixture f;
    replaying_runner *p = set_up(&f, _i, MARKED);
    replaying_run(p, &f.code, 1 + _i / 2 % 2);
    p->quality = _i % 2 ? RECIPES_DIFFER : RECIPES_FAIL;
    replaying_run(p, &f.code, 1);
    ck_assert_uint_gt(p->stats.banned_ops, 0);
    ck_assert_ptr_nonnull(strstr(p->stats.reason, _i % 2 ? "differed" : "failed"));
    p->quality = RECIPES_WORK;
    replaying_run(p, &f.code, 6);
    ck_assert_uint_eq(p->stats.steps_on_plan, _i / 2 % 2);
    tear_down(&f);
}
END_TEST

/* The validator would refuse such a plan, but nothing rests on that. */
START_TEST(a_plan_that_leaves_out_a_replay_changes_no_byte) {
    recompute_fixture f;
    replaying_runner *p = set_up(&f, _i, MARKED);
    ebb_plan_instr *instrs = (ebb_plan_instr *)ebb_compiled_instrs(f.memory.compiled);
    for (ebb_plan_instr *instr = instrs; instr < instrs + f.memory.compiled->instr_count; instr++) {
        if (instr->kind != EBB_INSTR_REPLAY)
            continue;
        replaying_run(p, &f.code, 3);
        uint64_t on_plan = p->stats.steps_on_plan;
        ebb_plan_instr whole = *instr;
        *instr = (ebb_plan_instr){0, EBB_INSTR_RELEASE,
                                  instr[1].kind == EBB_INSTR_OUTPUT ? instr[1].slot : 0};
        replaying_run(p, &f.code, 2); /* the instructions may cover two steps */
        *instr = whole;
        ck_assert_uint_lt(p->stats.steps_on_plan, on_plan + 2);
        replaying_lift_bans(p);
    }
    tear_down(&f);
}
END_TEST

enum { RUNS_PER_PLAN = 4 };

/* Some stray while their originals are still kept, but most do so later. */
static void stray_and_return(int index, program_kind kind, bool grows) {
    recompute_fixture f;
    replaying_runner *p = set_up(&f, index, kind);
    for (uint64_t run = 1; run <= RUNS_PER_PLAN; run++) {
        replaying_run(p, &f.code, run == 1 ? 1 : 3 + !f.code.marked);
        for (int round = 0; round < 3; round++) {
            p->stray_one_in = 8 + below(&p->random, 100);
            p->grow_one_in = grows ? below(&p->random, 8) : 0;
            replaying_run(p, &f.code, 1);
            p->stray_one_in = p->grow_one_in = 0;
            replaying_run(p, &f.code, (int)below(&p->random, 2));
        }
        uint64_t on_plan = p->stats.steps_on_plan;
        replaying_lift_bans(p);
        for (int step = 0; p->stats.steps_on_plan == on_plan; step++) {
            ck_assert_msg(step < 8, "%s", p->stats.reason);
            replaying_run(p, &f.code, 1);
        }
        close_runner(&f);
        p = open_runner(&f, (uint64_t)index + (run << 32));
    }
    tear_down(&f);
}

START_TEST(straying_programs_read_no_wrong_byte_and_return_to_the_plan) {
    stray_and_return(_i, _i % 4 ? MARKED : UNMARKED, false);
}
END_TEST

START_TEST(so_do_they_under_flexible_plans) {
    stray_and_return(_i, FLEXIBLE, true);
}
END_TEST

START_TEST(and_under_fixed_plans_that_they_outgrow) {
    stray_and_return(_i, MARKED, true);
}
END_TEST

static void triple_the_results(recompute_fixture *f) {
    ebb_runtime_lift_limit(&f->runner.runtime);
    f->runner.stats.limit_bytes *= 4;
    EBB_EACH (op, f->code.step)
        for (int i = 0; i < MAX_RESULTS; i++)
            op->result_bytes[i] *= 3;
}

/* The blocks that grow go to the heap, and are dropped and rebuilt there. */
START_TEST(a_flexible_plan_rebuilds_blocks_that_outgrow_their_slots) {
    recompute_fixture f;
    replaying_runner *p = set_up(&f, _i, FLEXIBLE);
    replaying_run(p, &f.code, 5);
    ck_assert_msg(p->stats.steps_on_plan == 4, "%s", p->stats.reason);
    ck_assert_uint_eq(p->stats.recomputed_bytes, 4 * f.recomputed_bytes);
    triple_the_results(&f);
    replaying_run(p, &f.code, 2);
    ck_assert_msg(p->stats.steps_on_plan == 6, "%s", p->stats.reason);
    ck_assert_uint_eq(p->stats.recomputed_bytes, (4 + 2 * 3) * f.recomputed_bytes);
    tear_down(&f);
}
END_TEST

/* Only the first few blocks of the step that makes it flexible have no slot. */
START_TEST(so_does_a_fixed_plan_from_then_on) {
    recompute_fixture f;
    replaying_runner *p = set_up(&f, _i, MARKED);
    replaying_run(p, &f.code, 5);
    triple_the_results(&f);
    replaying_run(p, &f.code, 2);
    uint64_t before_bytes = p->stats.recomputed_bytes;
    replaying_run(p, &f.code, 1);
    ck_assert_msg(p->stats.steps_on_plan == 7, "%s", p->stats.reason);
    ck_assert_uint_eq(p->stats.recomputed_bytes - before_bytes, 3 * f.recomputed_bytes);
    tear_down(&f);
}
END_TEST

/* With this seed, another thread frees a source in the middle of a rebuild on demand. */
enum { FREES_A_SOURCE = 1679 };

void add_recompute_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_steady_step_rebuilds_on_plan_and_within_the_footprint, 0,
                        seeds(48, 1000));
    tcase_add_loop_test(tests, unmarked_steps_rebuild_on_plan, 0, seeds(16, 200));
    tcase_add_loop_test(tests, a_short_batch_rebuilds_on_plan, 0, seeds(16, 200));
    tcase_add_loop_test(tests, a_recipe_that_differs_or_fails_is_banned_and_changes_no_byte, 0,
                        seeds(16, 200));
    tcase_add_loop_test(tests, a_plan_that_leaves_out_a_replay_changes_no_byte, 0, seeds(8, 100));
    tcase_add_loop_test(tests, straying_programs_read_no_wrong_byte_and_return_to_the_plan, 0,
                        seeds(100, 10000));
    tcase_add_loop_test(tests, so_do_they_under_flexible_plans, 0, seeds(48, 2500));
    tcase_add_loop_test(tests, and_under_fixed_plans_that_they_outgrow, 0, seeds(32, 2500));
    tcase_add_loop_test(tests, so_does_a_fixed_plan_from_then_on, 0, seeds(16, 200));
    tcase_add_loop_test(tests, so_do_they_under_flexible_plans, FREES_A_SOURCE, FREES_A_SOURCE + 1);
    tcase_add_loop_test(tests, a_flexible_plan_rebuilds_blocks_that_outgrow_their_slots, 0,
                        seeds(16, 200));
}
