/* Cases that use the framework API. Those with steps are recorded and planned; with $SURPRISE, they
 * then do something that the recording did not show. */
#include "edge_cases.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STEPS = 6, WEIGHTS = 4 };

static void *as_pointer(CUdeviceptr block) {
    return (void *)(uintptr_t)block;
}

CUdeviceptr take(CUstream stream) {
    void *served;
    CUdeviceptr block;
    ebb_cuda_answer answer = ebb_cuda_alloc(0, BLOCK_BYTES, stream, &served);
    if (answer == EBB_CUDA_SERVED)
        return (uintptr_t)served;
    EXPECT(answer == EBB_CUDA_DECLINED);
    OK(cuMemAlloc(&block, BLOCK_BYTES));
    ebb_cuda_note_alloc(0, as_pointer(block), BLOCK_BYTES, stream);
    return block;
}

/* Its own pool never uses a block twice. */
void give(CUdeviceptr block) {
    if (!ebb_cuda_free(as_pointer(block)))
        ebb_cuda_note_free(as_pointer(block));
}

static void begin(const char *name, CUdeviceptr block) {
    ebb_cuda_op_begin(
        &(ebb_cuda_op){name, .accesses = &(ebb_access){as_pointer(block), EBB_WRITE}, .count = 1});
}

CUdeviceptr make(uint32_t value) {
    CUdeviceptr block = take(NULL);
    begin("make", block);
    fill(block, value, NULL);
    ebb_cuda_op_end();
    return block;
}

void use(const char *name, CUdeviceptr block, uint32_t value) {
    begin(name, block);
    check(block, value, NULL);
    ebb_cuda_op_end();
}

static void destroyed_stream(void) {
    for (uint32_t i = 0; i < 100; i++) {
        CUstream stream = new_stream();
        CUdeviceptr block = take(stream);
        fill(block, i, stream);
        check(block, i, stream);
        OK(cuStreamDestroy(stream));
        give(block);
        if (i % 10 == 0)
            OK(cuCtxSynchronize());
    }
    cuda_double_counters counters;
    cuda_double_control()->count(&counters);
    EXPECT(counters.events <= 11);
}

static void new_function_reads(void) {
    void *copy;
    OK(cuMemAllocHost(&copy, BLOCK_BYTES));
    CUdeviceptr block = make(1);
    OK(cuCtxSynchronize());
    copy_by_new_function((uintptr_t)copy, block, new_stream());
    give(block);
    make(2);
}

static void trim(void) {
    ebb_cuda_usage usage;
    cuda_double_counters counters;
    give(make(1));
    ebb_cuda_get_usage(&usage);
    EXPECT(usage.device == 0 && usage.reserved_bytes == BLOCK_BYTES);
    ebb_cuda_trim();
    ebb_cuda_get_usage(&usage);
    cuda_double_control()->count(&counters);
    EXPECT(usage.reserved_bytes == 0 && counters.device_bytes == 0);
    use("use", make(2), 2);
}

static void forked(void) {
    CUdeviceptr evicted = make(1);
    make(2);
    cuda_double_counters before, after;
    cuda_double_control()->count(&before);
    pid_t child = fork();
    if (!child) {
        void *block;
        EXPECT(!ebb_cuda_attach() && ebb_cuda_alloc(0, 1, NULL, &block) == EBB_CUDA_DECLINED);
        begin("use", evicted);
        ebb_cuda_op_end();
        EXPECT(ebb_cuda_free(as_pointer(evicted)) == BLOCK_BYTES);
        ebb_cuda_trim();
        ebb_step();
        cuda_double_control()->count(&after);
        exit(after.calls != before.calls);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    use("use", evicted, 1);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations" /* texture references */

/* Outside any op, so that later kernels could reach the block with no sign in their arguments. */
static void escape_address(CUdeviceptr block, uint32_t value, const char *how) {
    CUDA_RESOURCE_DESC flat = {CU_RESOURCE_TYPE_LINEAR, .res.linear.devPtr = block};
    CUDA_RESOURCE_DESC pitched = {CU_RESOURCE_TYPE_PITCH2D, .res.pitch2D.devPtr = block};
    CUtexObject texture;
    if (strcmp(how, "reference") == 0)
        OK(cuTexRefSetAddress(NULL, NULL, block, BLOCK_BYTES));
    else if (strcmp(how, "pitched reference") == 0)
        OK(cuTexRefSetAddress2D(NULL, &(CUDA_ARRAY_DESCRIPTOR){0}, block, PAGE_BYTES));
    else if (strstr(how, "texture"))
        OK(cuTexObjectCreate(&texture, strstr(how, "pitched") ? &pitched : &flat,
                             &(CUDA_TEXTURE_DESC){0}, NULL));
    else
        check(block, value, NULL);
}

/* With room for few, one leaves and the next arrives on its pages between the same two ops. */
static void rotation(void) {
    static const char *const names[WEIGHTS] = {"first", "second", "third", "fourth"};
    const char *surprise = getenv("SURPRISE");
    CUdeviceptr weights[WEIGHTS];
    for (uint32_t i = 0; i < WEIGHTS; i++)
        weights[i] = make(i);
    for (int step = 0; step < STEPS; step++) {
        for (uint32_t i = 0; i < WEIGHTS; i++) {
            use(names[i], weights[i], i);
            if (surprise && step == 2 && i == 2)
                escape_address(weights[2], 2, surprise);
            if (surprise && step > 2)
                check_hidden(weights[2], 2, NULL);
        }
        ebb_step();
    }
}

/* A plain block takes over a window's pages, with nothing but stream order between them. */
static void aliases(void) {
    for (uint32_t step = 0; step < STEPS; step++) {
        CUdeviceptr saved = make(step), brief = make(100);
        use("brief", brief, 100);
        give(brief);
        use("saved", saved, step);
        give(saved);
        give(make(200));
        ebb_step();
    }
}

static pthread_barrier_t together;

static void *never_idle(void *unused) {
    OK(cuCtxSetCurrent(first_context));
    for (uint32_t step = 0; step < STEPS; step++) {
        CUdeviceptr blocks[3];
        ebb_cuda_op_begin(&(ebb_cuda_op){.name = "all"});
        for (uint32_t i = 0; i < 3; i++)
            blocks[i] = make(i);
        for (uint32_t i = 0; i < 3; i++)
            give(blocks[i]);
        ebb_cuda_op_end();
        ebb_step();
        pthread_barrier_wait(&together);
        pthread_barrier_wait(&together);
    }
    return unused;
}

static pthread_barrier_t at_the_driver;
static _Thread_local bool stalling;

static void stall_new_function(dbl_call_note *note) {
    if (!stalling || !strstr(note->name, "cuMemcpyAsync"))
        return;
    stalling = false;
    pthread_barrier_wait(&at_the_driver);
    pthread_barrier_wait(&at_the_driver);
}

static void *copy_opaquely(void *host) {
    OK(cuCtxSetCurrent(first_context));
    stalling = true;
    copy_by_new_function((uintptr_t)host, (uintptr_t)host, NULL);
    return NULL;
}

/* Another thread's call, whose arguments cannot be scanned, has passed the launch hook but is not
 * yet queued. */
static void step_beside_an_opaque_call(void *host) {
    pthread_t thread;
    pthread_barrier_init(&at_the_driver, NULL, 2);
    observe_calls(stall_new_function);
    pthread_create(&thread, NULL, copy_opaquely, host);
    pthread_barrier_wait(&at_the_driver);
    ebb_step();
    pthread_barrier_wait(&at_the_driver);
    pthread_join(thread, NULL);
}

/* Two kinds of worker take turns, and only the smaller has a block to swap. */
static void smaller_worker(void) {
    void *copy;
    pthread_t thread;
    OK(cuMemAllocHost(&copy, BLOCK_BYTES));
    pthread_barrier_init(&together, NULL, 2);
    pthread_create(&thread, NULL, never_idle, NULL);
    for (uint32_t step = 0; step < STEPS; step++) {
        const char *surprise = step == 3 ? getenv("SURPRISE") : NULL;
        bool stored = surprise && strcmp(surprise, "stored") == 0;
        bool in_flight = surprise && strcmp(surprise, "in flight") == 0;
        pthread_barrier_wait(&together);
        CUdeviceptr saved = make(step);
        if (stored)
            check(saved, step, NULL); /* outside any op: it could store the pointer */
        CUdeviceptr brief = make(100);
        if (stored) {
            check_hidden(saved, step, NULL);
        } else if (surprise) {
            copy_by_new_function((uintptr_t)copy, saved, NULL);
            OK(cuCtxSynchronize());
            EXPECT(*(uint32_t *)copy == step);
        }
        use("brief", brief, 100);
        give(brief);
        use("saved", saved, step);
        give(saved);
        if (in_flight)
            step_beside_an_opaque_call(copy);
        else if (!getenv("UNMARKED"))
            ebb_step();
        pthread_barrier_wait(&together);
    }
    pthread_join(thread, NULL);
}

/* An op allocates a block that no op declares, and later ops use it undeclared. */
static void workspace(void) {
    ebb_cuda_op_begin(&(ebb_cuda_op){.name = "prepare"});
    CUdeviceptr hidden = take(NULL), weights[WEIGHTS];
    fill(hidden, 9, NULL);
    ebb_cuda_op_end();
    for (uint32_t i = 0; i < WEIGHTS; i++)
        weights[i] = make(i);
    for (int step = 0; step < STEPS; step++) {
        for (uint32_t i = 0; i < WEIGHTS; i++) {
            begin("use", weights[i]);
            check(weights[i], i, NULL);
            check_hidden(hidden, 9, NULL);
            ebb_cuda_op_end();
        }
        ebb_step();
    }
}

/* An unplanned allocation inside an op leaves the plan, and needs the memory of the op's own block.
 */
static void greedy_op(void) {
    CUdeviceptr first = make(7), second = make(8);
    for (uint32_t step = 0; step < STEPS; step++) {
        CUdeviceptr x = make(step);
        use("first", first, 7);
        use("second", second, 8);
        begin("greedy", x);
        CUdeviceptr scratch = getenv("SURPRISE") && step == 3 ? take(NULL) : 0;
        check_hidden(x, step, NULL);
        give(scratch);
        ebb_cuda_op_end();
        give(x);
        ebb_step();
    }
}

static void *make_one(void *nothing) {
    OK(cuCtxSetCurrent(first_context));
    give(make(2));
    return nothing;
}

static void evicted_by_a_thread(void) {
    CUdeviceptr block = make(1);
    pthread_t thread;
    begin("use", block);
    pthread_create(&thread, NULL, make_one, NULL);
    pthread_join(thread, NULL);
    check_hidden(block, 1, NULL);
    ebb_cuda_op_end();
}

static void kept(void) {
    CUdeviceptr block = make(1);
    ebb_cuda_keep(as_pointer(block));
    give(take(NULL));
    check_hidden(block, 1, NULL);
}

/* As when an optimizer's step is part of a graph. */
static void captured_step(void) {
    CUdeviceptr weight = make(7), x = 0;
    for (uint32_t step = 0; step < STEPS; step++) {
        give(x);
        x = make(step);
        use("use", weight, 7);
        ebb_step();
    }
    if (!getenv("SURPRISE"))
        return;
    CUstream stream = new_stream();
    CUgraph graph;
    void *block;
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT(ebb_cuda_alloc(0, 1, stream, &block) == EBB_CUDA_DECLINED);
    give(x);
    ebb_step();
    ebb_cuda_trim();
    OK(cuStreamEndCapture(stream, &graph));
    EXPECT(ebb_cuda_alloc(0, 1, stream, &block) == EBB_CUDA_SERVED);
}

const edge_case framework_cases[] = {
    {"destroyed-stream", destroyed_stream},
    {"new-function-reads", new_function_reads},
    {"trim", trim},
    {"forked", forked},
    {"rotation", rotation},
    {"aliases", aliases},
    {"smaller-worker", smaller_worker},
    {"workspace", workspace},
    {"greedy-op", greedy_op},
    {"evicted-by-a-thread", evicted_by_a_thread},
    {"kept", kept},
    {"captured-step", captured_step},
    {0},
};
