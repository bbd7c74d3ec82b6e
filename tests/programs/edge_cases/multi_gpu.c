/* Cases with two GPUs, each with a budget of one block. */
#include "edge_cases.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TIMEOUT_S = 20 };

static CUcontext contexts[2];

static void on(int device) {
    if (!contexts[device])
        OK(cuDevicePrimaryCtxRetain(&contexts[device], device));
    OK(cuCtxSetCurrent(contexts[device]));
    load_kernels();
}

static CUdeviceptr made_on(int device, uint32_t value) {
    CUdeviceptr block;
    on(device);
    OK(cuMemAlloc(&block, BLOCK_BYTES));
    fill(block, value, NULL);
    OK(cuCtxSynchronize());
    return block;
}

static void let_second_use_first(void) {
    on(0);
    on(1);
    OK(cuCtxEnablePeerAccess(contexts[0], 0));
}

static int device_of(CUdeviceptr block) {
    int device;
    OK(cuPointerGetAttribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, block));
    return device;
}

static void own_budgets(void) {
    CUdeviceptr first = made_on(0, 1), second = made_on(1, 2), third = made_on(1, 3);
    CUcontext context;
    size_t free_bytes, total_bytes;
    OK(cuMemGetInfo(&free_bytes, &total_bytes));
    EXPECT(total_bytes - free_bytes == BLOCK_BYTES);
    EXPECT(device_of(first) == 0 && device_of(second) == 1);
    OK(cuPointerGetAttribute(&context, CU_POINTER_ATTRIBUTE_CONTEXT, second));
    EXPECT(context == contexts[1]);
    check(second, 2, NULL);
    check(third, 3, NULL);
    on(0);
    OK(cuMemFree(third));
    check(first, 1, NULL);
}

/* Neither GPU has access to the other, and each end is evicted both before and after. */
static void copies_between(void) {
    for (uint32_t way = 0; way < 3; way++) {
        CUdeviceptr from = made_on(0, way), to = made_on(1, 100);
        made_on(0, 101);
        made_on(1, 102);
        on(way % 2);
        CUstream stream = way ? new_stream() : NULL;
        if (way == 0)
            OK(cuMemcpyDtoD(to, from, BLOCK_BYTES));
        else if (way == 1)
            OK(cuMemcpyAsync(to, from, BLOCK_BYTES, stream));
        else
            OK(cuMemcpyPeerAsync(to, contexts[1], from, contexts[0], BLOCK_BYTES, stream));
        made_on(way % 2 ? 0 : 1, 103);
        made_on(way % 2, 104);
        on(1);
        check(to, way, NULL);
    }
}

/* The current context is the blocks' own, and the stream is not. */
static void foreign_stream(void) {
    void *copy;
    let_second_use_first();
    CUstream stream = new_stream();
    CUdeviceptr block = made_on(0, 1), there;
    OK(cuMemAllocHost(&copy, BLOCK_BYTES));
    OK(cuMemcpyDtoHAsync(copy, block, BLOCK_BYTES, stream));
    OK(cuMemFreeAsync(block, stream));
    made_on(0, 2);
    made_on(0, 3);
    OK(cuMemAllocAsync(&there, BLOCK_BYTES, stream));
    EXPECT(device_of(there) == 1);
    OK(cuStreamSynchronize(stream));
    EXPECT(((uint32_t *)copy)[0] == 1);
}

static void pool_access(void) {
    CUmemoryPool pool;
    CUdeviceptr block;
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 1}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cuDeviceGetDefaultMemPool(&pool, 0));
    OK(cuMemPoolSetAccess(pool, &access, 1));
    OK(cuMemAllocAsync(&block, BLOCK_BYTES, NULL));
    fill(block, 1, NULL);
    OK(cuCtxSynchronize());
    on(1);
    check(block, 1, NULL);
    OK(cuCtxSynchronize());
}

static void reset_of_one(void) {
    CUdeviceptr kept = made_on(0, 1);
    made_on(1, 2);
    let_second_use_first();
    check(kept, 1, NULL);
    OK(cuDevicePrimaryCtxReset(1));
    made_on(0, 3);
    size_t free_bytes, total_bytes;
    check(kept, 1, NULL);
    OK(cuMemGetInfo(&free_bytes, &total_bytes));
    EXPECT(total_bytes - free_bytes == BLOCK_BYTES);
}

/* The block is evicted between the capture and the launch, and again before that has run. */
static void graph_of_a_peer(void) {
    CUgraph graph;
    CUgraphExec executable;
    CUdeviceptr block = made_on(0, 1);
    made_on(1, 2);
    let_second_use_first();
    CUstream stream = new_stream();
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    check(block, 1, stream);
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    made_on(0, 3);
    on(1);
    OK(cuGraphLaunch(executable, stream));
    made_on(0, 4);
}

static sem_t stalled, resumed;
static _Atomic bool armed;
static int slow; /* the GPU that is waited for */

static void stall(dbl_call_note *note) {
    struct timespec until;
    if (!armed || strcmp(note->name, "cuCtxSynchronize") != 0 || note->context != contexts[slow])
        return;
    armed = false;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += TIMEOUT_S;
    sem_post(&stalled);
    EXPECT(sem_timedwait(&resumed, &until) == 0);
}

static void *fork_once(void *unused) {
    pid_t child = fork();
    if (!child)
        _exit(0);
    EXPECT(waitpid(child, NULL, 0) == child);
    return unused;
}

static void *go_on_elsewhere(void *forking) {
    pthread_t thread;
    sem_wait(&stalled);
    if (forking) {
        pthread_create(&thread, NULL, fork_once, NULL);
        usleep(200000);
    }
    OK(cuMemFree(made_on(!slow, 4)));
    ebb_step();
    sem_post(&resumed);
    if (forking)
        pthread_join(thread, NULL);
    return NULL;
}

/* One GPU is idle only once the other has been given more work, as with a collective. */
static void wait_for(int device, bool forking) {
    pthread_t thread;
    slow = device;
    made_on(!slow, 1);
    made_on(slow, 2);
    sem_init(&stalled, 0, 0);
    sem_init(&resumed, 0, 0);
    observe_calls(stall);
    armed = true;
    pthread_create(&thread, NULL, go_on_elsewhere, forking ? &thread : NULL);
    made_on(slow, 3);
    pthread_join(thread, NULL);
}

static void waits_for_one(void) {
    wait_for(0, false);
}

static void forks_meanwhile(void) {
    wait_for(1, true);
}

static void stall_launch(dbl_call_note *note) {
    if (note->leaving || !note->symbol || !armed)
        return;
    armed = false;
    sem_post(&stalled);
    sem_wait(&resumed);
    usleep(200000);
}

static void *check_as_peer(void *block) {
    OK(cuCtxSetCurrent(contexts[1]));
    check(*(CUdeviceptr *)block, 1, NULL);
    return NULL;
}

/* Two threads make peer accesses on one stream, and the first through the launch hook launches
 * last. */
static void peers_overtake(void) {
    CUdeviceptr block = made_on(0, 1);
    pthread_t thread;
    made_on(1, 2);
    let_second_use_first();
    sem_init(&stalled, 0, 0);
    sem_init(&resumed, 0, 0);
    observe_calls(stall_launch);
    armed = true;
    pthread_create(&thread, NULL, check_as_peer, &block);
    sem_wait(&stalled);
    check(block, 1, NULL);
    OK(cuCtxSetCurrent(contexts[0]));
    sem_post(&resumed);
    OK(cuMemAlloc(&(CUdeviceptr){0}, BLOCK_BYTES));
    pthread_join(thread, NULL);
    OK(cuCtxSetCurrent(contexts[1]));
}

static void refuse_waits(dbl_call_note *note) {
    EXPECT(strcmp(note->name, "cuCtxSynchronize") != 0 || note->context != contexts[1]);
}

/* Only the peer access itself is waited for, since later work may be waiting for the owner. */
static void peer_goes_on(void) {
    CUdeviceptr block = made_on(0, 1), own = made_on(1, 2);
    let_second_use_first();
    check(block, 1, NULL);
    check(own, 2, NULL);
    observe_calls(refuse_waits);
    made_on(0, 3);
    cuda_double_observe(NULL);
}

/* Random actions, checked against the host's copy of each block. Events order the actions on a
 * block, so the GPUs stay far behind the host. */
static void at_random(void) {
    enum { BLOCKS = 6, ACTS = 60 };
    struct {
        CUdeviceptr address;
        uint32_t value;
        CUevent last;
    } blocks[BLOCKS] = {0}, *a, *b;
    CUstream streams[4];
    unsigned seed = (unsigned)cuda_double_setting("SEED", 1);
    for (int i = 0; i < 4; i++) {
        on(i % 2);
        streams[i] = new_stream();
    }
    for (int device = 0; device < 2; device++) {
        on(device);
        OK(cuCtxEnablePeerAccess(contexts[!device], 0));
    }
    for (uint32_t act = 1; act <= ACTS; act++) {
        int chosen = rand_r(&seed) % 4, kind = rand_r(&seed) % 4;
        CUstream stream = streams[chosen];
        a = &blocks[rand_r(&seed) % BLOCKS];
        b = &blocks[rand_r(&seed) % BLOCKS];
        b = kind == 0 && a->address && b->address ? b : a;
        on(chosen % 2);
        for (int i = 0; i < 2 && a->last; i++)
            OK(cuStreamWaitEvent(stream, (i ? a : b)->last, 0));
        if (!a->address) {
            OK(cuMemAllocAsync(&a->address, BLOCK_BYTES, stream));
            fill(a->address, a->value = act, stream);
        } else if (a != b) {
            OK(cuMemcpyAsync(a->address, b->address, BLOCK_BYTES, stream));
            a->value = b->value;
        } else if (kind == 1) {
            fill(a->address, a->value = act, stream);
        } else {
            check(a->address, a->value, stream);
        }
        if (kind == 3) {
            OK(cuMemFreeAsync(a->address, stream));
            a->address = 0;
        }
        OK(cuEventCreate(&a->last, CU_EVENT_DISABLE_TIMING));
        OK(cuEventRecord(b->last = a->last, stream));
    }
}

const edge_case gpu_cases[] = {
    {"own-budgets", own_budgets},
    {"copies-between", copies_between},
    {"foreign-stream", foreign_stream},
    {"pool-access", pool_access},
    {"reset-of-one", reset_of_one},
    {"graph-of-a-peer", graph_of_a_peer},
    {"waits-for-one", waits_for_one},
    {"peer-goes-on", peer_goes_on},
    {"forks-meanwhile", forks_meanwhile},
    {"peers-overtake", peers_overtake},
    {"at-random", at_random},
    {0},
};

/* An op on the second GPU names a block of the first, which no scan would find. */
static void named_by_a_peer(void) {
    CUdeviceptr block = make(1);
    OK(cuCtxSynchronize());
    let_second_use_first();
    CUstream stream = new_stream();
    ebb_access access = {(void *)(uintptr_t)block, EBB_READ};
    ebb_cuda_op_begin(&(ebb_cuda_op){"peek", NULL, stream, &access, 1});
    check_hidden(block, 1, stream);
    ebb_cuda_op_end();
    on(0);
    take(NULL);
}

static void lent_to_a_peer(void) {
    CUdeviceptr block = make(1);
    OK(cuCtxSynchronize());
    let_second_use_first();
    CUstream stream = new_stream();
    ebb_cuda_use_on((void *)(uintptr_t)block, stream);
    check(block, 1, stream);
    check_hidden(block, 1, stream);
    on(0);
    give(block);
    use("use", make(2), 2);
    OK(cuCtxSynchronize());
    OK(cuStreamSynchronize(stream));
}

static void usage_of_each(void) {
    ebb_cuda_usage usage;
    void *block;
    EXPECT(ebb_cuda_alloc(1, PAGE_BYTES, NULL, &block) == EBB_CUDA_SERVED);
    ebb_cuda_get_usage_on(0, &usage);
    EXPECT(usage.device == -1);
    CUdeviceptr other = take(NULL);
    EXPECT(ebb_cuda_device_of(block) == 1 && ebb_cuda_device_of((void *)(uintptr_t)other) == 0);
    ebb_cuda_get_usage(&usage);
    EXPECT(usage.device == 1 && usage.reserved_bytes == PAGE_BYTES);
    ebb_cuda_get_usage_on(0, &usage);
    EXPECT(usage.reserved_bytes == BLOCK_BYTES && usage.limit_bytes == BLOCK_BYTES);
    EXPECT(ebb_cuda_free(block) && ebb_cuda_device_of(block) == -1);
    for (const int *absent = (const int[]){-1, 2, 32, 1 << 30, 0}; *absent; absent++) {
        EXPECT(ebb_cuda_alloc(*absent, 1, NULL, &block) == EBB_CUDA_DECLINED);
        ebb_cuda_end_step_on(*absent);
        ebb_step();
        ebb_cuda_get_usage_on(*absent, &usage);
        EXPECT(usage.device == -1);
    }
}

const edge_case gpu_framework_cases[] = {
    {"named-by-a-peer", named_by_a_peer},
    {"lent-to-a-peer", lent_to_a_peer},
    {"usage-of-each", usage_of_each},
    {0},
};
