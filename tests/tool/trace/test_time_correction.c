/* The op times that a plan is made from, with recording overhead and paging removed. */
#include "support/unit/random_program.h"
#include "support/unit/suites.h"
#include "support/unit/trace_builder.h"
#include "tool/sim/replay.h"
#include "tool/trace/time_correction.h"

#define MS INT64_C(1000000)

enum { LAYERS = 12, STEPS = 6, KERNELS = 2 * LAYERS };

/* A training job on a GPU. Each step loads a batch, goes forward and back, and reads its loss. */
typedef struct {
    int64_t op_cost_ns; /* on the host, recording included */
    int64_t mark_cost_ns, loader_ns;
    bool reads_ahead;        /* into pinned memory, without waiting */
    bool synchronizes;       /* between two ops */
    bool paged;              /* the GPU is drained, and one kernel runs on host memory */
    uint32_t lengths[STEPS]; /* 0 for 4; each kernel's ms, and each block's MiB */
    int64_t late_rank_ns;    /* a collective's wait for another rank, in all steps but one */
    bool masks;              /* a shorter step has one more op */
} job;

typedef struct {
    ebb_trace *trace;
    int64_t host_ns, gpu_ns;
} recorder;

static void add(recorder *r, ebb_event_kind kind, uint32_t subject) {
    ebb_error err;
    EXPECT(!ebb_trace_add(r->trace, (ebb_event){r->host_ns, subject, .kind = (uint8_t)kind}, &err));
}

static uint32_t allocate(recorder *r, uint64_t size_bytes) {
    ebb_error err;
    EXPECT(
        !ebb_trace_alloc(r->trace, (ebb_event){.time_ns = r->host_ns}, size_bytes, EBB_NONE, &err));
    return (uint32_t)r->trace->blocks.count - 1;
}

/* Leaves the op open. */
static void launch(recorder *r, const job *j, const char *name, uint32_t block, int64_t work_ns,
                   ebb_work_kind kind) {
    uint32_t op = (uint32_t)r->trace->counts[EBB_EVENT_OP];
    r->host_ns += j->op_cost_ns / 2;
    add(r, EBB_EVENT_OP, ebb_names_add(&r->trace->names, name));
    add(r, EBB_EVENT_WRITE, block);
    r->host_ns += j->op_cost_ns / 2;
    int64_t start_ns = EBB_MAX(r->host_ns, r->gpu_ns);
    r->gpu_ns = start_ns + work_ns;
    EBB_PUSH(r->trace->gpu.work, {start_ns, r->gpu_ns, kind == EBB_WORK_COPY ? 4 : 0,
                                  ebb_names_add(&r->trace->names, name), 0, op, (uint8_t)kind});
}

static void record_step(recorder *r, const job *j, uint32_t weights, uint32_t length) {
    uint32_t blocks[LAYERS];
    r->host_ns += j->loader_ns;
    if (j->masks && length < 4) {
        blocks[0] = allocate(r, EBB_MIB);
        launch(r, j, "mask", blocks[0], 0, EBB_WORK_KERNEL);
        add(r, EBB_EVENT_OP_END, 0);
        add(r, EBB_EVENT_FREE, blocks[0]);
    }
    for (int i = 0; i < KERNELS; i++) {
        int layer = i < LAYERS ? i : KERNELS - 1 - i;
        if (i < LAYERS)
            blocks[layer] = allocate(r, length * EBB_MIB);
        if (j->paged || (j->synchronizes && i == LAYERS))
            r->host_ns = EBB_MAX(r->host_ns, r->gpu_ns) + (j->paged ? 30 * MS : 0);
        launch(r, j, "layer", blocks[layer], length * MS * (j->paged && i == 3 ? 50 : 1),
               EBB_WORK_KERNEL);
        add(r, EBB_EVENT_OP_END, 0);
        if (i >= LAYERS)
            add(r, EBB_EVENT_FREE, blocks[layer]);
    }
    if (j->late_rank_ns) {
        bool late = r->trace->counts[EBB_EVENT_STEP] != 2;
        launch(r, j, "ncclDevKernel_AllReduce", weights, 3 * MS + late * j->late_rank_ns,
               EBB_WORK_KERNEL);
        add(r, EBB_EVENT_OP_END, 0);
    }
    launch(r, j, EBB_COPY_TO_HOST, weights, 0, EBB_WORK_COPY);
    r->host_ns = j->reads_ahead ? r->host_ns : r->gpu_ns + 1;
    add(r, EBB_EVENT_OP_END, 0);
    r->host_ns += j->mark_cost_ns;
    add(r, EBB_EVENT_STEP, 0);
}

static void analyze_job(const job *j, ebb_analyzed_trace *s) {
    *s = (ebb_analyzed_trace){
        .trace.origin = {EBB_SOURCE_CUDA, .alignment_bytes = 512, .page_bytes = EBB_MIB}};
    recorder r = {&s->trace, 1, 1};
    uint32_t weights = allocate(&r, EBB_MIB);
    for (int step = 0; step < STEPS; step++)
        record_step(&r, j, weights, j->lengths[step] ? j->lengths[step] : 4);
    s->trace.gpu.complete = true;
    s->trace.paging_ns = j->paged;
    ebb_trace_retime(&s->trace);
    ebb_trace_correct_times(&s->trace);
    ebb_analyzed_trace_init(s);
}

static double step_ms(job j) {
    ebb_analyzed_trace s;
    analyze_job(&j, &s);
    double ms = (double)s.cycle.step_ns / 1e6;
    ebb_analyzed_trace_free(&s);
    return ms;
}

/* Each gap between two kernels may count for a microsecond. */
#define EXPECT_MS(ms, expected) ck_assert_double_eq_tol(ms, expected, 0.03)

START_TEST(recording_overhead_does_not_lengthen_the_step) {
    uint64_t random = (uint64_t)_i;
    job j = {.op_cost_ns = (int64_t)below(&random, 4 * MS) >> below(&random, 10),
             .reads_ahead = below(&random, 2),
             .synchronizes = below(&random, 2),
             .paged = below(&random, 3) == 0};
    j.mark_cost_ns = j.op_cost_ns;
    EXPECT_MS(step_ms(j), 4 * KERNELS);
}
END_TEST

START_TEST(a_collectives_wait_for_another_rank_is_not_counted) {
    EXPECT_MS(step_ms((job){.late_rank_ns = 40 * MS}), 96 + 3);
}
END_TEST

/* Of the loader's 200 ms, a tenth of the ops' 96 could have been recording overhead. */
START_TEST(a_slow_loader_counts_as_far_as_the_gpu_waits_for_it) {
    EXPECT_MS(step_ms((job){.loader_ns = 200 * MS}), 96 + 200 - 9.6);
    EXPECT_MS(step_ms((job){.loader_ns = 5 * MS}), 96);
    /* The host is ahead, so the GPU works while it loads, though not while it is being recorded. */
    EXPECT_MS(step_ms((job){.loader_ns = 60 * MS, .reads_ahead = true}), 96);
    EXPECT_MS(step_ms((job){.op_cost_ns = 3 * MS, .loader_ns = 60 * MS, .reads_ahead = true}), 96);
}
END_TEST

START_TEST(an_op_has_the_copies_that_it_made) {
    ebb_analyzed_trace s;
    analyze_job(&(job){0}, &s);
    EBB_EACH (op, s.cycle.ops)
        EXPECT(op->copied_bytes[EBB_OUT] == (op - s.cycle.ops.at == KERNELS ? 4 : 0) &&
               !op->copied_bytes[EBB_IN]);
    ck_assert(!s.cycle.lengths_vary);
    ebb_analyzed_trace_free(&s);
}
END_TEST

/* The plan is replayed on a job all of whose steps have one of the lengths. */
START_TEST(no_step_is_slowed_more_than_predicted) {
    uint64_t random = (uint64_t)_i, no_budget = 0;
    job j = {.masks = _i % 2};
    for (int step = 0; step < STEPS; step++)
        j.lengths[step] = j.masks ? 4 + below(&random, 4) : 2 + below(&random, 6);
    j.lengths[1 + below(&random, 2)] = 2;
    j.lengths[3 + below(&random, 3)] = 8;
    ebb_analyzed_trace s;
    ebb_comparison c;
    analyze_job(&j, &s);
    ck_assert(s.cycle.lengths_vary);
    EXPECT_MS((double)s.cycle.step_ns / 1e6, 2 * KERNELS);
    ebb_planner_config config = config_at(&no_budget, NULL, true);
    config.link = (ebb_link){{2 * RATE, 2 * RATE}, {2 * RATE, 2 * RATE}, 0};
    config.max_slowdown = 0.05;
    compare(&s, &config, &c);
    const ebb_plan *plan = &c.winner->plan;
    ck_assert_uint_gt(plan->swaps.count, 0);
    double predicted = (double)plan->step_ns / (double)s.cycle.step_ns;
    for (int step = 1; step < STEPS; step++) {
        for (size_t op = 0; op < KERNELS; op++)
            s.cycle.ops.at[op].duration_ns = j.lengths[step] * MS;
        double slowed_ns = ebb_replay(&s.cycle, &plan->swaps, &config.link, NULL);
        EXPECT(slowed_ns / (double)(j.lengths[step] * MS * KERNELS) <= predicted + 1e-3);
    }
    ebb_comparison_free(&c);
    ebb_analyzed_trace_free(&s);
}
END_TEST

START_TEST(events_wait_for_the_gpu) {
    static const int64_t expected_ms[] = {0, 0, 0, 5, 5, 5, 5, 5, 9, 9, 20, 21};
    ebb_analyzed_trace s;
    build_gpu_trace("a1 (a) () (a) -a", "", 0, "()", &s);
    ebb_trace *trace = &s.trace;
    ck_assert_uint_eq(trace->events.count, EBB_LENGTH(expected_ms));
    trace->events.at[10].time_ns = 20000000; /* the host is slow, and the GPU idles */
    trace->events.at[11].time_ns = 21000000;
    EBB_PUSH(trace->gpu.work, {5000000, 9000000, .op = 2});
    EBB_PUSH(trace->gpu.work, {3000000, 5000000, .op = 0});
    EBB_PUSH(trace->gpu.work, {1000000, 3000000, .op = 0});
    EBB_PUSH(trace->gpu.work, {0, 99000000, .op = EBB_NONE});
    ebb_trace_retime(trace);
    for (size_t i = 0; i < EBB_LENGTH(expected_ms); i++)
        ck_assert_int_eq(trace->events.at[i].time_ns, expected_ms[i] * 1000000);
    ebb_analyzed_trace_free(&s);
}
END_TEST

void add_time_correction_tests(TCase *tests) {
    tcase_add_test(tests, events_wait_for_the_gpu);
    tcase_add_loop_test(tests, recording_overhead_does_not_lengthen_the_step, 0, 40);
    tcase_add_test(tests, a_collectives_wait_for_another_rank_is_not_counted);
    tcase_add_test(tests, a_slow_loader_counts_as_far_as_the_gpu_waits_for_it);
    tcase_add_test(tests, an_op_has_the_copies_that_it_made);
    tcase_add_loop_test(tests, no_step_is_slowed_more_than_predicted, 0, 6);
}
