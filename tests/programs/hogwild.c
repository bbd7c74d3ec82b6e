/* Threads that update shared parameters with no lock, and never interleave the same way twice. The
 * updates are integer additions, so the checksum is the same in any order.
 *
 *     hogwild [unmarked] [late] [idle] [mixed] [waves] [handing] [lockstep]
 */
#include <ebbtide/ebbtide.h>

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORKERS = 4, LAYERS = 10, STEPS = 12, WEIGHTS = 1024, WORDS = 32 * 1024 };

static struct {
    bool unmarked; /* no ebb_step */
    bool late;     /* the last worker begins when the first is half done */
    bool idle;     /* a further thread never trains */
    bool mixed;    /* the last worker has a shallower model */
    bool waves;    /* the workers end, and others take their place */
    bool handing;  /* each step leaves a block for whichever worker comes next */
    bool lockstep; /* the workers take turns, as a scheduler may make them do by chance */
} how;

static _Atomic uint32_t *weights[LAYERS];
static _Atomic(uint32_t *) handed;
static atomic_int steps_done[WORKERS];
static atomic_uint handed_sum;
static atomic_int turn;
static pid_t thread_ids[WORKERS];
static pthread_barrier_t start, finish;

static void *new_words(size_t count) {
    void *words = ebb_alloc(count * sizeof(uint32_t));
    if (!words) {
        perror("hogwild");
        _Exit(1);
    }
    return words;
}

static uint32_t *draw(const char *name, uint32_t seed, size_t count) {
    ebb_op_begin(name, NULL, 0);
    uint32_t *x = new_words(count);
    for (size_t i = 0; i < count; i++)
        x[i] = seed = seed * 1664525 + 1013904223;
    ebb_op_end();
    return x;
}

static uint32_t *forward(const uint32_t *x, int layer) {
    ebb_op_begin("forward", (ebb_access[]){{x, EBB_READ}, {weights[layer], EBB_READ}}, 2);
    uint32_t *y = new_words(WORDS);
    for (size_t i = 0; i < WORDS; i++)
        y[i] = (x[i] ^ x[i] >> 15) * 2654435761U + (uint32_t)layer;
    ebb_op_end();
    return y;
}

static uint32_t *backward(const uint32_t *x, const uint32_t *dy, int layer) {
    ebb_op_begin("backward",
                 (ebb_access[]){{x, EBB_READ}, {dy, EBB_READ}, {weights[layer], EBB_READ_WRITE}},
                 3);
    uint32_t *dx = new_words(WORDS), dw[WEIGHTS] = {0};
    for (size_t i = 0; i < WORDS; i++)
        dw[i % WEIGHTS] += dx[i] = dy[i] * 31 + x[i];
    for (size_t i = 0; i < WEIGHTS; i++)
        atomic_fetch_add_explicit(&weights[layer][i], dw[i], memory_order_relaxed);
    ebb_op_end();
    return dx;
}

static void take_over(uint32_t *mine) {
    uint32_t *theirs = atomic_exchange(&handed, mine);
    ebb_op_begin("take", &(ebb_access){theirs, EBB_READ}, 1);
    for (size_t i = 0; theirs && i < WEIGHTS / 2; i++)
        handed_sum += theirs[i];
    ebb_op_end();
    ebb_free(theirs);
}

static void await_turn(int worker) {
    while (how.lockstep && turn % WORKERS != worker)
        sched_yield();
}

static void pass_turn(void) {
    if (how.lockstep)
        turn++;
}

static void step(int worker, uint32_t seed, int layers) {
    await_turn(worker);
    uint32_t *x[LAYERS + 1] = {draw("batch", seed, WORDS)};
    for (int layer = 0; layer < layers; layer++)
        x[layer + 1] = forward(x[layer], layer);
    pass_turn();
    await_turn(worker);
    uint32_t *gradient = x[layers];
    for (int layer = layers - 1; layer >= 0; layer--) {
        uint32_t *below = backward(x[layer], gradient, layer);
        ebb_free(gradient);
        ebb_free(x[layer]);
        gradient = below;
        sched_yield();
    }
    ebb_free(gradient);
    if (how.handing)
        take_over(draw("leave", seed, WEIGHTS / 2));
    if (!how.unmarked)
        ebb_step();
    pass_turn();
}

/* The barriers keep the workers' lives overlapping on a machine with few cores. */
static void *work(void *argument) {
    int worker = (int)((atomic_int *)argument - steps_done);
    bool last = worker == WORKERS - 1;
    thread_ids[worker] = gettid();
    while (how.late && last && steps_done[0] < STEPS / 2)
        sched_yield();
    for (int i = 0; i < STEPS; i++, steps_done[worker]++) {
        if (i == STEPS - 1)
            pthread_barrier_wait(&finish);
        step(worker, (uint32_t)(worker * STEPS + i), how.mixed && last ? LAYERS / 2 : LAYERS);
        if (i == 0 && !how.late)
            pthread_barrier_wait(&start);
    }
    return NULL;
}

static void *stand_by(void *unused) {
    ebb_free(new_words(1));
    return unused;
}

static void wave(void) {
    pthread_t threads[WORKERS + 1];
    for (int i = 0; i < WORKERS; i++)
        steps_done[i] = 0;
    for (int i = 0; i < WORKERS + how.idle; i++)
        if (pthread_create(&threads[i], NULL, i < WORKERS ? work : stand_by, steps_done + i))
            _Exit(1);
    for (int i = 0; i < WORKERS + how.idle; i++)
        pthread_join(threads[i], NULL);
    /* A thread can be joined a little before the kernel says that it has exited. */
    for (int i = 0; i < WORKERS; i++)
        while (tgkill(getpid(), thread_ids[i], 0) == 0)
            sched_yield();
}

static bool has(char **words, const char *word) {
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words;
}

int main(int argc, char **argv) {
    char **words = argv + (argc > 0);
    how.unmarked = has(words, "unmarked");
    how.late = has(words, "late");
    how.idle = has(words, "idle");
    how.mixed = has(words, "mixed");
    how.waves = has(words, "waves");
    how.handing = has(words, "handing");
    how.lockstep = has(words, "lockstep");
    pthread_barrier_init(&start, NULL, WORKERS);
    pthread_barrier_init(&finish, NULL, WORKERS);
    for (int layer = 0; layer < LAYERS; layer++)
        weights[layer] = (_Atomic uint32_t *)draw("weights", (uint32_t)layer, WEIGHTS);
    for (int i = 0; i < (how.waves ? 3 : 1); i++)
        wave();
    take_over(NULL);
    uint64_t sum = handed_sum;
    for (int layer = 0; layer < LAYERS; layer++) {
        for (size_t i = 0; i < WEIGHTS; i++)
            sum = sum * 1099511628211 + weights[layer][i];
        ebb_free(weights[layer]);
    }
    printf("%016" PRIx64 "\n", sum);
    return 0;
}
