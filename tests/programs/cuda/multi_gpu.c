/* Training on several GPUs of the driver double, which prints a checksum for each. The first
 * argument says who drives them:
 *   threads      a thread each; the third starts late and the fourth never, but both mark steps
 *   coordinator  a thread each for two, and the main thread marks their steps
 *   together     one thread takes two through each layer, and marks once
 *   apart        one thread makes a step on each in turn, and marks after each
 * The others name ways to differ:
 *   plain        uses the driver's allocator, and no ops
 *   copies       each step, one GPU copies a block of the other's that its owner seldom uses
 *   kernels      the same, read by a kernel as a peer
 *   uneven       the second GPU's model is another
 *   idle         the first GPU stops after its second step
 *   interrupted  with `together`: a thread that uses no GPU marks steps all through the first
 *   long         makes more steps */
#include "doubles/driver/double.h"
#include "ebbtide/cuda.h"
#include "programs/cuda/program.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORKERS = 4, LATE = 2, NEVER = 3, LATE_STEPS = 3, MOST_LAYERS = 8 };
enum { PAGE_BYTES = 65536, TABLE_BYTES = 5 * PAGE_BYTES, LAYER_NS = 20000000 };

typedef struct {
    CUdeviceptr address;
    uint64_t size_bytes;
} block;

typedef struct worker {
    int device, layers;
    uint64_t layer_bytes;
    CUcontext context;
    CUstream stream;
    CUfunction kernel;
    block weights, table, inbox, saved[MOST_LAYERS];
    const struct worker *neighbour;
} worker;

static int steps = 8;
static worker workers[WORKERS];
static pthread_barrier_t pair, trio;

/* Until a GPU's own thread has marked a step, a mark by a thread without a GPU applies to it too.
 * So the former hold this for reading through their first step, and the latter for writing. */
static pthread_rwlock_t first_steps = PTHREAD_RWLOCK_INITIALIZER;

/* A word of each page of one block goes into a word of each page of the other. */
static void run_mix(const void *arguments) {
    const cuda_double *gpu = cuda_double_control();
    const block *from = arguments, *to = from + 1;
    uint64_t sum = 0, word;
    for (uint64_t at = 0; at < from->size_bytes; at += PAGE_BYTES) {
        gpu->read(from->address + at, &word, sizeof word);
        sum = sum * 31 + word;
    }
    for (uint64_t at = 0; at < to->size_bytes; at += PAGE_BYTES) {
        gpu->read(to->address + at, &word, sizeof word);
        word = word * 33 + sum + at;
        gpu->write(to->address + at, &word, sizeof word);
    }
}

static void *as_pointer(block b) {
    return (void *)(uintptr_t)b.address;
}

static void begin(const worker *w, const char *name, block from, block to) {
    ebb_access accesses[] = {{as_pointer(to), EBB_READ_WRITE}, {as_pointer(from), EBB_READ}};
    if (!wants("plain"))
        ebb_cuda_op_begin(&(ebb_cuda_op){name, NULL, w->stream, accesses, 2});
}

static block make(const worker *w, uint64_t size_bytes, unsigned char value) {
    block b = {0, size_bytes};
    void *served = NULL;
    if (wants("plain") || ebb_cuda_alloc(w->device, size_bytes, w->stream, &served))
        CHECK(cuMemAllocAsync(&b.address, size_bytes, w->stream));
    b.address = served ? (uintptr_t)served : b.address;
    if (!served && !wants("plain"))
        ebb_cuda_note_alloc(w->device, as_pointer(b), size_bytes, w->stream);
    begin(w, "fill", b, b);
    CHECK(cuMemsetD8Async(b.address, value, size_bytes, w->stream));
    ebb_cuda_op_end();
    return b;
}

static void drop(const worker *w, block b) {
    if (!wants("plain") && ebb_cuda_free(as_pointer(b)))
        return;
    if (!wants("plain"))
        ebb_cuda_note_free(as_pointer(b));
    CHECK(cuMemFreeAsync(b.address, w->stream));
}

static void mix(const worker *w, const char *name, block from, block to) {
    void *parameters[] = {&from.address, &from.size_bytes, &to.address, &to.size_bytes};
    begin(w, name, from, to);
    CHECK(cuLaunchKernel(w->kernel, 1, 1, 1, 1, 1, 1, 0, w->stream, parameters, NULL));
    ebb_cuda_op_end();
}

static void set_up(worker *w) {
    CUmodule module;
    bool odd = w->device == 1 && wants("uneven");
    w->layers = odd ? 6 : MOST_LAYERS;
    w->layer_bytes = (odd ? 9 : 8) * (uint64_t)PAGE_BYTES;
    w->neighbour = w->device < 2 ? &workers[!w->device] : w;
    CHECK(cuDevicePrimaryCtxRetain(&w->context, w->device));
    CHECK(cuCtxSetCurrent(w->context));
    CHECK(cuModuleLoadData(&module, "image"));
    CHECK(cuModuleGetFunction(&w->kernel, module, "mix"));
    CHECK(cuStreamCreate(&w->stream, CU_STREAM_NON_BLOCKING));
    w->weights = make(w, 2 * (uint64_t)PAGE_BYTES, (unsigned char)(1 + w->device));
    w->table = make(w, TABLE_BYTES, (unsigned char)(11 + w->device));
    w->inbox = make(w, PAGE_BYTES, 0);
    CHECK(cuCtxSynchronize());
}

/* Once the neighbour has been set up. */
static void grant_peer_access(const worker *w) {
    CUmemoryPool pool;
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, w->device},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (!wants("kernels") || w->neighbour == w)
        return;
    CHECK(cuDeviceGetDefaultMemPool(&pool, w->neighbour->device));
    CHECK(cuMemPoolSetAccess(pool, &access, 1));
}

/* At the peak, when a plan would have swapped out the neighbour's table. */
static void exchange(const worker *w) {
    if (wants("copies")) {
        begin(w, "receive", w->inbox, w->inbox);
        CHECK(cuMemcpyAsync(w->inbox.address, w->neighbour->table.address, PAGE_BYTES, w->stream));
        ebb_cuda_op_end();
    }
    if (wants("kernels"))
        mix(w, "peek", w->neighbour->table, w->inbox);
    mix(w, "apply", w->inbox, w->weights);
}

static int phases(const worker *w) {
    return 2 * w->layers + 2;
}

static void run_phase(worker *w, int phase) {
    int back = 2 * w->layers + 1 - phase;
    CHECK(cuCtxSetCurrent(w->context));
    if (phase == 0) {
        mix(w, "look up", w->table, w->weights);
    } else if (phase <= w->layers) {
        w->saved[phase - 1] = make(w, w->layer_bytes, (unsigned char)phase);
        mix(w, "forward", w->weights, w->saved[phase - 1]);
    } else if (phase == w->layers + 1) {
        exchange(w);
    } else if (back >= 0) {
        mix(w, "backward", w->saved[back], w->weights);
        drop(w, w->saved[back]);
    }
}

static void step(worker *w) {
    for (int phase = 0; phase < phases(w); phase++)
        run_phase(w, phase);
}

static void *mark_without_gpu(void *unused) {
    pthread_rwlock_wrlock(&first_steps);
    ebb_step();
    pthread_rwlock_unlock(&first_steps);
    return unused;
}

static void begin_first_step(worker *w) {
    pthread_rwlock_rdlock(&first_steps);
    set_up(w);
    if (w->device < LATE)
        pthread_barrier_wait(&pair);
    grant_peer_access(w);
}

static void *work(void *given) {
    worker *w = given;
    int first = w->device == LATE ? LATE_STEPS : 0;
    for (int i = 0; i < first; i++)
        mark_without_gpu(NULL);
    for (int i = first; i < steps; i++) {
        if (i == LATE_STEPS && wants("threads"))
            pthread_barrier_wait(&trio);
        if (i == first)
            begin_first_step(w);
        step(w);
        if (wants("coordinator")) {
            pthread_barrier_wait(&trio);
            pthread_barrier_wait(&trio);
        } else {
            ebb_step();
        }
        if (i == first)
            pthread_rwlock_unlock(&first_steps);
    }
    return NULL;
}

static void *idle(void *unused) {
    for (int i = 0; i < 4 * steps; i++)
        mark_without_gpu(NULL);
    return unused;
}

static void interrupt(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, mark_without_gpu, NULL));
    pthread_join(thread, NULL);
}

static void drive_threads(void) {
    pthread_t threads[WORKERS];
    int count = wants("coordinator") ? LATE : WORKERS;
    pthread_barrier_init(&pair, NULL, 2);
    pthread_barrier_init(&trio, NULL, 3);
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, i == NEVER ? idle : work, &workers[i]));
    for (int i = 0; wants("coordinator") && i < steps; i++) {
        pthread_barrier_wait(&trio);
        ebb_step();
        pthread_barrier_wait(&trio);
    }
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void drive_alone(void) {
    worker *first = &workers[0], *second = &workers[1];
    set_up(first);
    set_up(second);
    grant_peer_access(first);
    grant_peer_access(second);
    for (int i = 0; i < steps && wants("together"); i++) {
        for (int phase = 0; phase < phases(first); phase++) {
            run_phase(first, phase);
            run_phase(second, phase);
            if (i == 0 && wants("interrupted"))
                interrupt();
        }
        ebb_step();
    }
    for (int i = 0; i < 2 * steps && wants("apart"); i++) {
        if (i % 2 == 0 && i > 2 && wants("idle"))
            continue;
        step(&workers[i % 2]);
        ebb_step();
    }
}

int main(int argc, char **argv) {
    static const cuda_double_param layout[] = {{0, 8}, {8, 8}, {16, 8}, {24, 8}};
    words = argv + (argc > 0);
    steps *= wants("long") ? 5 : 1;
    for (int i = 0; i < WORKERS; i++)
        workers[i].device = i;
    if (!wants("plain"))
        ebb_cuda_attach();
    cuda_double_control()->define(&(cuda_double_kernel){"mix", run_mix, layout, 4, LAYER_NS});
    CHECK(cuInit(0));
    (wants("threads") || wants("coordinator") ? drive_threads : drive_alone)();
    for (worker *w = workers; w < workers + WORKERS && w->context; w++) {
        uint64_t sum;
        CHECK(cuCtxSetCurrent(w->context));
        CHECK(cuCtxSynchronize());
        CHECK(cuMemcpyDtoH(&sum, w->weights.address, sizeof sum));
        printf("%d %016" PRIx64 "\n", w->device, sum);
    }
    return 0;
}
