/* Every way in which a program can reach a block, for the cases in rebuilds.c. Each orders its work
 * as the program would have to, which is after the original op and not after its replay. */
#include "doubles/nccl/nccl.h"
#include "rebuilds.h"

#include <dlfcn.h>
#include <pthread.h>

static uint32_t *staging; /* pinned */
static CUdeviceptr *pinned_table, device_table;
static CUcontext peer_context;
static CUstream peer_stream;
static CUfunction peer_probe_kernel, table_kernel;
static CUgraphExec early_graph;
static probe_arguments for_early_graph;
static nccl_comm *comm;

static void in_op(const uniform_tensor *t, uint32_t next) {
    probe_in_op("surprise", t, next, step_stream);
}

static void in_kernel(const uniform_tensor *t, uint32_t next) {
    probe(t, next, false, step_stream);
}

static void hidden(const uniform_tensor *t, uint32_t next) {
    probe(t, next, true, step_stream);
}

static void in_hook(const uniform_tensor *t, uint32_t next) {
    running_code = EBB_CUDA_FOREIGN;
    probe(t, next, false, step_stream);
    running_code = EBB_CUDA_OWN;
}

static void begin_on(CUstream stream) {
    OK(cuStreamWaitEvent(stream, after_original, 0));
}

static void on_other_stream(const uniform_tensor *t, uint32_t next) {
    begin_on(other_stream);
    probe_in_op("surprise", t, next, other_stream);
    order_after(step_stream, other_stream);
}

static void hidden_on_other_stream(const uniform_tensor *t, uint32_t next) {
    begin_on(other_stream);
    probe(t, next, true, other_stream);
    order_after(step_stream, other_stream);
}

/* The op has used the stream already when it names the block as written. */
static void read_then_written(const uniform_tensor *t, uint32_t next) {
    begin_on(other_stream);
    ebb_cuda_op_begin(
        &(ebb_cuda_op){"outer", NULL, other_stream, &(ebb_access){pointer_to(t), EBB_READ}, 1});
    probe_in_op("inner", t, next, other_stream);
    ebb_cuda_op_end();
    order_after(step_stream, other_stream);
}

/* Such a thread has no current context until it asks for one. */
static void *run_in_thread(void *given) {
    const probe_arguments *a = given;
    ebb_cuda_op_begin(&(ebb_cuda_op){"surprise", NULL, step_stream,
                                     &(ebb_access){pointer_to(&a->tensor), EBB_READ_WRITE}, 1});
    OK(cuCtxSetCurrent(first_context));
    probe(&a->tensor, a->next, false, step_stream);
    ebb_cuda_op_end();
    return NULL;
}

static void in_thread(const uniform_tensor *t, uint32_t next) {
    pthread_t thread;
    EXPECT(!pthread_create(&thread, NULL, run_in_thread, &(probe_arguments){*t, next, false}));
    EXPECT(!pthread_join(thread, NULL));
}

/* A library's call keeps a value in its workspace from its first kernel to its last. */
static void in_library_call(const uniform_tensor *t, uint32_t next) {
    probe(&workspace, 7, false, step_stream);
    probe(t, next, false, step_stream);
    probe(&(uniform_tensor){workspace.address, workspace.size_bytes, 7}, 0, false, step_stream);
}

static void after_step(const uniform_tensor *t, uint32_t next) {
    ebb_step();
    OK(cuda_double_control()->launch_unseen(probe_kernel, step_stream,
                                            (void *[]){&(probe_arguments){*t, next, false}}));
}

/* Copies. */

typedef void copy_function(CUdeviceptr to, CUdeviceptr from, size_t size_bytes);

static void by_copy(const uniform_tensor *t, uint32_t next, copy_function *copy) {
    size_t count = t->size_bytes / sizeof *staging;
    OK(cuStreamSynchronize(step_stream));
    for (size_t i = 0; i < count; i++)
        staging[i] = next == t->value ? ~next : next;
    if (next == t->value)
        copy((uintptr_t)staging, t->address, t->size_bytes);
    else
        copy(t->address, (uintptr_t)staging, t->size_bytes);
    OK(cuStreamSynchronize(step_stream));
    for (size_t i = 0; i < count; i++)
        EXPECT(staging[i] == next);
}

static void copy_unified(CUdeviceptr to, CUdeviceptr from, size_t size_bytes) {
    OK(cuMemcpyAsync(to, from, size_bytes, step_stream));
}

static void copy_directed(CUdeviceptr to, CUdeviceptr from, size_t size_bytes) {
    if (to == (uintptr_t)staging)
        OK(cuMemcpyDtoHAsync(staging, from, size_bytes, step_stream));
    else
        OK(cuMemcpyHtoDAsync(to, staging, size_bytes, step_stream));
}

static void copy_2d(CUdeviceptr to, CUdeviceptr from, size_t size_bytes) {
    OK(cuMemcpy2DAsync(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                                        .srcDevice = from,
                                        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                                        .dstDevice = to,
                                        .WidthInBytes = size_bytes,
                                        .Height = 1},
                       step_stream));
}

static void copy_on_peer(CUdeviceptr to, CUdeviceptr from, size_t size_bytes) {
    OK(cuMemcpyAsync(to, from, size_bytes, peer_stream));
    OK(cuStreamSynchronize(peer_stream));
}

static void copy_in_group(CUdeviceptr to, CUdeviceptr from, size_t size_bytes) {
    OK(ncclGroupStart());
    OK(ncclAllReduce(from, to, size_bytes, NCCL_BYTE, NCCL_MAX, comm, step_stream));
    OK(ncclGroupEnd());
}

static void unified(const uniform_tensor *t, uint32_t next) {
    by_copy(t, next, copy_unified);
}

static void directed(const uniform_tensor *t, uint32_t next) {
    by_copy(t, next, copy_directed);
}

static void pitched(const uniform_tensor *t, uint32_t next) {
    by_copy(t, next, copy_2d);
}

static void peer_copy(const uniform_tensor *t, uint32_t next) {
    by_copy(t, next, copy_on_peer);
}

static void collective(const uniform_tensor *t, uint32_t next) {
    by_copy(t, next, copy_in_group);
}

static void set(const uniform_tensor *t, uint32_t next) {
    OK(cuMemsetD32Async(t->address, next, t->size_bytes / sizeof next, step_stream));
}

/* Addresses that are given away. */

static void scan(const uniform_tensor *t) {
    probe(t, t->value, false, step_stream);
}

static void escape(const uniform_tensor *t) {
    ebb_escape(pointer_to(t));
}

static void keep(const uniform_tensor *t) {
    ebb_cuda_keep(pointer_to(t));
}

static void upload_table(const uniform_tensor *t) {
    OK(cuMemcpyHtoDAsync(device_table, &t->address, sizeof t->address, step_stream));
}

static void make_texture(const uniform_tensor *t) {
    CUtexObject texture;
    CUDA_RESOURCE_DESC flat = {CU_RESOURCE_TYPE_LINEAR, .res.linear.devPtr = t->address};
    OK(cuTexObjectCreate(&texture, &flat, &(CUDA_TEXTURE_DESC){0}, NULL));
}

static void make_tensor_map(const uniform_tensor *t) {
    CUtensorMap map;
    OK(cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_UINT8, 1, pointer_to(t),
                              &(cuuint64_t){t->size_bytes}, NULL, &(cuuint32_t){16},
                              &(cuuint32_t){1}, 0, 0, 0, 0));
}

typedef struct {
    probe_arguments probe;
    const CUdeviceptr *table;
} table_arguments;

static void table_body(const void *arguments) {
    run_probe(&((const table_arguments *)arguments)->probe);
}

static void through_pinned_table(const uniform_tensor *t, uint32_t next) {
    table_arguments arguments = {{*t, next, true}, pinned_table};
    arguments.probe.tensor.address = ~t->address;
    *pinned_table = t->address;
    launch_with(table_kernel, &arguments, step_stream);
}

/* Another GPU. */

static void probe_on_peer(const uniform_tensor *t, uint32_t next, bool is_hidden) {
    probe_arguments arguments = {*t, next, is_hidden};
    arguments.tensor.address = is_hidden ? ~t->address : t->address;
    OK(cuCtxSetCurrent(peer_context));
    begin_on(peer_stream);
    launch_with(peer_probe_kernel, &arguments, peer_stream);
    order_after(step_stream, peer_stream);
    OK(cuCtxSetCurrent(first_context));
}

static void peer_kernel(const uniform_tensor *t, uint32_t next) {
    probe_on_peer(t, next, false);
}

static void hidden_on_peer(const uniform_tensor *t, uint32_t next) {
    probe_on_peer(t, next, true);
}

static void show_to_peer(const uniform_tensor *t) {
    OK(cuEventRecord(after_original, step_stream));
    probe_on_peer(t, t->value, false);
}

static void name_for_peer(const uniform_tensor *t) {
    ebb_cuda_op_begin(
        &(ebb_cuda_op){"surprise", NULL, peer_stream, &(ebb_access){pointer_to(t), EBB_READ}, 1});
    ebb_cuda_op_end();
}

static void lend_to_peer(const uniform_tensor *t) {
    ebb_cuda_use_on(pointer_to(t), peer_stream);
}

/* Graphs, and a function that ebbtide does not know. */

static CUgraphExec capture(CUfunction kernel, void *argument) {
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamBeginCapture(other_stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_with(kernel, argument, other_stream);
    OK(cuStreamEndCapture(other_stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    return executable;
}

static void in_new_graph(const uniform_tensor *t, uint32_t next) {
    OK(cuGraphLaunch(capture(probe_kernel, &(probe_arguments){*t, next, false}), step_stream));
}

static void kept_in_capture(const uniform_tensor *t, uint32_t next) {
    CUgraph graph;
    OK(cuStreamBeginCapture(step_stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    keep(t);
    OK(cuStreamEndCapture(step_stream, &graph));
    hidden(t, next);
}

static void early_graph_body(const void *arguments) {
    (void)arguments;
    run_probe(&for_early_graph);
}

static void in_early_graph(const uniform_tensor *t, uint32_t next) {
    for_early_graph = (probe_arguments){*t, next, false};
    OK(cuGraphLaunch(early_graph, step_stream));
}

EBB_API CUresult cuLaunchOfTomorrow(const uniform_tensor *t, uint32_t next) {
    probe(t, next, true, step_stream);
    return CUDA_SUCCESS;
}

static void by_new_function(const uniform_tensor *t, uint32_t next) {
    __typeof__(cuLaunchOfTomorrow) *launch = dlsym(dlopen(NULL, RTLD_NOW), "cuLaunchOfTomorrow");
    OK(launch(t, next));
}

/* The second GPU is opened, so that a launch there takes both locks. */
void prepare_routes(void) {
    void *unused;
    OK(cuMemAllocHost((void **)&staging, BLOCK_BYTES));
    OK(cuMemAllocHost((void **)&pinned_table, sizeof *pinned_table));
    OK(cuMemAlloc(&device_table, sizeof device_table));
    OK(ncclCommInitRank(&comm, 2, (nccl_id){""}, 0));
    table_kernel = new_kernel("table", table_body, sizeof(table_arguments));
    early_graph = capture(new_kernel("early", early_graph_body, sizeof(int)), &(int){0});
    OK(cuDevicePrimaryCtxRetain(&peer_context, 1));
    OK(cuCtxSetCurrent(peer_context));
    OK(cuCtxEnablePeerAccess(first_context, 0));
    peer_stream = new_stream();
    peer_probe_kernel = new_kernel("peer probe", table_body, sizeof(probe_arguments));
    ebb_cuda_alloc(1, PAGE_BYTES, peer_stream, &unused);
    ebb_cuda_end_step_on(1); /* and never again */
    OK(cuCtxSetCurrent(first_context));
}

const access_route access_routes[] = {
    {"op", .touch = in_op},
    {"nested op", .touch = in_op, .in_op = true},
    {"undeclared", .touch = in_kernel, .in_op = true},
    {"hook", .touch = in_hook, .in_op = true},
    {"thread", .touch = in_thread},
    {"other stream", .touch = on_other_stream},
    {"read then written", .touch = read_then_written},
    {"library call", .touch = in_library_call},
    {"after a step", .touch = after_step},
    {"kernel", .touch = in_kernel},
    {"copy", .touch = unified},
    {"directed copy", .touch = directed},
    {"2D copy", .touch = pitched},
    {"set", .touch = set},
    {"collective", .touch = collective},
    {"scanned", scan, .touch = hidden},
    {"escaped", escape, .touch = hidden},
    {"escaped, other stream", escape, .touch = hidden_on_other_stream},
    {"kept", keep, .touch = hidden},
    {"kept, other stream", keep, .touch = hidden_on_other_stream},
    {"table", upload_table, .touch = hidden},
    {"pinned table", .touch = through_pinned_table},
    {"texture", make_texture, .touch = hidden},
    {"tensor map", make_tensor_map, .touch = hidden},
    {"peer kernel", .touch = peer_kernel},
    {"peer copy", .touch = peer_copy},
    {"shown to a peer", show_to_peer, .touch = hidden_on_peer},
    {"named for a peer", name_for_peer, .touch = hidden_on_peer},
    {"lent to a peer", lend_to_peer, .touch = hidden_on_peer},
    {"kept for a peer", keep, .touch = hidden_on_peer},
    {"escaped to a peer", escape, .touch = hidden_on_peer},
    {"new graph", .touch = in_new_graph},
    {"kept in a capture", .touch = kept_in_capture},
    {"early graph", escape, .touch = in_early_graph},
    {"new function", .touch = by_new_function},
    {0},
};
