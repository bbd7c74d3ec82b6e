/* What the pager moves with no plan. The loop index is the seed. */
#include "lib/runtime/io_pins.h"
#include "support/unit/fixture.h"
#include "support/unit/suites.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAGE_BYTES = 16384, SWEPT = 40, ROOM = 30 };

static checked_runner *open_paged(fixture *r, int kind, int seed, uint64_t pages) {
    *r = (fixture){.kind = kind, .seed = (uint64_t)seed};
    r->compiled = EBB_NEW(ebb_compiled_plan, 1);
    r->compiled->page_bytes = PAGE_BYTES;
    fixture_open_backend(r);
    return start(r, NULL, pages * PAGE_BYTES);
}

/* An op on one block, which it allocates the first time. */
static void add_op(program *code, const char *name, uint32_t block, uint64_t size_bytes) {
    EBB_PUSH(code->step, {BEGIN, {block, EBB_NONE}, .name = name});
    EBB_PUSH(code->step, {BIND_ONCE, {block, EBB_NONE}, .size_bytes = size_bytes});
    EBB_PUSH(code->step, {.what = END});
}

/* The worst case for eviction by age, which moves every block in every step. With `random`, the
 * step has a few extra ops. */
static void make_sweep(program *code, uint64_t size_bytes, uint32_t count, uint64_t *random) {
    code->step.count = 0;
    for (uint32_t block = 0; block < count; block++) {
        add_op(code, !block ? "embed" : block % 2 ? "linear" : "norm", block, size_bytes);
        if (random && below(random, 20) == 0) {
            EBB_PUSH(code->step, {BEGIN, {EBB_NONE}, .name = "log"});
            EBB_PUSH(code->step, {.what = END});
        }
    }
}

static uint64_t pages_moved(checked_runner *p, const program *code, int steps) {
    uint64_t before_bytes = p->stats.paged_bytes;
    runner_run(p, code, steps);
    return (p->stats.paged_bytes - before_bytes) / PAGE_BYTES;
}

/* No order can move fewer than the pages that do not fit, out and in. */
static void expect_few_moved(uint64_t pages, int steps) {
    ck_assert_uint_le(pages, (uint64_t)steps * 2 * (SWEPT - ROOM) * 5 / 4);
}

START_TEST(a_sweep_moves_little_more_than_what_does_not_fit) {
    fixture r;
    checked_runner *p = open_paged(&r, STATIC, _i, ROOM);
    uint32_t per_page = _i / 2 + 1;
    make_sweep(&r.code, PAGE_BYTES / per_page, SWEPT * per_page, NULL);
    r.code.marked = _i % 2;
    runner_run(p, &r.code, 4);
    expect_few_moved(pages_moved(p, &r.code, 6), 6);
    p->runtime.pager.choose = NULL;
    runner_run(p, &r.code, 2);
    ck_assert_uint_eq(pages_moved(p, &r.code, 1), 2 * (uint64_t)SWEPT);
    fixture_close(&r);
}
END_TEST

START_TEST(extra_ops_do_not_spoil_the_predictions) {
    fixture r;
    checked_runner *p = open_paged(&r, STATIC, _i, ROOM);
    uint64_t moved = 0;
    r.code.marked = true;
    for (int step = 0; step < 14; step++) {
        make_sweep(&r.code, PAGE_BYTES, SWEPT, &r.seed);
        moved = (step > 4 ? moved : 0) + pages_moved(p, &r.code, 1);
    }
    expect_few_moved(moved, 12);
    fixture_close(&r);
}
END_TEST

START_TEST(an_evaluation_is_learned_and_so_is_the_training_after_it) {
    fixture r;
    checked_runner *p = open_paged(&r, STATIC, 0, ROOM);
    program evaluation = {0};
    for (uint32_t block = SWEPT; block-- > 0;)
        add_op(&evaluation, block ? "infer" : "score", block, PAGE_BYTES);
    make_sweep(&r.code, PAGE_BYTES, SWEPT, NULL);
    r.code.marked = true;
    for (int round = 0; round < 4; round++) {
        const program *code = round % 2 ? &evaluation : &r.code;
        runner_run(p, code, 4);
        expect_few_moved(pages_moved(p, code, 4), 4);
    }
    free(evaluation.step.at);
    fixture_close(&r);
}
END_TEST

START_TEST(with_no_history_the_oldest_blocks_go_first) {
    fixture r;
    checked_runner *p = open_paged(&r, STATIC, 0, ROOM);
    make_sweep(&r.code, PAGE_BYTES, SWEPT, NULL);
    ck_assert_uint_eq(pages_moved(p, &r.code, 1), SWEPT - ROOM);
    for (uint32_t block = 0; block < SWEPT; block++) {
        size_t page = (size_t)((char *)p->variables[block].bytes - r.device.backend.base);
        EXPECT((p->runtime.pager.pages.at[page / PAGE_BYTES].frame == EBB_SLOW) ==
               (block < SWEPT - ROOM));
    }
    fixture_close(&r);
}
END_TEST

/* More ops and uses than the history keeps. */
START_TEST(predictions_outlast_the_history) {
    ebb_use_history history = {0};
    ebb_past_use last[5 * SWEPT] = {0};
    for (int step = 0; step < 4000; step++) {
        for (size_t i = 0; i < EBB_LENGTH(last); i++) {
            if (i % 5 == 0)
                ebb_history_note_op(&history, i ? 7 : 9);
            uint64_t due = ebb_history_note_use(&history, &last[i]);
            EXPECT(step < 3 || due == history.now + SWEPT);
        }
        if (_i)
            ebb_history_note_step(&history);
    }
    ebb_history_free(&history);
}
END_TEST

static uint64_t peak_pages(int seed) {
    fixture r;
    checked_runner *p = open_paged(&r, STATIC, seed, 1 << 15);
    r.code = program_make(r.seed, true);
    runner_run(p, &r.code, 3);
    uint64_t pages = p->stats.peak_bytes / PAGE_BYTES;
    fixture_close(&r);
    return pages;
}

START_TEST(straying_programs_keep_their_bytes_while_paged) {
    fixture r;
    uint64_t pages = peak_pages(_i) * (50 + 10 * (uint64_t)(_i % 4)) / 100;
    checked_runner *p = open_paged(&r, _i % KINDS, _i, pages);
    r.code = program_make(r.seed, _i % 5);
    p->hidden = p->may_run_out = true;
    p->runtime.warn_above_bytes = UINT64_MAX;
    for (uint32_t round = 0; round < 4; round++) {
        p->deviate_one_in = round % 2 ? 30 : 0;
        p->shrink = round == 2 ? 2 : 0;
        runner_run(p, &r.code, 3);
    }
    ck_assert_uint_gt(p->stats.paged_bytes, 0);
    ck_assert_uint_le(p->stats.peak_bytes, pages * PAGE_BYTES);
    fixture_close(&r);
}
END_TEST

enum { WIDE_PAGES = 4, INSTRUCTIONS_AN_OP = 3 };

/* A sweep on the host, with enough steps behind it for copies to start ahead. */
static checked_runner *open_host_sweep(fixture *r, int seed) {
    int kind = seed % 3 == 2 ? HOST_WITHOUT_PAGE_MAP : HOST;
    checked_runner *p = open_paged(r, kind, seed, (uint64_t)ROOM * WIDE_PAGES);
    make_sweep(&r->code, (uint64_t)WIDE_PAGES * PAGE_BYTES - 1024 * (uint64_t)(seed % 2), SWEPT,
               NULL);
    r->code.marked = true;
    runner_run(p, &r->code, 3);
    return p;
}

static void run_op(fixture *r, size_t number) {
    instruction *first = &r->code.step.at[number % SWEPT * INSTRUCTIONS_AN_OP];
    program op = {{first, .count = INSTRUCTIONS_AN_OP}, .marked = number % SWEPT == SWEPT - 1};
    runner_run(&r->runner, &op, 1);
}

static bool refuse_move(ebb_backend *backend, ebb_direction direction, ebb_pages pages) {
    (void)backend, (void)direction, (void)pages;
    ck_abort_msg("a copy was not started ahead");
    return false;
}

START_TEST(a_steady_step_starts_all_its_copies_ahead) {
    fixture r;
    checked_runner *p = open_paged(&r, HOST, 0, 160);
    uint32_t layers = 100;
    for (uint32_t i = 0; i < layers; i++) {
        EBB_PUSH(r.code.step, {BEGIN, {i ? i - 1 : EBB_NONE, EBB_NONE}, .name = "forward"});
        EBB_PUSH(r.code.step, {BIND, {i, EBB_NONE}, .size_bytes = 2 * (uint64_t)PAGE_BYTES});
        EBB_PUSH(r.code.step, {.what = END});
    }
    for (uint32_t i = layers; i-- > 0;) {
        EBB_PUSH(r.code.step, {BEGIN, {i, EBB_NONE}, .name = "backward"});
        EBB_PUSH(r.code.step, {.what = END});
        EBB_PUSH(r.code.step, {DROP, {i, EBB_NONE}, .size_bytes = 0});
    }
    r.code.marked = true;
    runner_run(p, &r.code, 2);
    ebb_backend original = r.host.backend;
    r.host.backend.move = refuse_move;
    ck_assert_uint_le(pages_moved(p, &r.code, 1), 2 * (2 * (uint64_t)layers - 160) * 5 / 4);
    r.host.backend = original;
    fixture_close(&r);
}
END_TEST

static ebb_page_range pages_of(checked_runner *p, uint32_t block) {
    const variable *v = &p->variables[block];
    uint64_t offset_bytes = (uint64_t)((char *)v->bytes - p->runtime.pager.backend->base);
    return ebb_pager_known_range(&p->runtime.pager, offset_bytes, v->size_bytes);
}

START_TEST(pages_that_are_pinned_for_io_are_not_in_flight) {
    fixture r;
    checked_runner *p = open_host_sweep(&r, _i);
    ebb_pager *pager = &p->runtime.pager;
    size_t caught = 0;
    for (size_t op = 0; op < 6 * (size_t)SWEPT;) {
        uint32_t block = below(&p->random, SWEPT);
        for (int i = 0; i < SWEPT && op % 2 && !ebb_pager_is_copying(pager, pages_of(p, block));
             i++)
            block = (block + 1) % SWEPT;
        ebb_page_range range = pages_of(p, block);
        caught += ebb_pager_is_copying(pager, range);
        ebb_io_pins_begin(&p->runtime, range, true);
        uint32_t frame = pager->pages.at[range.first].frame;
        for (int i = 0; i < 3; i++) {
            EXPECT(!ebb_pager_is_copying(pager, range));
            run_op(&r, op++);
            EXPECT(pager->pages.at[range.first].frame == frame);
        }
        ebb_pager_io_unpin(pager, range, true);
    }
    ck_assert_uint_gt(caught, 0);
    fixture_close(&r);
}
END_TEST

/* The runner checks only a few words of a block, and not this one. */
static _Atomic uint64_t *counter_of(const checked_runner *p, uint32_t block) {
    return (_Atomic uint64_t *)p->variables[block].bytes + 1;
}

START_TEST(a_fork_copies_what_was_written_during_a_copy) {
    fixture r;
    checked_runner *p = open_host_sweep(&r, _i);
    size_t op = 0;
    for (; !p->runtime.pager.copies.count; op++) {
        ck_assert_uint_lt(op, SWEPT);
        run_op(&r, op);
    }
    for (uint32_t block = 0; block < SWEPT; block++)
        *counter_of(p, block) = block + 1;
    ebb_host_fork_copy_begin(&r.host);
    ebb_runtime_visit(&p->runtime, ebb_host_fork_copy_add);
    pid_t child = fork();
    ebb_host_fork_copy_end(&r.host, !child);
    for (uint32_t block = 0; !child && block <= SWEPT; block++)
        if (block == SWEPT || *counter_of(p, block) != block + 1)
            _exit(block != SWEPT);
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    fixture_close(&r);
}
END_TEST

typedef struct {
    const checked_runner *runner;
    _Atomic bool stop;
    uint64_t rounds;
} unseen_writer;

static void *count_in_every_block(void *argument) {
    unseen_writer *writer = argument;
    for (; !writer->stop; writer->rounds++) {
        for (uint32_t block = 0; block < SWEPT; block++)
            ++*counter_of(writer->runner, block);
        usleep(100);
    }
    return NULL;
}

START_TEST(another_thread_loses_no_unreported_write) {
    fixture r;
    checked_runner *p = open_host_sweep(&r, _i);
    unseen_writer writer = {.runner = p};
    pthread_t thread;
    for (uint32_t block = 0; block < SWEPT; block++)
        *counter_of(p, block) = 0;
    ck_assert(!pthread_create(&thread, NULL, count_in_every_block, &writer));
    runner_run(p, &r.code, 5);
    writer.stop = true;
    pthread_join(thread, NULL);
    ebb_pager_finish_copies(&p->runtime.pager);
    for (uint32_t block = 0; block < SWEPT; block++)
        ck_assert_uint_eq(*counter_of(p, block), writer.rounds);
    fixture_close(&r);
}
END_TEST

START_TEST(copies_ahead_that_fail_change_no_byte) {
    fixture r;
    checked_runner *p = open_host_sweep(&r, _i);
    struct rlimit usual;
    ck_assert(!getrlimit(RLIMIT_FSIZE, &usual) && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    r.host.warned = true;
    p->runtime.warn_above_bytes = UINT64_MAX;
    for (size_t op = 0; op < 6 * (size_t)SWEPT; op++) {
        rlim_t most_bytes = below(&p->random, 3) ? usual.rlim_cur : PAGE_BYTES;
        EXPECT(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){most_bytes, usual.rlim_max}));
        run_op(&r, op);
    }
    EXPECT(!setrlimit(RLIMIT_FSIZE, &usual));
    fixture_close(&r);
}
END_TEST

static uint32_t *first_word(const ebb_pager *pager, uint32_t page) {
    return (uint32_t *)(pager->backend->base + (size_t)page * PAGE_BYTES);
}

START_TEST(packing_keeps_every_byte_and_leaves_the_free_frames_consecutive) {
    fixture r;
    checked_runner *p = open_paged(&r, HOST, _i, SWEPT);
    ebb_run_stats stats = {0};
    ebb_pager pager;
    ebb_pager_init(&pager, &r.host.backend, (uint64_t)SWEPT * PAGE_BYTES, &stats);
    ebb_page_range all = ebb_pager_range(&pager, 0, (uint64_t)SWEPT * PAGE_BYTES);
    ebb_pager_use(&pager, all);
    ck_assert(ebb_pager_fetch(&pager, all, false));
    pager.epoch++;
    uint32_t freed = 0, frames[SWEPT];
    for (uint32_t page = 0; page < SWEPT; page++) {
        *first_word(&pager, page) = page + 1;
        if (below(&p->random, 2))
            ebb_pager_release(&pager, (ebb_page_range){page, page + 1});
        freed += !pager.pages.at[page].users;
    }
    ebb_pager_pack(&pager);
    for (uint32_t i = 0; i < freed; i++) {
        ck_assert(ebb_pager_alloc_frames(&pager, 1, &frames[i], false));
        ck_assert_uint_eq(frames[i], SWEPT - freed + i);
    }
    ck_assert_uint_eq(pager.slow_count, 0);
    for (uint32_t page = 0; page < SWEPT; page++)
        ck_assert(!pager.pages.at[page].users || *first_word(&pager, page) == page + 1);
    ebb_pager_free(&pager);
    fixture_close(&r);
}
END_TEST

void add_paging_tests(TCase *tests) {
    tcase_add_loop_test(tests, packing_keeps_every_byte_and_leaves_the_free_frames_consecutive, 0,
                        8);
    tcase_add_loop_test(tests, a_sweep_moves_little_more_than_what_does_not_fit, 0, 4);
    tcase_add_loop_test(tests, extra_ops_do_not_spoil_the_predictions, 0, 8);
    tcase_add_test(tests, an_evaluation_is_learned_and_so_is_the_training_after_it);
    tcase_add_test(tests, with_no_history_the_oldest_blocks_go_first);
    tcase_add_loop_test(tests, predictions_outlast_the_history, 0, 2);
    tcase_add_test(tests, a_steady_step_starts_all_its_copies_ahead);
    tcase_add_loop_test(tests, pages_that_are_pinned_for_io_are_not_in_flight, 0, 3);
    tcase_add_loop_test(tests, a_fork_copies_what_was_written_during_a_copy, 0, 3);
    tcase_add_loop_test(tests, another_thread_loses_no_unreported_write, 0, 3);
    tcase_add_loop_test(tests, copies_ahead_that_fail_change_no_byte, 0, 3);
    tcase_add_loop_test(tests, straying_programs_keep_their_bytes_while_paged, 0, seeds(12, 90));
}
