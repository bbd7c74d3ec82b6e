/* unusual_behavior HOW: trains for five steps on the C API, and then does what HOW names in main,
 * such as crashing, forking or closing its descriptors. */
#include <ebbtide/ebbtide.h>

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCKS = 12, BYTES = 1 << 20, THREADS = 4, ROUNDS = 20000 };

static char *blocks[BLOCKS];
static int chatty;

static void require(int condition) {
    if (!condition)
        _exit(99);
}

static void train(int step) {
    for (int i = 0; i < BLOCKS; i++) {
        ebb_op_begin("layer", (ebb_access[]){{blocks[i], EBB_READ_WRITE}}, 1);
        char *scratch = ebb_alloc(1000);
        require(scratch && blocks[i][BYTES - 1] == i + step);
        memset(blocks[i], i + step + 1, BYTES);
        ebb_free(scratch);
        for (int fd = 1; chatty && fd <= 2; fd++) /* these are closed, so no write may succeed */
            require(write(fd, "log", 3) < 0);
        ebb_op_end();
    }
    ebb_step();
}

static void *churn(void *mark) {
    for (int i = 0; i < ROUNDS; i++) {
        ebb_op_begin("churn", NULL, 0);
        void **block = ebb_alloc(64 + (size_t)i % 5000);
        require(block != NULL);
        *block = mark;
        ebb_op_end();
        require(*(void *volatile *)block == mark);
        ebb_free(block);
    }
    return NULL;
}

static void run_threads(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, churn, blocks[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Neither side may see what the other writes after the fork. */
static void fork_and_diverge(void) {
    int ends[2], status;
    require(pipe(ends) == 0);
    if (fork() == 0) {
        char byte;
        require(read(ends[0], &byte, 1) == 1);
        for (int step = 5; step < 9; step++)
            train(step);
        ebb_free(blocks[0]);
        _exit(0);
    }
    train(5);
    require(write(ends[1], "", 1) == 1 && wait(&status) > 0 && status == 0);
    train(6);
}

/* With room for one block, the second is lent where it lies, in slow memory. */
static int allocate_beside_a_loan(void) {
    enum { ODD_BYTES = BYTES + 64 };
    char *first = ebb_alloc(ODD_BYTES), *other = ebb_alloc(ODD_BYTES);
    char *second = ebb_alloc(ODD_BYTES);
    require(first && other && second);
    memset(second, 2, ODD_BYTES);
    ebb_op_begin("displace", &(ebb_access){other, EBB_WRITE}, 1);
    ebb_op_end();
    ebb_lend(first, ODD_BYTES);
    ebb_lend(second, ODD_BYTES);
    char *small = ebb_alloc(64);
    require(small != NULL);
    memset(small, 3, 64);
    ebb_take_back(first, ODD_BYTES);
    ebb_take_back(second, ODD_BYTES);
    ebb_op_begin("sum", (ebb_access[]){{second, EBB_READ}, {small, EBB_READ}}, 2);
    require(second[ODD_BYTES - 1] == 2 && small[63] == 3);
    ebb_op_end();
    return 0;
}

int main(int argc, char **argv) {
    const char *how = argc > 1 ? argv[1] : "";
    if (strcmp(how, "loans") == 0)
        return allocate_beside_a_loan();
    if (strcmp(how, "enable") == 0) {
        ebb_op_begin("set up", NULL, 0);
        require(ebb_enable(NULL, "4MiB", NULL) & EBB_FOR_HOST);
        ebb_op_end();
        how = "";
    }
    chatty = strcmp(how, "chatty") == 0;
    for (int i = 0; i < BLOCKS; i++) {
        require((blocks[i] = ebb_alloc(BYTES)) != NULL);
        memset(blocks[i], i, BYTES);
    }
    for (int step = 0; step < 5; step++)
        train(step);
    if (strcmp(how, "threads") == 0) {
        run_threads();
    } else if (strcmp(how, "fork") == 0) {
        fork_and_diverge();
    } else if (strcmp(how, "wait") == 0) {
        printf("%d\n", (int)getpid());
        fflush(stdout);
        return getchar() == 'y' ? 0 : 1;
    } else if (strcmp(how, "_exit") == 0) {
        _exit(7);
    } else if (strcmp(how, "close") == 0) {
        for (int fd = 3; fd < 20; fd++)
            dup2(STDOUT_FILENO, fd);
        train(5);
    } else if (*how && !chatty) {
        ebb_op_begin("doomed", NULL, 0);
        raise((int)strtol(how, NULL, 10));
    }
    return 0;
}
