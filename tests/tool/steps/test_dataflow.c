/* What ops are taken to read and write, and which may be replayed. */
#include "support/unit/suites.h"
#include "support/unit/trace_builder.h"
#include "tool/evict/rebuild/drop_problem.h"

#include <stdio.h>
#include <string.h>

/* The effect of the step's second op on each block that it touches, from the smallest block up:
 * (r)eads, (c)reates, (u)pdates, (s)ide effect, s(k)ipped write or (t)emporary. A leading + says
 * that it may be replayed. */
static void expect_effects(ebb_analyzed_trace *analyzed, const char *op, const char *expected) {
    ebb_dataflow flow = ebb_dataflow_of(&analyzed->cycle);
    char found[16] = "", *end = found;
    if (flow.replayable[1])
        *end++ = '+';
    for (uint64_t size = 1; size < 10; size++)
        EBB_EACH_OPERAND (operand, &flow, 1)
            if (analyzed->cycle.blocks.at[operand->block].size_bytes == size * EBB_MIB)
                *end++ = operand->temporary ? 't' : "rcusk"[operand->effect];
    ck_assert_msg(strcmp(found, expected) == 0, "%s gives %s, not %s", op, found, expected);
    ebb_dataflow_free(&flow);
    ebb_analyzed_trace_free(analyzed);
}

static void build_recording(const char *op, ebb_analyzed_trace *analyzed) {
    char step[128];
    snprintf(step, sizeof step, "([aten::randn] a3 a) %s ([aten::sum] a b w) -a -b |", op);
    build_gpu_trace("w1 k2", step, 4, "", analyzed);
}

START_TEST(a_recording_shows_writes_by_allocation_and_name) {
    static const char *const cases[][2] = {
        {"([aten::mul] a w b4 b)", "+rrc"},
        {"([aten::conv2d] a t5 b4 -t b)", "+rcc"},
        {"([aten::add_] a ^a w)", "+ru"},
        {"([aten::add_] a w)", "uu"}, /* it does not say which */
        {"([aten::add_] a ^a w ^w)", "uu"},
        {"([aten::add_] a ^a b4 b)", "uc"},
        {"([aten::mul] w ^a)", "+ru"},    /* out= */
        {"b4 ([aten::mul] a ^b)", "+ru"}, /* it may write only a part */
        {"([aten::batch_norm] a w k b4 b)", "+ssrc"},
        {"([aten::native_batch_norm_backward] a w b4 b)", "rrc"},
        {"([aten::batch_norm_update_stats] a w b4 b)", "src"},
        {"([aten::_foreach_mul_] w ^w a)", "uu"},
        {"([aten::_fused_adamw_] w ^w a)", "uu"},
        {"([aten::_foreach_norm] a b4 b)", "rc"},
        {"([c10d::allreduce_] a)", "u"},
        {"([nccl:all_gather] a b4 ^b)", "uc"},
        {"([CompiledFunction] a w b4 b)", "uuc"},
        {"([triton_poi_fused_0] a w b4 b)", "uuc"},
        {"([aten::mm] a b4 b) ([triton_poi_fused_0] b)", "rc"}, /* in a compiled region */
        {"([mul] a w b4 ^b)", "uuc"}, /* the program's own name for a kernel */
        {"([aten::to] b4 b)", "c"},   /* from memory that the trace does not show */
        {"([aten::mul] a b4 b) ^b", "uc"},
        {"([aten::mul] a k b4 b) !k", "rrc"},
        {"([aten::mul] a b4 b) !b", "rc"},
        {"([aten::mul] a ?w b4 b)", "rrc"},
        {"([aten::mm] a ?k b4 b) !k", "+rc"}, /* a library's workspace */
    };
    for (size_t i = 0; i < EBB_LENGTH(cases); i++) {
        ebb_analyzed_trace analyzed;
        build_recording(cases[i][0], &analyzed);
        expect_effects(&analyzed, cases[i][0], cases[i][1]);
    }
}
END_TEST

START_TEST(an_op_with_a_foreign_launch_or_a_host_copy_is_not_replayed) {
    ebb_analyzed_trace built, foreign = {0};
    build_recording("([aten::mul] a b4 b)", &built);
    built.cycle.ops.at[1].copied_bytes[EBB_IN] = 8;
    expect_effects(&built, "an upload", "rc");

    build_recording("([aten::mul] a b4 b)", &built);
    foreign.trace = built.trace;
    built.trace = (ebb_trace){0};
    ebb_analyzed_trace_free(&built);
    for (uint32_t op = 1; op < foreign.trace.counts[EBB_EVENT_OP]; op += 3)
        EBB_PUSH(foreign.trace.gpu.hits, {op, EBB_NONE});
    ebb_analyzed_trace_init(&foreign);
    expect_effects(&foreign, "a foreign launch", "uc");
}
END_TEST

START_TEST(an_access_trace_is_believed_where_it_shows_a_write) {
    static const char *const cases[][2] = {
        {"b4 ([cudnn_convolution] a w ^b)", "+rrc"},
        {"b4 t5 ([Conv2d_Forward] a ^b) -t", "+rcc"},
        {"b4 ([_fused_droupout_] a ^b)", "+rc"},
        {"b4 ([cudnn_batch_norm] a w ^b)", "+src"},
        {"b4 ([relu_] a ^b)", "+ru"},
        {"b4 ([mul] a b ^b)", "+ru"},
        {"b4 ([threshold_backward] a ^b)", "rc"},
        {"b4 ([mul] a b)", "uu"},
    };
    for (size_t i = 0; i < EBB_LENGTH(cases); i++) {
        ebb_analyzed_trace analyzed;
        char step[128];
        snprintf(step, sizeof step, "a3 (^a) %s (a b w) -a -b", cases[i][0]);
        build_trace("w1", step, 1, &analyzed);
        expect_effects(&analyzed, cases[i][0], cases[i][1]);
    }
}
END_TEST

START_TEST(a_recording_with_recipes_is_taken_at_its_word) {
    static const char *const cases[][2] = {
        {"([any] a w b4 ^b +)", "+rrc"},
        {"([aten::mul] a w b4 ^b) (+)", "rrc"},
        {"(b4 ^b +)", "+c"},
        {"t5 (a b4 ^b +) -t", "+rc"}, /* such as a number that PyTorch wraps */
        {"b4 (a ^b +)", "+rc"},
        {"b4 (a ^b) (+)", "ru"},
        {"(a t5 b4 ^b -t +)", "+rct"},
        {"(a ^a b4 +)", "+ut"},
        {"(a b4 +)", "rt"},
        {"(a ^a w ^w +)", "uu"},
        {"(a ^a b4 ^b +)", "uc"},
        {"(a w %k b4 ^b +)", "+rkrc"},
        {"(a %k b4 ^b +) !k", "+krc"},
        {"(a k %k +)", "ur"},
        {"(a ^w +)", "cr"}, /* no plan has an address for it */
        {"(a k b4 ^b +) !k", "rrc"},
        {"(a k b4 ^b +) &k", "+rrc"},
        {"(a b4 @b ^b +)", "+rc"},
        {"(a @w b4 ^b +)", "urc"},
        {"(a ?k b4 ^b +) !k", "+rc"},
        {"t5 (t b4 ^b -t +)", "cr"},
        {"(a b4 ^b +) (^b +)", "rc"}, /* its contents have a later recipe */
    };
    for (size_t i = 0; i < EBB_LENGTH(cases); i++) {
        ebb_analyzed_trace analyzed;
        build_recording(cases[i][0], &analyzed);
        expect_effects(&analyzed, cases[i][0], cases[i][1]);
    }
}
END_TEST

START_TEST(a_block_is_dropped_only_if_recipes_account_for_its_contents) {
    static const struct {
        const char *ops;
        bool droppable;
    } cases[] = {
        {"(b4 ^b +)", true},
        {"(b4) (^b +)", true},
        {"(b4 ^b) (b) (^b +) (b ^b +)", true},
        {"(b4) (b ^b +)", false},
        {"(b4 ^b +) (^b)", false},
        {"(b4 ^b +) (%b t1 ^t +) -t", false},
        {"(b4 t1 ^t +) -t", false},
        {"(b4 ^b +) &b", false},
    };
    for (size_t i = 0; i < EBB_LENGTH(cases); i++) {
        ebb_analyzed_trace analyzed;
        char step[128];
        snprintf(step, sizeof step, "%s (w) (b) -b |", cases[i].ops);
        build_gpu_trace("w1", step, 4, "", &analyzed);
        ck_assert_msg(ebb_has_droppable_blocks(&analyzed.cycle) == cases[i].droppable, "%s", step);
        ebb_analyzed_trace_free(&analyzed);
    }
}
END_TEST

void add_dataflow_tests(TCase *tests) {
    tcase_add_test(tests, a_recording_shows_writes_by_allocation_and_name);
    tcase_add_test(tests, an_op_with_a_foreign_launch_or_a_host_copy_is_not_replayed);
    tcase_add_test(tests, a_recording_with_recipes_is_taken_at_its_word);
    tcase_add_test(tests, a_block_is_dropped_only_if_recipes_account_for_its_contents);
    tcase_add_test(tests, an_access_trace_is_believed_where_it_shows_a_write);
}
