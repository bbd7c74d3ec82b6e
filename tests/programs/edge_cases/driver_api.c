/* Cases that use only the driver API. Most run with a budget of one block, so each allocation
 * evicts the last or reuses its memory. */
#include "edge_cases.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static CUdeviceptr filled(uint32_t value, CUstream stream) {
    CUdeviceptr block;
    OK(cuMemAlloc(&block, BLOCK_BYTES));
    fill(block, value, stream);
    return block;
}

static CUdeviceptr finished(uint32_t value) {
    CUdeviceptr block = filled(value, NULL);
    OK(cuCtxSynchronize());
    return block;
}

static sem_t stalled, resumed;

/* If ebbtide waits for this launch, as it must, nothing resumes it, so it times out. */
static void stall(dbl_call_note *note) {
    struct timespec until;
    if (note->leaving || !note->symbol || strcmp(note->symbol, "check") != 0)
        return;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    sem_post(&stalled);
    sem_timedwait(&resumed, &until);
}

static void *check_elsewhere(void *block) {
    OK(cuCtxSetCurrent(first_context));
    check(*(CUdeviceptr *)block, 1, NULL);
    return NULL;
}

/* One thread evicts a block while another is inside the driver, launching a kernel on it. */
static void stalled_launch(void) {
    CUdeviceptr block = finished(1);
    pthread_t thread;
    sem_init(&stalled, 0, 0);
    sem_init(&resumed, 0, 0);
    observe_calls(stall);
    pthread_create(&thread, NULL, check_elsewhere, &block);
    sem_wait(&stalled);
    filled(2, NULL);
    sem_post(&resumed);
    pthread_join(thread, NULL);
}

static CUcontext new_context(CUdevice device) {
    CUcontext context;
    OK(cuCtxCreate(&context, NULL, 0, device));
    load_kernels();
    return context;
}

static void restore_first_context(void) {
    OK(cuCtxSetCurrent(first_context));
    load_kernels();
}

/* Another GPU reads blocks from before and after it was given access, as they are evicted. */
static void peer(void) {
    CUdeviceptr early = finished(1);
    CUcontext other = new_context(1);
    OK(cuCtxEnablePeerAccess(first_context, 0));
    check(early, 1, NULL);
    restore_first_context();
    CUdeviceptr late = finished(2);
    OK(cuCtxSetCurrent(other));
    load_kernels();
    check(late, 2, NULL);
    check(early, 1, NULL);
    OK(cuCtxSynchronize());
}

static void destroyed_context(void) {
    CUdeviceptr block = finished(1);
    CUcontext doomed = new_context(0), reader = new_context(1);
    OK(cuCtxEnablePeerAccess(first_context, 0));
    check(block, 1, NULL);
    restore_first_context();
    OK(cuCtxDestroy(doomed));
    finished(2);
    OK(cuCtxSetCurrent(reader));
}

/* A block of bytes on which work is still queued, on a stream of its own. With $SETS, that is no
 * kernel, and so is sure to end. */
static CUdeviceptr reused_block(void) {
    CUstream stream = new_stream();
    CUdeviceptr block;
    OK(cuMemAllocAsync(&block, BLOCK_BYTES, stream));
    if (getenv("SETS")) {
        OK(cuMemsetD8Async(block, 1, BLOCK_BYTES, stream));
    } else {
        fill(block, 1, stream);
        check(block, 1, stream);
    }
    OK(cuMemFreeAsync(block, stream));
    OK(cuMemAlloc(&block, BLOCK_BYTES));
    return block;
}

/* One stream goes on working while another is captured. */
static void beside_a_capture(void) {
    CUstream captured = new_stream(), working = new_stream();
    CUdeviceptr block = reused_block();
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    fill(block, 2, working);
    check(block, 2, captured);
    OK(cuStreamEndCapture(captured, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuCtxSynchronize());
    OK(cuMemAlloc(&block, BLOCK_BYTES));
    OK(cuGraphLaunch(executable, captured));
}

static uint32_t *pinned(uint32_t value) {
    uint32_t *memory;
    OK(cuMemAllocHost((void **)&memory, BLOCK_BYTES));
    for (size_t i = 0; i < BLOCK_BYTES / sizeof *memory; i++)
        memory[i] = value;
    return memory;
}

static void new_function_writes(void) {
    uint32_t *source = pinned(2);
    CUstream stream = new_stream();
    CUdeviceptr block = reused_block();
    copy_by_new_function(block, (uintptr_t)source, stream);
    check(block, 2, stream);
}

static void free_waits(void) {
    uint32_t *result = pinned(0);
    CUdeviceptr block = filled(1, NULL);
    OK(cuMemcpyDtoHAsync(result, block, BLOCK_BYTES, NULL));
    OK(cuMemFree(block));
    cuda_double_control()->host_access(result, BLOCK_BYTES, false);
    EXPECT(result[0] == 1);
}

static void reset(void) {
    cuda_double_counters counters;
    finished(1);
    check(filled(2, NULL), 2, NULL);
    OK(cuDevicePrimaryCtxReset(0));
    cuda_double_control()->count(&counters);
    EXPECT(!counters.device_bytes && !counters.host_bytes && !counters.reservations);
    OK(cuDevicePrimaryCtxRetain(&first_context, 0));
    restore_first_context();
    check(filled(3, NULL), 3, NULL);
}

/* Pointer queries about an evicted block. */
static void pointer_queries(void) {
    CUdeviceptr block = finished(1), answer = 0;
    size_t size_bytes = 0;
    unsigned type = 0;
    int ordinal = -1;
    CUipcMemHandle handle;
    finished(2);
    OK(cuMemGetAddressRange(&answer, &size_bytes, block + BLOCK_BYTES - 1));
    EXPECT(answer == block && size_bytes == BLOCK_BYTES);
    OK(cuPointerGetAttribute(&answer, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, block + 8));
    EXPECT(answer == block + 8);
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    OK(cuPointerGetAttributes(2, asked, (void *[]){&type, &ordinal}, block));
    EXPECT(type == CU_MEMORYTYPE_DEVICE && ordinal == 0);
    EXPECT(cuIpcGetMemHandle(&handle, block) == CUDA_ERROR_NOT_SUPPORTED);
    EXPECT(cuMemAlloc(&answer, BLOCK_BYTES + 1) == CUDA_ERROR_OUT_OF_MEMORY);
    check(block, 1, NULL);
}

static void pitched(void) {
    CUdeviceptr block;
    size_t pitch;
    OK(cuMemAllocPitch(&block, &pitch, 1000, BLOCK_BYTES / 1024, 4));
    EXPECT(pitch == 1024 && ebb_cuda_find((void *)(uintptr_t)block, NULL) == BLOCK_BYTES);
    fill(block, 1, NULL);
    finished(2);
    check(block, 1, NULL);
}

static void early_peer(void) {
    CUcontext other = new_context(1);
    OK(cuCtxEnablePeerAccess(first_context, 0));
    restore_first_context();
    CUdeviceptr block = finished(1);
    OK(cuCtxSetCurrent(other));
    load_kernels();
    check(block, 1, NULL);
}

static void *capture_nothing(void *nothing) {
    CUgraph graph;
    OK(cuCtxSetCurrent(first_context));
    OK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    OK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &graph));
    return nothing;
}

/* Two threads' own streams have the same handle. */
static void two_captures(void) {
    CUdeviceptr evicted = finished(1);
    CUgraph graph;
    pthread_t thread;
    finished(2);
    OK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    pthread_create(&thread, NULL, capture_nothing, NULL);
    pthread_join(thread, NULL);
    check(evicted, 1, CU_STREAM_PER_THREAD);
    OK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &graph));
}

/* A block lies idle for most of each step, but launch number $HIDDEN of that time reads it. */
static void idle_block(void) {
    const char *hiding = getenv("HIDDEN");
    long hidden = hiding ? strtol(hiding, NULL, 10) : -1;
    CUdeviceptr weight = filled(7, NULL), brief = 0;
    for (uint32_t step = 0; step < 6; step++) {
        CUdeviceptr idle = filled(step, NULL);
        for (int i = 0; i < 12; i++) {
            if (i == 4)
                brief = filled(100, NULL);
            if (i == 5)
                OK(cuMemFreeAsync(brief, NULL));
            if (i == hidden)
                check_hidden(idle, step, NULL);
            else
                check(weight, 7, NULL);
        }
        check(idle, step, NULL);
        OK(cuMemFreeAsync(idle, NULL));
        ebb_step();
    }
}

const edge_case plain_cases[] = {
    {"stalled-launch", stalled_launch},
    {"peer", peer},
    {"destroyed-context", destroyed_context},
    {"beside-a-capture", beside_a_capture},
    {"new-function-writes", new_function_writes},
    {"free-waits", free_waits},
    {"reset", reset},
    {"pointer-queries", pointer_queries},
    {"pitched", pitched},
    {"early-peer", early_peer},
    {"two-captures", two_captures},
    {"idle-block", idle_block},
    {0},
};
