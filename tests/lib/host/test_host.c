#include "lib/host/backend.h"
#include "support/unit/suites.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { PAGE_BYTES = 65536, PAGES = 8, WORDS = PAGES * PAGE_BYTES / 8, STRIDE = 500 };

static const uint32_t frames[PAGES] = {3, 4, 5, 0, 9, 8, 1, 2};
static const ebb_pages pages = {0, PAGES, frames};

static volatile uint64_t *open_host(ebb_host *host) {
    ebb_error err;
    ck_assert_msg(ebb_host_open(host, PAGE_BYTES, &err) == EBB_OK, "%s", err.message);
    ck_assert(host->backend.map(&host->backend, pages));
    return (uint64_t *)host->backend.base;
}

static atomic_bool stop;
static _Atomic uint64_t rounds;

static void *count_everywhere(void *words) {
    for (; !stop; rounds++)
        for (size_t i = 0; i < WORDS; i += STRIDE)
            ((volatile uint64_t *)words)[i]++;
    return NULL;
}

/* With and without the page map, and with and without direct I/O. */
START_TEST(another_threads_writes_are_never_lost) {
    ebb_host host;
    ebb_backend *backend = &host.backend;
    volatile uint64_t *words = open_host(&host);
    if (_i & 1) {
        close(host.pagemap_fd);
        host.pagemap_fd = -1;
    }
    if (_i & 2)
        host.file.direct = fcntl(host.file.fd, F_SETFL, 0) != 0;
    pthread_t thread;
    pthread_create(&thread, NULL, count_everywhere, (void *)words);
    for (int i = 0; i < 200 || rounds < 100; i++) {
        ebb_direction direction = i % 2 ? EBB_IN : EBB_OUT;
        EXPECT(i % 3 ? backend->await(backend, backend->start(backend, direction, pages))
                     : backend->move(backend, direction, pages));
    }
    stop = true;
    pthread_join(thread, NULL);
    for (size_t i = 0; i < WORDS; i += STRIDE)
        EXPECT(words[i] == rounds);
    ebb_host_close(&host);
}
END_TEST

START_TEST(system_calls_reach_a_block_at_every_stage) {
    ebb_host host;
    ebb_backend *backend = &host.backend;
    char *bytes = (char *)open_host(&host);
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    bytes[0] = 'x';
    ebb_copy *copy = NULL;
    for (size_t stage = 0; stage < 4; stage++) {
        if (stage % 2)
            ck_assert(backend->await(backend, copy));
        else
            copy = backend->start(backend, stage ? EBB_IN : EBB_OUT, pages);
        ck_assert_int_eq(write(ends[1], bytes + stage * 70000, 1), 1);
        ck_assert_int_eq(read(ends[0], bytes + (stage + 1) * 70000, 1), 1);
    }
    for (size_t stage = 0; stage <= 4; stage++)
        ck_assert_int_eq(bytes[stage * 70000], 'x');
    ebb_host_close(&host);
}
END_TEST

/* A pipe pins the frames here, as another process does while it reads them. */
START_TEST(a_reader_keeps_the_bytes_of_frames_that_are_used_again) {
    ebb_host host;
    ebb_backend *backend = &host.backend;
    char *bytes = (char *)open_host(&host), received;
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    ebb_host_has_readers = true;
    bytes[0] = 'x';
    ck_assert_int_eq(vmsplice(ends[1], &(struct iovec){bytes, 1}, 1, 0), 1);
    ck_assert(backend->move(backend, EBB_OUT, pages));
    ck_assert(backend->map(backend, (ebb_pages){PAGES, PAGES, frames}));
    bytes[(size_t)PAGES * PAGE_BYTES] = 'y';
    ck_assert_int_eq(read(ends[0], &received, 1), 1);
    ck_assert(received == 'x' && bytes[0] == 'x');
    ebb_host_has_readers = false;
    ebb_host_close(&host);
}
END_TEST

START_TEST(a_full_disk_leaves_the_block_in_memory) {
    ebb_host host;
    ebb_backend *backend = &host.backend;
    volatile uint64_t *words = open_host(&host);
    int full = open("/dev/full", O_RDWR);
    ck_assert_int_ge(dup2(full, host.file.fd), 0);
    host.identity = ebb_host_identify(&host);
    host.warned = true;
    words[0] = 1;
    ebb_copy *copy = backend->start(backend, EBB_OUT, pages);
    words[WORDS - 1] = 2;
    ck_assert(!backend->await(backend, copy));
    ck_assert(!backend->move(backend, EBB_OUT, pages));
    ck_assert(backend->map(backend, pages)); /* so these come from the frames */
    ck_assert(words[0] == 1 && words[WORDS - 1] == 2);
    ebb_host_close(&host);
}
END_TEST

START_TEST(the_programs_own_fault_still_kills_it) {
    ebb_host host;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGSEGV, SIG_DFL); /* in place of a sanitizer's */
    volatile uint64_t *words = open_host(&host);
    ck_assert(host.backend.move(&host.backend, EBB_OUT, pages));
    host.backend.unmap(&host.backend, 0, PAGES);
    words[0] = 1;
}
END_TEST

void add_host_tests(TCase *tests) {
    tcase_add_loop_test(tests, another_threads_writes_are_never_lost, 0, 4);
    tcase_add_test(tests, system_calls_reach_a_block_at_every_stage);
    tcase_add_test(tests, a_reader_keeps_the_bytes_of_frames_that_are_used_again);
    tcase_add_test(tests, a_full_disk_leaves_the_block_in_memory);
    tcase_add_test_raise_signal(tests, the_programs_own_fault_still_kills_it, SIGSEGV);
}
