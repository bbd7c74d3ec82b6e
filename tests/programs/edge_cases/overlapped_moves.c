/* Cases that write blocks behind the pager's back while it moves them beside the program's work.
 *
 * "overlap" trains under a budget of 8 blocks: each step makes 12, then reads and frees them in
 * reverse. In the last of $STEPS it rewrites every live block in the way that $SURPRISE names:
 * after op $AT, or without that after every op. */
#include "edge_cases.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { LAYERS = 12 };

static CUdeviceptr blocks[LAYERS];
static uint32_t values[LAYERS], live, next_value;

static void *as_pointer(CUdeviceptr block) {
    return (void *)(uintptr_t)block;
}

static void begin(CUdeviceptr block, CUstream stream) {
    ebb_access access = {as_pointer(block), EBB_WRITE};
    ebb_cuda_op_begin(&(ebb_cuda_op){"rewrite", NULL, stream, &access, block != 0});
}

static void fill_all(void (*kernel)(CUdeviceptr, uint32_t, CUstream), CUstream stream) {
    for (uint32_t i = 0; i < live; i++)
        kernel(blocks[i], values[i] = ++next_value, stream);
}

static void by_a_foreign_kernel(void) {
    fill_all(fill_hidden, NULL);
}

static void unseen_after_an_escape(void) {
    for (uint32_t i = 0; i < live; i++)
        ebb_escape(as_pointer(blocks[i]));
    fill_all(fill_unseen, NULL);
}

static void hidden_after_a_keep(void) {
    for (uint32_t i = 0; i < live; i++)
        ebb_cuda_keep(as_pointer(blocks[i]));
    begin(0, NULL);
    fill_all(fill_hidden, NULL);
    ebb_cuda_op_end();
}

static void set(CUdeviceptr block, uint32_t value, CUstream stream) {
    OK(cuMemsetD32Async(block, value, BLOCK_BYTES / sizeof value, stream));
}

/* CUPTI shows that a call has bypassed the interposer, before any such call uses a block. */
static void unseen_after_a_bypass(void) {
    static CUdeviceptr word;
    if (!word)
        OK(cuMemAllocHost((void **)&word, sizeof(uint32_t)));
    __typeof__(dlsym) *look_up = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34");
    if (!look_up)
        look_up = dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.2.5");
    __typeof__(cuMemsetD32Async) *real =
        look_up(dlopen("libcuda.so.1", RTLD_NOW), "cuMemsetD32Async");
    OK(real(word, 0, 1, NULL));
    use("use", blocks[live - 1], values[live - 1]);
    fill_all(fill_unseen, NULL);
}

static void by_a_memset(void) {
    fill_all(set, NULL);
}

static void upload_by_new_function(CUdeviceptr block, uint32_t value, CUstream stream) {
    static CUdeviceptr source;
    if (!source)
        OK(cuMemAllocHost((void **)&source, BLOCK_BYTES));
    set(source, value, stream);
    copy_by_new_function(block, source, stream);
}

static void by_an_unknown_function(void) {
    fill_all(upload_by_new_function, NULL);
}

static void fill_in_op(CUdeviceptr block, uint32_t value, CUstream stream) {
    begin(block, stream);
    fill(block, value, stream);
    ebb_cuda_op_end();
}

static void follow(CUstream waiter, CUstream stream) {
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuEventRecord(event, stream));
    OK(cuStreamWaitEvent(waiter, event, 0));
    OK(cuEventDestroy(event));
}

static void on_a_new_stream(void) {
    CUstream side = new_stream();
    follow(side, NULL);
    fill_all(fill_in_op, side);
    follow(NULL, side);
    OK(cuStreamDestroy(side));
}

static void by_a_graph(void) {
    CUstream side;
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamCreate(&side, CU_STREAM_DEFAULT));
    begin(blocks[live - 1], NULL); /* an op that ends during the capture */
    OK(cuStreamBeginCapture(side, CU_STREAM_CAPTURE_MODE_GLOBAL));
    ebb_cuda_op_end();
    fill_all(fill_in_op, side);
    OK(cuStreamEndCapture(side, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphLaunch(executable, NULL));
}

static void by_an_op_too_large(void) {
    ebb_access all[LAYERS];
    for (uint32_t i = 0; i < live; i++)
        all[i] = (ebb_access){as_pointer(blocks[i]), EBB_WRITE};
    ebb_cuda_op_begin(&(ebb_cuda_op){"rewrite", .accesses = all, .count = live});
    fill_all(fill, NULL);
    ebb_cuda_op_end();
}

static void hidden_by_a_peer(void) {
    static CUcontext peer;
    OK(cuStreamSynchronize(NULL));
    if (!peer) {
        OK(cuCtxCreate(&peer, NULL, 0, 1));
        OK(cuCtxEnablePeerAccess(first_context, 0));
    }
    OK(cuCtxSetCurrent(peer));
    load_kernels();
    fill_all(fill_hidden, NULL);
    OK(cuCtxSynchronize());
    OK(cuCtxSetCurrent(first_context));
    load_kernels();
}

/* Another stream waits for the host meanwhile. */
static void beside_a_blocked_stream(void) {
    CUstream side = new_stream();
    uint32_t *flag;
    OK(cuMemAllocHost((void **)&flag, sizeof *flag));
    *flag = 0;
    OK(cuStreamWaitValue32(side, (uintptr_t)flag, 1, CU_STREAM_WAIT_VALUE_GEQ));
    fill_all(fill_in_op, NULL);
    OK(cuStreamSynchronize(NULL));
    __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST);
}

static const edge_case surprises[] = {
    {"foreign", by_a_foreign_kernel},
    {"escaped", unseen_after_an_escape},
    {"kept", hidden_after_a_keep},
    {"bypass", unseen_after_a_bypass},
    {"memset", by_a_memset},
    {"unknown", by_an_unknown_function},
    {"stream", on_a_new_stream},
    {"graph", by_a_graph},
    {"large", by_an_op_too_large},
    {"peer", hidden_by_a_peer},
    {"blocked", beside_a_blocked_stream},
    {0},
};

static void surprise(uint32_t op) {
    const char *name = getenv("SURPRISE"), *at = getenv("AT");
    if (!name || !live || (at && strtoul(at, NULL, 10) != op))
        return;
    const edge_case *found = surprises;
    while (found->name && strcmp(found->name, name) != 0)
        found++;
    EXPECT(found->name);
    found->run();
}

static void overlap(void) {
    const char *steps = getenv("STEPS");
    for (unsigned long left = steps ? strtoul(steps, NULL, 10) : 1; left; left--) {
        for (uint32_t op = 0; op < 2 * LAYERS; op++) {
            if (op < LAYERS) {
                blocks[live] = make(values[live] = ++next_value);
                live++;
            } else {
                live--;
                use("use", blocks[live], values[live]);
                give(blocks[live]);
            }
            if (left == 1)
                surprise(op);
        }
        ebb_step();
    }
}

/* The rest have a budget of 2 blocks. This evicts whatever came before. */
static void *evict_all(void *unused) {
    CUdeviceptr first = make(100), second = make(101);
    give(first);
    give(second);
    return unused;
}

/* A block that no op has named may be a library's workspace. */
static void unnamed(void) {
    CUdeviceptr workspace = take(NULL);
    evict_all(NULL);
    begin(0, NULL);
    fill_hidden(workspace, 1, NULL);
    ebb_cuda_op_end();
    use("use", workspace, 1);
}

/* A block stays a workspace once a launch has shown it to be one, whatever a memset says of it. */
static void named_workspace(void) {
    CUdeviceptr workspace = take(NULL);
    begin(0, NULL);
    fill(workspace, 1, NULL);
    ebb_cuda_op_end();
    set(workspace, 2, NULL);
    evict_all(NULL);
    begin(0, NULL);
    check_hidden(workspace, 2, NULL);
    ebb_cuda_op_end();
}

static void freed_workspace(void) {
    CUdeviceptr workspace = take(NULL);
    use("use", make(1), 1);
    begin(0, NULL);
    fill_hidden(workspace, 1, NULL);
    give(workspace);
    ebb_cuda_trim();
    ebb_cuda_op_end();
}

static void freed_after_an_escape(void) {
    CUdeviceptr block = make(1);
    ebb_escape(as_pointer(block));
    OK(cuStreamSynchronize(NULL));
    fill_unseen(block, 2, new_stream());
    give(block);
    ebb_cuda_trim();
}

/* The kernel's library has the address from then on. */
static void unseen_after_a_scan(void) {
    CUdeviceptr block = make(1);
    check(block, 1, NULL);
    give(make(2));
    ebb_cuda_trim(); /* which finds that the kernel has ended */
    fill_unseen(block, 3, new_stream());
    evict_all(NULL);
    OK(cuCtxSynchronize());
    use("use", block, 3);
}

static void *evict_elsewhere(void *unused) {
    OK(cuCtxSetCurrent(first_context));
    return evict_all(unused);
}

/* An op may use the blocks that it has named until it ends, even in a launch that is not seen. */
static void evicted_from_an_open_op(void) {
    CUdeviceptr block = make(1);
    pthread_t thread;
    begin(block, NULL);
    pthread_create(&thread, NULL, evict_elsewhere, NULL);
    pthread_join(thread, NULL);
    fill_unseen(block, 2, NULL);
    ebb_cuda_op_end();
    use("use", block, 2);
}

static uint32_t held;

static int is_released(const void *arguments) {
    (void)arguments;
    return !held;
}

/* With a budget of 3. Evicting and fetching a block does not wait for a later kernel. */
static void beside_a_long_kernel(void) {
    static const cuda_double_param layout[] = {{0, sizeof held}};
    CUmodule module;
    CUfunction kernel;
    cuda_double_control()->define(&(cuda_double_kernel){"long", NULL, layout, 1, 0});
    cuda_double_control()->hold("long", is_released);
    OK(cuModuleLoadData(&module, "any image"));
    OK(cuModuleGetFunction(&kernel, module, "long"));
    CUdeviceptr evicted = make(1), idle = make(2), busy = make(3);
    held = 1;
    begin(busy, NULL);
    OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&held}, NULL));
    ebb_cuda_op_end();
    make(4);
    give(idle);
    use("use", evicted, 1);
    held = 0;
    use("use", busy, 3);
}

const edge_case overlap_cases[] = {
    {"overlap", overlap},
    {"unnamed", unnamed},
    {"named-workspace", named_workspace},
    {"freed-workspace", freed_workspace},
    {"freed-after-an-escape", freed_after_an_escape},
    {"evicted-from-an-open-op", evicted_from_an_open_op},
    {"unseen-after-a-scan", unseen_after_a_scan},
    {"beside-a-long-kernel", beside_a_long_kernel},
    {0},
};
