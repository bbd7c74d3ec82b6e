/* Times the C API. Prints the nanoseconds of an event of any kind, an allocation and a free, each
 * the mean over all steps but the first two. */
#include <ebbtide/ebbtide.h>

#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { BLOCKS = 1000, STEPS = 202, WARM_UP = 2, EVENTS_PER_BLOCK = 8 };

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* With one thread, libc leaves the atomic instructions out of a lock. No real job has one. */
static void *idle(void *nothing) {
    pause();
    return nothing;
}

int main(void) {
    static const char *const names[] = {"aten::addmm", "aten::native_layer_norm", "aten::mul_"};
    static void *blocks[BLOCKS];
    double all_ns = 0, alloc_ns = 0, free_ns = 0;
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    for (int step = 0; step < STEPS; step++) {
        double began = now_ns();
        for (size_t i = 0; i < BLOCKS; i++)
            blocks[i] = ebb_alloc(256 + i * 37 % 4096);
        double allocated = now_ns();
        for (size_t i = 0; i < BLOCKS; i++) {
            ebb_access accesses[] = {{blocks[i], EBB_READ}, {blocks[i / 2], EBB_WRITE}};
            ebb_op_begin(names[i % 3], accesses, 2);
            ebb_free(ebb_alloc(512));
            ebb_op_end();
        }
        double computed = now_ns();
        for (size_t i = 0; i < BLOCKS; i++)
            ebb_free(blocks[i]);
        ebb_step();
        double ended = now_ns();
        if (step >= WARM_UP) {
            all_ns += ended - began;
            alloc_ns += allocated - began;
            free_ns += ended - computed;
        }
    }
    double count = (double)BLOCKS * (STEPS - WARM_UP);
    printf("%.1f %.1f %.1f\n", all_ns / count / EVENTS_PER_BLOCK, alloc_ns / count,
           free_ns / count);
    return 0;
}
