/* Cases in which the program does what $SURPRISE says while host pages are being preallocated. */
#include "edge_cases.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STEPS = 4, WEIGHTS = 6, LINGERING_US = 100000 };

static pthread_t main_thread;
static sem_t began, resumed, returned;
static _Atomic bool stalled, in_the_driver;

/* Holds the first call by another thread that takes host memory. */
static void stall(dbl_call_note *note) {
    bool pins = !strcmp(note->name, "cuMemCreate") || !strcmp(note->name, "cuMemHostAlloc");
    if (!pins || pthread_equal(pthread_self(), main_thread))
        return;
    if (note->leaving) {
        in_the_driver = false;
        sem_post(&returned);
    } else if (!stalled) {
        stalled = in_the_driver = true;
        sem_post(&began);
        sem_wait(&resumed);
        usleep(LINGERING_US);
    }
}

static void expect_no_call_under_way(void) {
    EXPECT(!in_the_driver);
}

static void capture_meanwhile(void) {
    CUstream stream = new_stream();
    CUgraph graph;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    sem_post(&resumed);
    sem_wait(&returned);
    OK(cuStreamEndCapture(stream, &graph));
}

static void fork_meanwhile(void) {
    int status;
    pid_t child = fork();
    if (!child) {
        in_the_driver = false;
        exit(0);
    }
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    sem_post(&resumed);
}

static void reset_meanwhile(void) {
    cuda_double_counters counters;
    sem_post(&resumed);
    OK(cuDevicePrimaryCtxReset(0));
    cuda_double_control()->count(&counters);
    EXPECT(!in_the_driver && !counters.host_bytes && !counters.handles && !counters.reservations);
    exit(0);
}

/* The program makes no call meanwhile, so the one that fails is the other thread's. */
static void fail_meanwhile(void) {
    cuda_double_control()->fail(getenv("EBBTIDE_HOST_TIER") ? "cuMemHostAlloc:1" : "cuMemCreate:3");
    sem_post(&resumed);
    for (cuda_double_counters counters = {0}; !counters.failed_calls; usleep(1000))
        cuda_double_control()->count(&counters);
}

static void act(const char *surprise) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += 10;
    EXPECT(sem_timedwait(&began, &until) == 0);
    if (strcmp(surprise, "capture") == 0) {
        capture_meanwhile();
    } else if (strcmp(surprise, "fork") == 0) {
        fork_meanwhile();
    } else if (strcmp(surprise, "reset") == 0) {
        reset_meanwhile();
    } else if (strcmp(surprise, "failure") == 0) {
        fail_meanwhile();
    } else {
        sem_post(&resumed);
        exit(0);
    }
}

/* Registered before the library's own, so it runs after that. */
__attribute__((constructor)) static void watch_the_exit(void) {
    atexit(expect_no_call_under_way);
}

static void preallocated_pages(void) {
    static const char *const names[WEIGHTS] = {"a", "b", "c", "d", "e", "f"};
    const char *surprise = getenv("SURPRISE");
    CUdeviceptr weights[WEIGHTS];
    main_thread = pthread_self();
    sem_init(&began, 0, 0);
    sem_init(&resumed, 0, 0);
    sem_init(&returned, 0, 0);
    if (surprise)
        observe_calls(stall);
    for (uint32_t i = 0; i < WEIGHTS; i++) {
        weights[i] = make(i);
        if (surprise && i == 0)
            act(surprise);
    }
    for (int step = 0; step < STEPS; step++) {
        for (uint32_t i = 0; i < WEIGHTS; i++)
            use(names[i], weights[i], i);
        ebb_step();
    }
}

/* As when a rank touches a GPU that is not its own. */
static void barely_used(void) {
    void *block;
    EXPECT(ebb_cuda_alloc(0, 1, NULL, &block) == EBB_CUDA_SERVED);
    usleep(LINGERING_US);
}

/* The second evicts the first. */
static void long_blocks(void) {
    void *blocks[2];
    for (int i = 0; i < 2; i++)
        EXPECT(ebb_cuda_alloc(0, (size_t)40 * BLOCK_BYTES, NULL, &blocks[i]) == EBB_CUDA_SERVED);
}

const edge_case host_page_cases[] = {
    {"preallocated-pages", preallocated_pages},
    {"barely-used", barely_used},
    {"long-blocks", long_blocks},
    {0},
};
