/* The validator on plans that rebuild: it accepts a right one, and names each kind of wrong one. */
#include "support/unit/suites.h"
#include "support/unit/trace_builder.h"
#include "tool/evict/arena_layout.h"
#include "tool/evict/rebuild/expand.h"
#include "tool/plan/compile.h"
#include "tool/store/plan_tables.h"

#include <string.h>

/* Blocks are known by their sizes in MiB. */
enum { INPUT = 2, CONVOLVED, TEMPORARY, OUTPUT, OTHER_OUTPUT };

/* The plan's step: the program's ops, and the replays that bring OUTPUT back. */
enum { LOAD, CONV, NORM, RELU, FORWARD, MIDDLE, RE_CONV, RE_NORM, RE_RELU, BACKWARD, LAST };

typedef struct {
    ebb_analyzed_trace analyzed;
    ebb_plan plan;
    ebb_cycle *original, *cycle;
    uint32_t statistics;
} example;

static void make_example(example *e) {
    build_gpu_trace("w1 s1",
                    "([aten::randn] x2 x) ([aten::conv2d] x w t4 c3 -t c)"
                    "([aten::batch_norm] c s y5 y m6 m) -c -m ([aten::relu_] y ^y) ([aten::sum] y)"
                    "([aten::var] p20 p x w) -p ([aten::sum] y) -y ([aten::sum] x) -x |",
                    4, "", &e->analyzed);
    e->original = &e->analyzed.cycle;
    e->statistics = 1;
    ebb_drop_problem problem;
    ebb_drop_set set;
    ebb_drop_problem_init(&problem, e->original);
    ebb_drop_set_init(&set, &problem);
    uint32_t convolved = block_of(e->original, CONVOLVED);
    ebb_drop_set_release(&set, block_of(e->original, OUTPUT), FORWARD);
    ebb_drop_set_release(&set, convolved, problem.blocks[convolved].last_op);
    ebb_drop_set_update(&set);
    ebb_rebuilds *rebuilds = ebb_expand_step(&set);
    ebb_drop_set_free(&set);
    ebb_drop_problem_free(&problem);
    e->cycle = &rebuilds->cycle;
    EXPECT(e->cycle->ops.count == LAST + 1);
    e->plan = (ebb_plan){e->cycle, .rebuilds = rebuilds};
    /* Every block gets pages of its own, so that only the fault under test shows. */
    for (uint32_t block = 0; block < e->cycle->blocks.count; block++) {
        uint32_t home =
            e->cycle->blocks.at[block].rebuilt ? rebuilds->block_origins.at[block] : block;
        EBB_PUSH(e->plan.places, {block, 0, block, 1});
        EBB_PUSH(e->plan.extents,
                 {(uint64_t)home * 32 * EBB_MIB, e->cycle->blocks.at[block].size_bytes});
    }
    e->plan.footprint_bytes = (e->cycle->blocks.count + 1) * 32 * EBB_MIB;
}

static void free_example(example *e) {
    ebb_plan_free(&e->plan);
    ebb_analyzed_trace_free(&e->analyzed);
}

static uint32_t own(const example *e, uint64_t mebibytes) {
    return block_of(e->original, mebibytes);
}

/* The block that a replay creates in place of an original one. */
static uint32_t added(const example *e, uint32_t origin) {
    uint32_t block = (uint32_t)e->original->blocks.count;
    while (e->plan.rebuilds->block_origins.at[block] != origin)
        block++;
    return block;
}

static ebb_cycle_block *added_block(const example *e, uint64_t mebibytes) {
    return &e->cycle->blocks.at[added(e, own(e, mebibytes))];
}

static uint8_t *flags_at(const example *e, uint32_t block, uint32_t op) {
    uint32_t use = e->original->blocks.at[block].first_use;
    while (e->original->uses.at[use] != op)
        use++;
    return &e->original->use_flags.at[use];
}

static void remove_use(example *e, ebb_cycle_block *block, uint32_t op) {
    uint32_t *uses = &e->cycle->uses.at[block->first_use], kept = 0;
    for (uint32_t i = 0; i < block->use_count; i++)
        if (uses[i] != op)
            uses[kept++] = uses[i];
    block->use_count = kept;
}

/* Returns the words that the validator must then say, or NULL after the last fault. */
static const char *spoil(example *e, int fault) {
    ebb_cycle_block *blocks = e->cycle->blocks.at, *output = &blocks[own(e, OUTPUT)];
    ebb_extent *extents = e->plan.extents.at;
    switch (fault) {
    case 0:
        e->original->ops.at[CONV].name = ebb_names_add(&e->original->names, "aten::_foreach_norm");
        return "(a replay of aten::conv2d) cannot be replayed";
    case 1: /* the weight is updated while the output is dropped */
        e->original->ops.at[MIDDLE].name = ebb_names_add(&e->original->names, "aten::_fused_sgd_");
        return "(a replay of aten::conv2d) finds the wrong contents";
    case 2:
        *flags_at(e, own(e, INPUT), MIDDLE) |= EBB_USE_WRITTEN;
        return "(a replay of aten::conv2d) finds the wrong contents";
    case 3: /* scratch is freed before the replay that reads it */
        added_block(e, CONVOLVED)->death_tick = e->cycle->ops.at[RE_NORM].span;
        return "(a replay of aten::batch_norm) lacks its source";
    case 4:
        remove_use(e, &blocks[own(e, INPUT)], RE_CONV);
        return "(a replay of aten::conv2d) lacks its source";
    case 5:
        EBB_PUSH(e->plan.swaps, {own(e, INPUT), MIDDLE, RE_CONV, BACKWARD, LAST});
        return "is used while it is swapped out";
    case 6:
        remove_use(e, added_block(e, TEMPORARY), RE_CONV);
        return "(a replay of aten::conv2d) has no room for";
    case 7:
        remove_use(e, added_block(e, OTHER_OUTPUT), RE_NORM);
        return "(a replay of aten::batch_norm) has no room for";
    case 8:
        added_block(e, TEMPORARY)->size_bytes -= EBB_MIB;
        return "does not match a block of the program";
    case 9:
        extents[added(e, own(e, TEMPORARY))].offset_bytes = extents[own(e, INPUT)].offset_bytes;
        return "overlap";
    case 10:
        extents[added(e, own(e, OUTPUT))].offset_bytes += EBB_MIB;
        return "is rebuilt at another address";
    case 11:
        extents[own(e, OUTPUT)].offset_bytes += 512;
        extents[added(e, own(e, OUTPUT))].offset_bytes += 512;
        return "is not on whole pages";
    case 12:
        remove_use(e, &blocks[added(e, e->statistics)], RE_NORM);
        return "would update the statistics";
    case 13: /* the last write of the chain is not replayed */
        *flags_at(e, own(e, OUTPUT), FORWARD) |= EBB_USE_WRITTEN;
        return "op 9 (aten::sum) finds the wrong contents";
    case 14:
        output->death_tick = e->cycle->ops.at[FORWARD].span;
        return "op 4 (aten::sum) uses the dropped block";
    case 15:
        output->rebuilt_as = 0;
        return "does not last from its allocation to its free";
    case 16:
        output->rebuilt_as = added(e, own(e, OTHER_OUTPUT));
        return "is dropped and not rebuilt";
    case 17:
        e->original->blocks.at[own(e, OUTPUT)].unswappable = true;
        return "cannot be replayed";
    case 18:
        e->original->blocks.at[own(e, OUTPUT)].death_tick += e->original->tick_count / 2;
        return "cannot be dropped";
    case 19:
        e->cycle->ops.at[RE_CONV].duration_ns = 0;
        return "has the wrong duration";
    case 20:
        e->cycle->step_ns = e->original->step_ns;
        return "leaves out an op, or an op's time";
    case 21:
        e->plan.rebuilds->op_origins.at[RE_CONV].op = BACKWARD;
        return "is out of order";
    case 22:
        remove_use(e, added_block(e, OUTPUT), BACKWARD);
        return "is not listed as using";
    case 23: /* the replay is given the program's own block, which is still in use */
        output->rebuilt_as = 0;
        output->death_tick = added_block(e, OUTPUT)->death_tick;
        output->first_use = (uint32_t)e->cycle->uses.count;
        output->use_count = 6;
        for (uint32_t op = NORM; op <= BACKWARD; op += op == FORWARD ? 3 : 1)
            EBB_PUSH(e->cycle->uses, op);
        added_block(e, OUTPUT)->use_count = 0;
        extents[added(e, own(e, OUTPUT))].offset_bytes += 16 * EBB_MIB;
        return "overwrites the program's block";
    default:
        return NULL;
    }
}

START_TEST(the_validator_names_each_kind_of_wrong_rebuild) {
    const char *words = "";
    for (int fault = 0; words; fault++) {
        example e;
        ebb_error err = {0};
        make_example(&e);
        ck_assert_msg(ebb_plan_validate(&e.plan, &err) == EBB_OK, "%s", err.message);
        if ((words = spoil(&e, fault)))
            ck_assert_msg(ebb_plan_validate(&e.plan, &err) != EBB_OK && strstr(err.message, words),
                          "fault %d: got '%s'", fault, err.message);
        free_example(&e);
    }
}
END_TEST

START_TEST(a_plan_with_rebuilds_is_neither_compiled_nor_saved) {
    example e;
    ebb_error err;
    ebb_compiled_plan *compiled = NULL;
    make_example(&e);
    ck_assert_int_eq(ebb_plan_compile(&e.plan, &compiled, &err), EBB_BAD_INPUT);
    ck_assert_str_eq(err.message, EBB_ESTIMATE_REFUSAL);
    ck_assert_int_eq(
        ebb_plan_set_save(&(ebb_plan_set){.plans = {&e.plan, 1, 1}}, &(ebb_output){0}, &err),
        EBB_BAD_INPUT);
    ck_assert_str_eq(err.message, EBB_ESTIMATE_REFUSAL);
    free_example(&e);
}
END_TEST

void add_rebuild_validation_tests(TCase *tests) {
    tcase_add_test(tests, the_validator_names_each_kind_of_wrong_rebuild);
    tcase_add_test(tests, a_plan_with_rebuilds_is_neither_compiled_nor_saved);
}
