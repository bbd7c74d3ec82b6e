/* Programs that deviate from their plans at random, with every byte checked at every use. Each of
 * 100 programs is run with 100 seeds on each kind of backend, if THOROUGH is set; else with a few.
 */
#include "support/unit/fixture.h"
#include "support/unit/suites.h"
#include "tool/plan/compile.h"

#include <stdio.h>
#include <string.h>

enum { PROGRAMS = 100, THOROUGH_RUNS = 100, QUICK_RUNS = 2, STEPS = 5 };
enum { SHRINK = 3, MAX_SIZE_BYTES = 64 << 10 };

typedef enum {
    EXTRA_BLOCK,
    MISSING_BLOCK, /* or a missing free */
    LARGER_BLOCK,
    SMALLER_BLOCK,
    MOVED_BLOCK, /* or a moved free */
    KEPT_BLOCK,
    EXTRA_ACCESS,
    MISSING_ACCESS,
    EXCHANGED_ACCESSES,
    EXTRA_OP,
    MISSING_OP,
    MOVED_OP,
    DEVIATIONS
} deviation;

/* One of the instructions from `least` to `most`. */
static instruction *some(program *p, uint64_t *random, unsigned least, unsigned most) {
    for (size_t i = below(random, p->step.count), tried = 0; tried < p->step.count; tried++) {
        instruction *found = &p->step.at[(i + tried) % p->step.count];
        if (found->what >= least && found->what <= most)
            return found;
    }
    return NULL;
}

static void insert(program *p, size_t at, const instruction *more, size_t count) {
    for (size_t i = 0; i < count; i++)
        EBB_PUSH(p->step, {0});
    memmove(&p->step.at[at + count], &p->step.at[at], (p->step.count - count - at) * sizeof *more);
    memcpy(&p->step.at[at], more, count * sizeof *more);
}

/* Copies some instructions elsewhere, or removes them, or both. An op goes between two others. */
static void edit(program *p, uint64_t *random, instruction *first, bool removing, bool adding) {
    size_t count = 1;
    while (first->what == BEGIN && first[count - 1].what != END)
        count++;
    instruction *taken = memcpy(EBB_NEW(instruction, count), first, count * sizeof *first);
    size_t at = (size_t)(first - p->step.at);
    if (removing) {
        p->step.count -= count;
        memmove(first, first + count, (p->step.count - at) * sizeof *first);
    }
    size_t near = at + below(random, 12);
    at = below(random, 2) ? below(random, p->step.count + 1) : near - EBB_MIN(near, 6);
    at = EBB_MIN(at, p->step.count);
    while (taken->what == BEGIN && at && p->step.at[at - 1].what != END)
        at--;
    if (adding)
        insert(p, at, taken, count);
    free(taken);
}

/* A block that should be short-lived replaces a weight or its state. */
static void keep_block(program *p, uint64_t *random, instruction *block) {
    const instruction *kept = some(p, random, BIND_ONCE, BIND_ONCE);
    if (!kept)
        return;
    block->variables[0] = kept->variables[0];
    block->size_bytes = kept->size_bytes;
}

static void deviate(program *p, uint64_t *random) {
    instruction *block = some(p, random, BIND, BIND), *change = some(p, random, BIND, DROP);
    instruction *op = some(p, random, BEGIN, BEGIN), *other = some(p, random, BEGIN, BEGIN);
    if (!block || !op)
        return;
    uint32_t operands = 0, first = op->variables[0];
    while (op->variables[operands] != EBB_NONE)
        operands++;
    deviation chosen = below(random, DEVIATIONS);
    switch (chosen) {
    case LARGER_BLOCK:
        block->size_bytes += 1 + below(random, below(random, 2) ? 64 : MAX_SIZE_BYTES);
        break;
    case SMALLER_BLOCK:
        block->size_bytes = 1 + below(random, block->size_bytes);
        break;
    case KEPT_BLOCK:
        keep_block(p, random, block);
        break;
    case EXTRA_ACCESS:
        operands -= operands == MAX_OPERANDS - 1;
        op->variables[operands] = change->variables[0];
        op->variables[operands + 1] = EBB_NONE;
        break;
    case MISSING_ACCESS:
        op->variables[operands - (operands > 0)] = EBB_NONE;
        break;
    case EXCHANGED_ACCESSES:
        if (operands && other->variables[0] != EBB_NONE) {
            op->variables[0] = other->variables[0];
            other->variables[0] = first;
        }
        break;
    default:
        edit(p, random, chosen >= EXTRA_OP ? op : (chosen == EXTRA_BLOCK ? block : change),
             chosen != EXTRA_BLOCK && chosen != EXTRA_OP,
             chosen != MISSING_BLOCK && chosen != MISSING_OP);
    }
}

static program copy_of(const program *p) {
    program copy = {.marked = p->marked};
    EBB_EACH (next, p->step)
        EBB_PUSH(copy.step, *next);
    return copy;
}

static program small_program(uint64_t seed) {
    program p = seed % 2 ? program_make_irregular(seed) : program_make(seed, seed % 10);
    EBB_EACH (next, p.step)
        next->size_bytes = ebb_divide_up(next->size_bytes, SHRINK);
    return p;
}

/* The one that swaps most. */
static ebb_compiled_plan *smallest_plan(const program *code, uint64_t seed, bool flexible) {
    ebb_analyzed_trace s;
    ebb_comparison c;
    ebb_error err;
    ebb_compiled_plan *compiled;
    uint64_t no_budget = 0;
    ebb_planner_config request = config_at(&no_budget, seed % 3 ? "aoa" : "search", true);
    request.max_slowdown = 100;
    program_analyze(code, 6, &s);
    if (flexible)
        make_flexible(&s.cycle, seed / 2);
    compare(&s, &request, &c);
    ck_assert_msg(ebb_plan_compile(&c.winner->plan, &compiled, &err) == EBB_OK, "%s", err.message);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
    return compiled;
}

/* A step with one change mostly stays on plan, where a wrong byte is likeliest; one with many
 * leaves it. Some runs also get the runner's surprises: extra marks, and another thread's ops. */
static ebb_run_stats run(const program *code, const ebb_compiled_plan *compiled, int kind,
                         uint64_t seed) {
    fixture r = {kind, seed, copy_of(code), .compiled = copy_of_plan(compiled)};
    fixture_open_backend(&r);
    checked_runner *p = start(&r, r.compiled, compiled->footprint_bytes);
    p->every_byte = p->may_run_out = true;
    p->runtime.warn_above_bytes = UINT64_MAX;
    runner_run(p, code, code->marked ? 1 : 2);
    p->hidden = kind != STATIC && below(&seed, 2);
    p->deviate_one_in = below(&seed, 4) ? 0 : 60;
    for (int step = 1; step < STEPS; step++) {
        program changed = copy_of(code);
        for (uint32_t changes = below(&seed, 4) ? 1 : below(&seed, 8); changes; changes--)
            deviate(&changed, &seed);
        for (uint32_t more = compiled->flexible ? below(&seed, 16) : 0; more; more--)
            deviate(&changed, &seed);
        runner_run(p, &changed, 1);
        free(changed.step.at);
    }
    ebb_run_stats stats = p->stats;
    EXPECT(stats.peak_bytes <= compiled->footprint_bytes);
    fixture_close(&r);
    return stats;
}

/* Ten programs to a test: all under fixed plans, and then again under flexible ones. */
START_TEST(deviating_programs_never_read_a_wrong_byte) {
    uint64_t runs = (uint64_t)seeds(QUICK_RUNS, THOROUGH_RUNS);
    ebb_run_stats sums[2] = {0};
    uint64_t first = 10 * (uint64_t)_i % PROGRAMS;
    bool flexible = 10 * _i >= PROGRAMS;
    for (uint64_t seed = first; seed < first + 10; seed++) {
        program code = small_program(seed);
        ebb_compiled_plan *compiled = smallest_plan(&code, seed, flexible);
        for (uint64_t i = 0; i < 2 * runs; i++) {
            int kind = i % 2 ? (i % 8 == 3 ? HOST_WITHOUT_PAGE_MAP : HOST) : STATIC;
            ebb_run_stats one = run(&code, compiled, kind, seed * 2 * THOROUGH_RUNS + i);
            sums[i % 2].steps_on_plan += one.steps_on_plan;
            sums[i % 2].attaches += one.attaches;
            sums[i % 2].swapped_bytes += one.swapped_bytes;
        }
        free(compiled);
        free(code.step.at);
    }
    /* Without steps that kept to the plan, and others that left it, nothing would be proved. */
    for (const ebb_run_stats *sum = sums; sum < sums + 2; sum++) {
        if (runs == THOROUGH_RUNS)
            printf("%s: %" PRIu64 " runs, %" PRIu64 " steps on plan, %" PRIu64
                   " attaches, %s swapped\n",
                   sum == sums ? "static" : "host", 10 * runs, sum->steps_on_plan, sum->attaches,
                   ebb_size_text(sum->swapped_bytes).text);
        ck_assert_uint_gt(sum->steps_on_plan, 5 * runs);
        ck_assert_uint_gt(sum->attaches, (flexible ? 10 : 15) * runs);
        ck_assert_uint_gt(sum->swapped_bytes, runs * EBB_MIB);
    }
}
END_TEST

/* An expert that is first trained late may get its state in a result's window. */
START_TEST(state_that_was_made_in_a_window_keeps_its_addresses_to_itself) {
    uint64_t seed = 2 + 2 * (uint64_t)_i;
    fixture r = {_i % 4 ? STATIC : HOST, seed, .code = program_make(seed, true)};
    EBB_EACH (next, r.code.step)
        next->size_bytes = ebb_divide_up(next->size_bytes, SHRINK);
    r.compiled = smallest_plan(&r.code, seed, true);
    fixture_open_backend(&r);
    checked_runner *p = start(&r, r.compiled, 2 * r.compiled->footprint_bytes);
    runner_run(p, &r.code, 2);
    for (int round = 0; round < 3; round++) {
        program changed = copy_of(&r.code);
        for (int count = 0; count < 4; count++)
            keep_block(&changed, &seed, some(&changed, &seed, BIND, BIND));
        runner_run(p, &changed, 1);
        runner_run(p, &r.code, 3);
        free(changed.step.at);
    }
    ck_assert_uint_gt(p->stats.steps_on_plan, 6);
    fixture_close(&r);
}
END_TEST

void add_deviations_tests(TCase *tests) {
    tcase_add_loop_test(tests, state_that_was_made_in_a_window_keeps_its_addresses_to_itself, 0,
                        seeds(8, 200));
    tcase_add_loop_test(tests, deviating_programs_never_read_a_wrong_byte, 0, 2 * PROGRAMS / 10);
}
