/* fixed_steps STEPS KIB [BUSY]: steps whose every event is predictable. With 0 steps it goes on
 * until its input ends. It prints its pid, and then a dot after each step has ended.
 *
 * Layer i's block has KIB + i KiB. It exits with 3 if a block is refused, and 99 if a byte is
 * wrong. With BUSY, a second thread makes and frees blocks of 64 bytes all the while. */
#include "ebbtide/ebbtide.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LAYERS = 4, REFUSED = 3, WRONG = 99 };

static char *allocate(size_t size_bytes) {
    char *block = ebb_alloc(size_bytes);
    if (!block) {
        fputs("fixed_steps: a block was refused\n", stderr);
        _exit(REFUSED);
    }
    return block;
}

static void check(const char *block, size_t size_bytes, long value) {
    if (block[0] != (char)value || memcmp(block, block + 1, size_bytes - 1) != 0)
        _exit(WRONG);
}

static void train(long step, size_t kib, char *weights) {
    char *blocks[LAYERS];
    for (int i = 0; i < LAYERS; i++) {
        ebb_op_begin("forward", NULL, 0);
        blocks[i] = allocate((kib + i) << 10);
        memset(blocks[i], (int)(step * LAYERS + i + 1), (kib + i) << 10);
        ebb_op_end();
    }
    for (int i = LAYERS; i-- > 0;) {
        ebb_op_begin("backward", (ebb_access[]){{blocks[i], EBB_READ}}, 1);
        check(blocks[i], (kib + i) << 10, step * LAYERS + i + 1);
        ebb_op_end();
        ebb_free(blocks[i]);
    }
    ebb_op_begin("update", (ebb_access[]){{weights, EBB_WRITE}}, 1);
    check(weights, kib << 10, step);
    memset(weights, (int)step + 1, kib << 10);
    ebb_op_end();
    ebb_step();
}

static _Noreturn void *churn(void *unused) {
    (void)unused;
    for (;; usleep(100))
        for (int i = 0; i < 8; i++)
            ebb_free(allocate(64));
}

static int input_has_ended(long step) {
    struct timespec rest = {0, step > 200 ? 1000000 : 0}; /* so that a long run stays small */
    return ppoll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, &rest, NULL) > 0;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    long steps = strtol(argv[1], NULL, 10);
    size_t kib = strtoul(argv[2], NULL, 10);
    char *weights = allocate(kib << 10), line[16];
    memset(weights, 0, kib << 10);
    pthread_t thread;
    if (argc > 3 && pthread_create(&thread, NULL, churn, NULL) != 0)
        return 2;
    int length = snprintf(line, sizeof line, "%d\n", (int)getpid());
    if (write(STDOUT_FILENO, line, (size_t)length) != length)
        return 2;
    for (long step = 0; steps ? step < steps : !input_has_ended(step); step++) {
        train(step, kib, weights);
        if (write(STDOUT_FILENO, ".", 1) != 1)
            return 2;
    }
    return 0;
}
