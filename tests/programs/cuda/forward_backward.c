/* A forward and a backward pass on the driver double, which allocates everything once and launches
 * one kernel throughout. It prints a checksum. Each argument names a way to differ:
 *   marks        calls ebb_step
 *   framework    reports its blocks and ops, and runs the backward pass on another thread
 *   structs      passes the pointers in a struct, with a word that is stale in the fourth step
 *   plain        says that its ops' tensors have no hidden parts; KERNEL names the structs' kernel
 *   integers     fills the structs' spare word with two integers, as cuBLAS would
 *   residue      prints any other op's block whose address ebb_cuda_op_begin leaves on the stack
 *   table        lets the peak's kernel reach the first block through device memory
 *   inverted     inverts that address, so that nothing can recognize it
 *   masking      has a stale word for the first block in the launch before that kernel
 *   small_stack  gives the backward thread 32 KiB of stack
 *   graph        captures a launch that uses the first two blocks
 *   host         has an op on host memory in each step, too
 *   nvtx         opens a range before cuInit, and one in each step
 *   direct       launches once through the driver's own pointer
 *   unseen       launches once through no public entry point
 *   subscribe, register, dlsym   becomes another user of CUPTI in the third step
 *   early        subscribes to CUPTI before cuInit
 *   fork         has a child that exits normally in the third step
 *   waits        waits for the GPU and for a line of input before each step
 *   kill, fail   ends by SIGKILL, or with status 3 */
#include "doubles/driver/double.h"
#include "ebbtide/cuda.h"
#include "programs/cuda/program.h"

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCKS = 10, BLOCK_BYTES = 8 << 20, STEPS = 7, LAYER_NS = 20000000 };

typedef struct {
    CUdeviceptr from, to, stale;
} operands;

static const cuda_double *gpu;
static CUfunction layer, packed, indirect, stray;
static CUdeviceptr blocks[BLOCKS], table;
static int step;

static void mix(CUdeviceptr from, CUdeviceptr to) {
    uint64_t a, b;
    gpu->read(from, &a, sizeof a);
    gpu->read(to, &b, sizeof b);
    b = b * 31 + a + 1;
    gpu->write(to, &b, sizeof b);
}

static void run_layer(const void *arguments) {
    const CUdeviceptr *given = arguments;
    mix(given[0], given[1]);
}

static void run_indirect(const void *arguments) {
    const CUdeviceptr *given = arguments;
    CUdeviceptr from;
    gpu->read(given[0], &from, sizeof from);
    mix(wants("inverted") ? ~from : from, given[1]);
}

static CUfunction define(const char *name, void (*body)(const void *), bool in_struct) {
    static const cuda_double_param two[] = {{0, 8}, {8, 8}}, one[] = {{0, sizeof(operands)}};
    CUmodule module;
    CUfunction function;
    gpu->define(&(cuda_double_kernel){name, body, in_struct ? one : two, 2 - in_struct, LAYER_NS});
    CHECK(cuModuleLoadData(&module, "image"));
    CHECK(cuModuleGetFunction(&function, module, name));
    return function;
}

static void launch(CUfunction function, CUstream stream, CUdeviceptr from, CUdeviceptr to) {
    operands all = {from, to, step == 3 && to == blocks[BLOCKS - 1] ? blocks[2] : 0};
    if (wants("masking") && to == blocks[BLOCKS - 1] && from != table)
        all.stale = blocks[0];
    if (wants("integers"))
        all.stale = UINT64_C(256) << 32 | (3 * BLOCK_BYTES + 66);
    void *arguments[] = {&all.from, &all.to};
    CHECK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
}

static void *as_pointer(CUdeviceptr address) {
    return (void *)(uintptr_t)address;
}

static void begin_op(const char *name, const char *site, CUdeviceptr from, CUdeviceptr to) {
    ebb_access accesses[] = {{as_pointer(from), EBB_READ}, {as_pointer(to), EBB_WRITE}};
    if (wants("framework"))
        ebb_cuda_op_begin(&(ebb_cuda_op){name, site, NULL, accesses, 2});
}

static void end_op(void) {
    if (wants("framework"))
        ebb_cuda_op_end();
}

static void bypass_interposer(CUdeviceptr from, CUdeviceptr to) {
    void *arguments[] = {&from, &to};
    if (wants("unseen"))
        CHECK(gpu->launch_unseen(stray, NULL, arguments));
    if (!wants("direct"))
        return;
    __typeof__(dlsym) *look_up = (__typeof__(look_up))dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34");
    __typeof__(cuLaunchKernel) *real =
        (__typeof__(real))look_up(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
    CHECK(real(stray, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
}

/* Reads, and then clears, what an uninitialized struct of the caller's next callee would hold. */
__attribute__((noinline)) static void search_stack(int from, int to, bool reporting) {
    CUdeviceptr unset[2048];
    __asm__ volatile("" : "=m"(unset));
    for (size_t i = 0; reporting && i < sizeof unset / sizeof *unset; i++)
        for (int block = 0; block < BLOCKS; block++)
            if (block != from && block != to && unset[i] - blocks[block] < BLOCK_BYTES)
                printf("block %d is on the stack\n", block);
    explicit_bzero(unset, sizeof unset);
}

static void apply(const char *name, int from, int to) {
    if (wants("residue"))
        search_stack(from, to, false);
    begin_op(name, "model.c:2", blocks[from], blocks[to]);
    if (wants("residue"))
        search_stack(from, to, true);
    launch(wants("structs") ? packed : layer, NULL, blocks[from], blocks[to]);
    if (step == 2 && to == 0)
        bypass_interposer(blocks[from], blocks[to]);
    end_op();
}

static void *backward(void *context) {
    CHECK(cuCtxSetCurrent(context));
    for (int i = BLOCKS - 1; i > 0; i--)
        apply("backward", i, i - 1);
    return NULL;
}

static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                    const void *data) {
    (void)unused, (void)domain, (void)id, (void)data;
}

static void lend(uint8_t **buffer, size_t *size_bytes, size_t *most_records) {
    *buffer = malloc(*size_bytes = 4096);
    *most_records = 0;
}

static void take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) {
    (void)context, (void)stream, (void)size, (void)valid;
    free(buffer);
}

static void interfere(void) {
    CUpti_SubscriberHandle subscriber;
    if (wants("subscribe"))
        CHECK(cuptiSubscribe(&subscriber, on_call, NULL));
    if (wants("register"))
        CHECK(cuptiActivityRegisterCallbacks(lend, take));
    if (wants("dlsym")) {
        void *found = dlsym(dlopen("libcupti.so.13", RTLD_NOW), "cuptiActivityRegisterCallbacks");
        CHECK(((__typeof__(cuptiActivityRegisterCallbacks) *)found)(lend, take));
    }
    if (wants("fork") && fork() == 0)
        exit(0);
    wait(NULL);
}

static void train(CUcontext context) {
    if (wants("inverted")) /* so the first block is scanned */
        launch(layer, NULL, blocks[0], blocks[1]);
    for (int i = 1; i < BLOCKS; i++)
        apply("forward", i - 1, i);
    if (wants("table"))
        launch(indirect, NULL, table, blocks[BLOCKS - 1]);
    pthread_t thread;
    pthread_attr_t attributes;
    CHECK(pthread_attr_init(&attributes));
    if (wants("small_stack"))
        CHECK(pthread_attr_setstacksize(&attributes,
                                        PTHREAD_STACK_MIN > 32768 ? PTHREAD_STACK_MIN : 32768));
    if (wants("framework"))
        CHECK(pthread_create(&thread, &attributes, backward, context) ||
              pthread_join(thread, NULL));
    else
        backward(context);
    if (!wants("host"))
        return;
    ebb_access access = {ebb_alloc(1000), EBB_WRITE};
    ebb_op_begin("on the host", &access, 1);
    ebb_op_end();
    ebb_free((void *)access.address);
}

static ebb_cuda_origin plain_origin(void) {
    return EBB_CUDA_OWN_PLAIN;
}

static void allocate(void) {
    if (wants("plain"))
        ebb_cuda_set_origin_callback(plain_origin);
    unsigned flags = wants("framework") ? ebb_cuda_attach() : 0;
    for (int i = 0; i < BLOCKS; i++) {
        void *served = NULL;
        begin_op("fill", i ? "model.c:1" : "data.c:1", 0, 0);
        if (flags & EBB_CUDA_RUNNING)
            CHECK(ebb_cuda_alloc(0, BLOCK_BYTES, NULL, &served));
        blocks[i] = (uintptr_t)served;
        if (!served)
            CHECK(cuMemAlloc(&blocks[i], BLOCK_BYTES));
        if (!served && flags) {
            ebb_cuda_note_pool(0, BLOCK_BYTES);
            ebb_cuda_note_alloc(0, as_pointer(blocks[i]), BLOCK_BYTES, NULL);
        }
        CHECK(cuMemsetD8Async(blocks[i], (unsigned char)i, 64, NULL));
        end_op();
    }
    if (wants("table")) {
        CHECK(cuMemAlloc(&table, sizeof table));
        CUdeviceptr entry = wants("inverted") ? ~blocks[0] : blocks[0];
        CHECK(cuMemcpyHtoD(table, &entry, sizeof table));
    }
}

static void capture(void) {
    CUstream stream;
    CUgraph graph;
    CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch(layer, stream, blocks[0], blocks[1]);
    CHECK(cuStreamEndCapture(stream, &graph));
}

static void await_input(void) {
    CHECK(cuCtxSynchronize());
    puts("waiting");
    fflush(stdout);
    getchar();
}

int main(int argc, char **argv) {
    CUcontext context;
    CUpti_SubscriberHandle subscriber;
    (void)argc;
    words = argv;
    gpu = cuda_double_control();
    if (wants("nvtx"))
        nvtxRangePushA("too early");
    if (wants("early"))
        CHECK(cuptiSubscribe_v2(&subscriber, on_call, NULL,
                                &(CUpti_SubscriberParams){CUpti_SubscriberParams_STRUCT_SIZE,
                                                          .subscriberName = "early bird"}));
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    layer = define("_Z5layerPmS_", run_layer, false);
    packed = define(getenv("KERNEL") ? getenv("KERNEL") : "packed", run_layer, true);
    indirect = define("indirect", run_indirect, false);
    stray = define("stray", run_layer, false);
    allocate();
    if (wants("graph"))
        capture();
    for (step = 0; step < STEPS; step++) {
        if (wants("waits"))
            await_input();
        if (step == 2)
            interfere();
        if (wants("nvtx"))
            nvtxRangePushA("<step>");
        train(context);
        if (wants("nvtx"))
            nvtxRangePop();
        if (wants("kill") && step < 3)
            CHECK(cuCtxSynchronize());
        if (wants("marks"))
            ebb_step();
    }
    if (wants("kill"))
        raise(SIGKILL);
    uint64_t checksum;
    begin_op("fetch", NULL, blocks[0], 0);
    CHECK(cuMemcpyDtoH(&checksum, blocks[0], sizeof checksum));
    end_op();
    printf("%" PRIx64 "\n", checksum);
    return wants("fail") ? 3 : 0;
}
