/* forks COUNT [busy]: trains, and forks COUNT times, once a step and each time at another point.
 *
 * A child waits until its parent has rewritten every block, and must then find what was there at
 * the fork. It overwrites them all, which the parent must not see. With `busy`, another thread
 * allocates all the while, and a third forks too. Any wrong byte ends it with status 99. */
#include <ebbtide/ebbtide.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LAYERS = 6, BYTES = 64 << 10, WARM_UP = 3, POINTS = 2 * LAYERS, LAST_STEPS = 2 };

typedef struct {
    unsigned char *bytes;
    int value; /* of every byte */
} block;

static block weights[LAYERS], outputs[LAYERS], ledger;
static int values, point, fork_at = -1, go[2];
static _Thread_local int is_trainer;
static pid_t child;
static atomic_bool done;

static void require(int condition) {
    if (!condition)
        _exit(99);
}

static void fill(block *b) {
    memset(b->bytes, b->value = ++values % 251, BYTES);
}

static void make(block *b) {
    require((b->bytes = ebb_alloc(BYTES)) != NULL);
    fill(b);
}

static void rewrite(block *b) {
    if (!b->bytes)
        return;
    require(b->bytes[0] == b->value && memcmp(b->bytes, b->bytes + 1, BYTES - 1) == 0);
    fill(b);
}

static void rewrite_all(void) {
    for (int i = 0; i < LAYERS; i++) {
        rewrite(&weights[i]);
        rewrite(&outputs[i]);
    }
    rewrite(&ledger);
}

static void reap(pid_t pid) {
    int status;
    require(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0);
}

/* A library's fork handlers may use blocks too, and be there before ebbtide's first call. */
static void on_fork(void) {
    if (is_trainer)
        rewrite(&ledger);
}

static _Noreturn void be_a_child(void) {
    char byte;
    close(go[1]);
    require(read(go[0], &byte, 1) == 1);
    values += 100;
    rewrite_all();
    pid_t grandchild = fork();
    rewrite_all();
    if (!grandchild)
        _exit(0);
    reap(grandchild);
    ebb_op_begin("child", (ebb_access[]){{weights[0].bytes, EBB_WRITE}}, 1);
    ebb_free(weights[1].bytes);
    make(&weights[1]);
    ebb_op_end();
    ebb_step();
    rewrite_all();
    if (fork_at % 3 == 0)
        execlp("true", "true", NULL);
    else if (fork_at % 3 == 1)
        exit(0);
    _exit(0);
}

/* No op declares the weight that it writes first, which may be swapped out or being copied. */
static void pass_point(void) {
    if (point++ != fork_at)
        return;
    rewrite(&weights[values % LAYERS]);
    require(pipe(go) == 0);
    if ((child = fork()) == 0)
        be_a_child();
    rewrite_all();
    require(write(go[1], "", 1) == 1);
    close(go[0]);
    close(go[1]);
}

static void train(void) {
    point = 0;
    for (int i = 0; i < LAYERS; i++) {
        ebb_op_begin("forward", (ebb_access[]){{weights[i].bytes, EBB_READ_WRITE}}, 1);
        make(&outputs[i]);
        pass_point();
        rewrite(&weights[i]);
        ebb_op_end();
    }
    for (int i = LAYERS; i-- > 0;) {
        pass_point();
        ebb_access both[] = {{weights[i].bytes, EBB_WRITE}, {outputs[i].bytes, EBB_WRITE}};
        ebb_op_begin("backward", both, 2);
        rewrite(&weights[i]);
        rewrite(&outputs[i]);
        ebb_op_end();
        ebb_free(outputs[i].bytes);
        outputs[i].bytes = NULL;
    }
    ebb_step();
}

static void *allocate(void *unused) {
    for (; !done; usleep(200))
        ebb_free(ebb_alloc(100));
    return unused;
}

static void *fork_too(void *unused) {
    for (; !done; usleep(20000)) {
        pid_t pid = fork();
        if (!pid) {
            ebb_free(ebb_alloc(100));
            memset(weights[0].bytes, 255, BYTES);
            _exit(0);
        }
        reap(pid);
    }
    return unused;
}

int main(int argc, char **argv) {
    int count = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0, busy = argc > 2;
    pthread_t threads[2];
    is_trainer = 1;
    require(pthread_atfork(on_fork, on_fork, on_fork) == 0);
    make(&ledger);
    for (int i = 0; i < LAYERS; i++)
        make(&weights[i]);
    for (int i = 0; busy && i < 2; i++)
        require(pthread_create(&threads[i], NULL, i ? fork_too : allocate, NULL) == 0);
    for (int step = 0; step < WARM_UP + count + LAST_STEPS; step++) {
        fork_at = step >= WARM_UP && step < WARM_UP + count ? step % POINTS : -1;
        train();
        if (fork_at >= 0)
            reap(child);
    }
    done = true;
    for (int i = 0; busy && i < 2; i++)
        pthread_join(threads[i], NULL);
    rewrite_all();
    printf("%d forks\n", count);
    return 0;
}
