/* Flexible plans for the CPU: small blocks are swapped in groups, each copy costs the program time,
 * and blocks whose sizes vary count for the whole step. The loop index is the program's seed. */
#include "support/unit/fixture.h"
#include "support/unit/suites.h"
#include "tool/evict/search/problem.h"
#include "tool/evict/swap_groups.h"
#include "tool/plan/compile.h"
#include "tool/sim/replay.h"
#include "tool/sim/shared_copies.h"

#include <math.h>

typedef struct {
    program code;
    ebb_analyzed_trace analyzed;
    ebb_comparison comparison;
    const ebb_plan *plan;
} planned;

/* The table and a few small blocks fit, so most of the rest must be away while it is used. */
static void plan_layers(planned *p, program code, uint64_t page_bytes, const char *swap) {
    p->code = code;
    program_analyze(&p->code, 6, &p->analyzed);
    make_flexible(&p->analyzed.cycle, 0);
    p->analyzed.cycle.page_bytes = page_bytes;
    compare_at(&p->analyzed, 3 * EBB_MIB + (700 << 10), swap, true, &p->comparison);
    ck_assert(p->comparison.winner);
    p->plan = &p->comparison.winner->plan;
}

static void plan_small_layers(planned *p, uint64_t seed, const char *swap) {
    plan_layers(p, program_make_small_layers(seed), SMALL_LAYERS_PAGE_BYTES, swap);
}

static void release(planned *p) {
    ebb_comparison_free(&p->comparison);
    ebb_analyzed_trace_free(&p->analyzed);
    free(p->code.step.at);
}

START_TEST(a_plan_for_groups_is_one_for_their_members_with_the_same_step) {
    planned p;
    plan_small_layers(&p, (uint64_t)_i, _i % 2 ? "search" : "swdoa");
    const ebb_cycle *cycle = &p.analyzed.cycle;
    ck_assert_ptr_eq(p.plan->cycle, cycle);
    ck_assert_int_eq(llround(ebb_replay(cycle, &p.plan->swaps, &p.plan->link, NULL)),
                     p.plan->step_ns);
    ebb_shared_copies shared = ebb_share_copies(cycle, &p.plan->swaps);
    ck_assert_uint_gt(p.plan->swaps.count, 40);
    ck_assert_uint_le(2 * shared.swaps.count, p.plan->swaps.count);
    ck_assert(shared.call_ns > 0 && shared.call_ns <= (double)p.plan->stall_ns + 1);
    ebb_shared_copies_free(&shared);
    release(&p);
}
END_TEST

/* As when a larger job, or a bare budget, brings larger pages for the same experts. */
START_TEST(blocks_of_one_page_are_swapped_if_they_fill_it) {
    planned p;
    plan_layers(&p, program_make_one_page_layers((uint64_t)_i), ONE_PAGE_LAYERS_PAGE_BYTES,
                _i % 2 ? "search" : "swdoa");
    ck_assert_uint_gt(p.plan->swaps.count, 30);
    ebb_cycle other = p.analyzed.cycle;
    ebb_cycle_block block = {.size_bytes = ONE_PAGE_LAYERS_PAGE_BYTES};
    ck_assert(ebb_is_swappable(&other, &block));
    ck_assert(!ebb_is_swappable(&other, &(ebb_cycle_block){.size_bytes = block.size_bytes + 64}));
    ck_assert(!ebb_is_swappable(&other, &(ebb_cycle_block){0}));
    other.flexible = false;
    ck_assert(!ebb_is_swappable(&other, &block));
    release(&p);
}
END_TEST

static ebb_copy *(*real_start)(ebb_backend *, ebb_direction, ebb_pages);
static size_t copies_out;

static ebb_copy *count_copies(ebb_backend *backend, ebb_direction direction, ebb_pages pages) {
    copies_out += direction == EBB_OUT;
    return real_start(backend, direction, pages);
}

START_TEST(the_runtime_copies_neighbours_together_within_the_footprint) {
    planned p;
    plan_small_layers(&p, (uint64_t)_i, "search");
    fixture f = {HOST, .seed = (uint64_t)_i};
    ebb_error err;
    ck_assert_msg(ebb_plan_compile(p.plan, &f.compiled, &err) == EBB_OK, "%s", err.message);
    ck_assert_uint_eq(f.compiled->footprint_bytes, p.plan->footprint_bytes);
    fixture_open_backend(&f);
    real_start = f.host.backend.start;
    f.host.backend.start = count_copies;
    checked_runner *runner = start(&f, f.compiled, f.compiled->footprint_bytes);
    runner_run(runner, &p.code, 4);
    copies_out = 0;
    runner_run(runner, &p.code, 1);
    ck_assert_uint_eq(runner->stats.steps_on_plan, 4);
    ck_assert_uint_lt(4 * copies_out, 3 * p.plan->swaps.count);
    fixture_close(&f);
    release(&p);
}
END_TEST

START_TEST(other_plans_have_no_groups_and_no_cost_for_calls) {
    program code = program_make_small_layers(0);
    ebb_analyzed_trace analyzed;
    program_analyze(&code, 6, &analyzed);
    analyzed.cycle.flexible = _i;
    analyzed.cycle.source = _i ? EBB_SOURCE_CUDA : EBB_SOURCE_HOST;
    ebb_swap_groups groups = ebb_group_blocks(&analyzed.cycle);
    ck_assert_ptr_eq(groups.cycle.blocks.at, analyzed.cycle.blocks.at);
    ck_assert(ebb_swap_call_ns(&analyzed.cycle, EBB_MIB) == 0);
    ebb_swap_groups_free(&groups);
    ebb_analyzed_trace_free(&analyzed);
    free(code.step.at);
}
END_TEST

START_TEST(the_search_counts_the_region_at_every_op) {
    program code = program_make((uint64_t)_i, true);
    ebb_analyzed_trace analyzed;
    program_analyze(&code, 6, &analyzed);
    ebb_cycle *cycle = &analyzed.cycle;
    make_flexible(cycle, 2 * (uint64_t)_i + 1);
    ebb_eviction_problem problem;
    ebb_eviction_problem_init(&problem, cycle, &(ebb_link){{1, 1}, {1, 1}, 0}, UINT64_MAX);
    int64_t region_bytes = 0;
    for (uint32_t tick = 0; tick < cycle->tick_count; tick++) {
        int64_t bytes = 0;
        EBB_EACH (block, cycle->blocks)
            if (block->size_varies && block->birth_tick <= tick && tick < block->death_tick)
                bytes += (int64_t)block->size_bytes;
        region_bytes = EBB_MAX(region_bytes, bytes);
    }
    ck_assert_int_gt(region_bytes, 0);
    EBB_EACH (block, cycle->blocks)
        block->size_bytes *= !block->size_varies;
    int64_t *others_bytes = ebb_op_loads(cycle);
    for (size_t op = 0; op < cycle->ops.count; op++)
        EXPECT(problem.loads[op] == others_bytes[op] + region_bytes);
    free(others_bytes);
    ebb_eviction_problem_free(&problem);
    ebb_analyzed_trace_free(&analyzed);
    free(code.step.at);
}
END_TEST

void add_swap_groups_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_plan_for_groups_is_one_for_their_members_with_the_same_step, 0,
                        seeds(8, 200));
    tcase_add_loop_test(tests, blocks_of_one_page_are_swapped_if_they_fill_it, 0, seeds(4, 100));
    tcase_add_loop_test(tests, the_runtime_copies_neighbours_together_within_the_footprint, 0,
                        seeds(4, 100));
    tcase_add_loop_test(tests, other_plans_have_no_groups_and_no_cost_for_calls, 0, 2);
    tcase_add_loop_test(tests, the_search_counts_the_region_at_every_op, 0, 8);
}
