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

/* The third is fixed until a step outgrows it. The last is flexible, and has groups of blocks. */
typedef enum { FIXED, FLEXIBLE, OUTGROWN, GROUPED, PLAN_KINDS } plan_kind;

static bool has_one_page_layers(uint64_t seed) {
    return seed % 5 < 2;
}

static program program_for(plan_kind kind, uint64_t seed) {
    if (kind != GROUPED)
        return small_program(seed);
    return has_one_page_layers(seed) ? program_make_one_page_layers(seed)
                                     : program_make_small_layers(seed);
}

/* The one that swaps most. */
static ebb_compiled_plan *smallest_plan(const program *code, uint64_t seed, plan_kind kind) {
    ebb_analyzed_trace s;
    ebb_comparison c;
    ebb_error err;
    ebb_compiled_plan *compiled;
    uint64_t no_budget = 0;
    ebb_planner_config request = config_at(&no_budget, seed % 3 ? "aoa" : "search", true);
    request.max_slowdown = 100;
    program_analyze(code, 6, &s);
    if (kind == FLEXIBLE || kind == GROUPED)
        make_flexible(&s.cycle, seed / 2);
    if (kind == GROUPED)
        s.cycle.page_bytes =
            has_one_page_layers(seed) ? ONE_PAGE_LAYERS_PAGE_BYTES : SMALL_LAYERS_PAGE_BYTES;
    if (kind == OUTGROWN)
        make_some_uses_reads(&s.cycle);
    compare(&s, &request, &c);
    ck_assert_msg(ebb_plan_compile(&c.winner->plan, &compiled, &err) == EBB_OK, "%s", err.message);
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
    return compiled;
}

static void grow_some_blocks(program *p, uint64_t *random) {
    EBB_EACH (next, p->step)
        if (next->what == BIND && !below(random, 3))
            next->size_bytes += below(random, next->size_bytes / 4 + 1);
}

typedef struct {
    uint64_t steps_on_plan, attaches, swapped_bytes, outgrown_steps, shared_copies;
} totals;

static ebb_copy *(*real_start)(ebb_backend *, ebb_direction, ebb_pages);
static const ebb_pager *watched_pager;
static uint64_t shared_copies;

static ebb_copy *count_shared_copies(ebb_backend *backend, ebb_direction direction,
                                     ebb_pages pages) {
    const ebb_page *first = &watched_pager->pages.at[pages.first];
    shared_copies += first->slot != first[pages.count - 1].slot;
    return real_start(backend, direction, pages);
}

/* A step with one change mostly stays on plan, where a wrong byte is likeliest; one with many
 * leaves it. Some runs also get the runner's surprises: extra marks, and another thread's ops. */
static void run(const program *code, const ebb_compiled_plan *compiled, int kind, uint64_t seed,
                totals *sum) {
    fixture r = {kind, seed, copy_of(code), .compiled = copy_of_plan(compiled)};
    fixture_open_backend(&r);
    checked_runner *p = start(&r, r.compiled, compiled->footprint_bytes);
    p->every_byte = p->may_run_out = true;
    p->runtime.warn_above_bytes = UINT64_MAX;
    watched_pager = &p->runtime.pager;
    real_start = watched_pager->backend->start;
    watched_pager->backend->start = count_shared_copies;
    shared_copies = 0;
    runner_run(p, code, code->marked ? 1 : 2);
    p->hidden = kind != STATIC && below(&seed, 2);
    p->deviate_one_in = below(&seed, 4) ? 0 : 60;
    for (int step = 1; step < STEPS; step++) {
        program changed = copy_of(code);
        for (uint32_t changes = below(&seed, 4) ? 1 : below(&seed, 8); changes; changes--)
            deviate(&changed, &seed);
        for (uint32_t more = compiled->flexible ? below(&seed, 16) : 0; more; more--)
            deviate(&changed, &seed);
        if (compiled->has_uses && !compiled->flexible && below(&seed, 2))
            grow_some_blocks(&changed, &seed);
        runner_run(p, &changed, 1);
        free(changed.step.at);
    }
    EXPECT(p->stats.peak_bytes <= compiled->footprint_bytes);
    sum->steps_on_plan += p->stats.steps_on_plan;
    sum->attaches += p->stats.attaches;
    sum->swapped_bytes += p->stats.swapped_bytes;
    sum->outgrown_steps += p->outgrown_steps;
    sum->shared_copies += shared_copies;
    fixture_close(&r);
}

/* Ten programs to a test, and all of them under each kind of plan. Without THOROUGH, the last two
 * kinds get only some. */
START_TEST(deviating_programs_never_read_a_wrong_byte) {
    uint64_t runs = (uint64_t)seeds(QUICK_RUNS, THOROUGH_RUNS);
    totals sums[2] = {0};
    uint64_t first = 10 * (uint64_t)_i % PROGRAMS;
    plan_kind planned = 10 * _i / PROGRAMS;
    for (uint64_t seed = first; seed < first + 10; seed++) {
        program code = program_for(planned, seed);
        ebb_compiled_plan *compiled = smallest_plan(&code, seed, planned);
        for (uint64_t i = 0; i < 2 * runs; i++) {
            int kind = i % 2 ? (i % 8 == 3 ? HOST_WITHOUT_PAGE_MAP : HOST) : STATIC;
            run(&code, compiled, kind, seed * 2 * THOROUGH_RUNS + i, &sums[i % 2]);
        }
        free(compiled);
        free(code.step.at);
    }
    /* Without steps that kept to the plan, and others that left it, nothing would be proved. */
    for (const totals *sum = sums; sum < sums + 2; sum++) {
        if (runs == THOROUGH_RUNS)
            printf("plans of kind %d, %s: %" PRIu64 " runs, %" PRIu64 " steps on plan (%" PRIu64
                   " outgrown), %" PRIu64 " attaches, %" PRIu64 " shared copies, %s swapped\n",
                   planned, sum == sums ? "static" : "host", 10 * runs, sum->steps_on_plan,
                   sum->outgrown_steps, sum->attaches, sum->shared_copies,
                   ebb_size_text(sum->swapped_bytes).text);
        ck_assert_uint_gt(sum->steps_on_plan, 5 * runs);
        ck_assert_uint_gt(sum->attaches, (planned == FIXED ? 15 : 10) * runs);
        ck_assert_uint_gt(sum->swapped_bytes, runs * EBB_MIB);
        ck_assert_uint_ge(sum->outgrown_steps, planned == OUTGROWN ? runs : 0);
    }
    ck_assert_uint_ge(sums[1].shared_copies, planned == GROUPED ? 100 * runs : 0);
}
END_TEST

/* An expert that is first trained late may get its state in a result's window. */
START_TEST(state_that_was_made_in_a_window_keeps_its_addresses_to_itself) {
    uint64_t seed = 2 + 2 * (uint64_t)_i;
    fixture r = {_i % 4 ? STATIC : HOST, seed, .code = program_make(seed, true)};
    EBB_EACH (next, r.code.step)
        next->size_bytes = ebb_divide_up(next->size_bytes, SHRINK);
    r.compiled = smallest_plan(&r.code, seed, FLEXIBLE);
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

/* The op after the missing one needs a swapped block, which the skipped instructions bring back. */
START_TEST(a_missing_op_does_not_make_a_plan_flexible) {
    enum { KEPT, PEAK, MASK, BYTES = 256 << 10 };
    const instruction end = {.what = END};
    const instruction step[] = {
        {BEGIN, {EBB_NONE}, .name = "make", .duration_ns = 1000000},
        {BIND, {KEPT, EBB_NONE}, BYTES, NULL, 0},
        end,
        {BEGIN, {EBB_NONE}, .name = "peak", .duration_ns = 1000000},
        {BIND, {PEAK, EBB_NONE}, BYTES, NULL, 0},
        end,
        {DROP, {PEAK, EBB_NONE}, 0, NULL, 0},
        {BEGIN, {EBB_NONE}, .name = "mask", .duration_ns = 1000000},
        {BIND, {MASK, EBB_NONE}, BYTES / 2, NULL, 0},
        end,
        {DROP, {MASK, EBB_NONE}, 0, NULL, 0},
        {BEGIN, {KEPT, EBB_NONE}, .name = "use", .duration_ns = 1000000},
        end,
        {DROP, {KEPT, EBB_NONE}, 0, NULL, 0},
    };
    fixture r = {STATIC, 1, .code.marked = true};
    insert(&r.code, 0, step, EBB_LENGTH(step));
    program unmasked = {.marked = true};
    insert(&unmasked, 0, step, 7);
    insert(&unmasked, 7, step + 11, 3);
    r.compiled = smallest_plan(&r.code, 3, OUTGROWN);
    ck_assert(r.compiled->has_uses);
    fixture_open_backend(&r);
    checked_runner *p = start(&r, r.compiled, 0);
    runner_run(p, &r.code, 2);
    uint64_t before = p->stats.steps_on_plan;
    runner_run(p, &unmasked, 2);
    ck_assert_uint_gt(p->stats.swapped_bytes, 0);
    ck_assert_uint_eq(p->stats.steps_on_plan, before + 2);
    ck_assert(!ebb_worker_is_flexible(p->runtime.workers.at[0]));
    free(unmasked.step.at);
    fixture_close(&r);
}
END_TEST

void add_deviations_tests(TCase *tests) {
    tcase_add_test(tests, a_missing_op_does_not_make_a_plan_flexible);
    tcase_add_loop_test(tests, state_that_was_made_in_a_window_keeps_its_addresses_to_itself, 0,
                        seeds(8, 200));
    for (int kind = 0, count = PROGRAMS / 10; kind < PLAN_KINDS; kind++)
        tcase_add_loop_test(tests, deviating_programs_never_read_a_wrong_byte, kind * count,
                            kind * count + (kind < OUTGROWN ? count : seeds(3, count)));
}
