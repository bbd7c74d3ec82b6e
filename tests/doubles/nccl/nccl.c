/* The NCCL double that nccl.h describes. */
#include "nccl.h"

#include "../driver/double.h"
#include "base/alloc.h"

#include <stdbool.h>

// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { VERSION = 22809, CUDA_FAILED = 1, FIRST_FLOAT_TYPE = 6 };

struct nccl_comm {
    size_t count, rank;
    CUcontext context;
    CUfunction kernel;
    char *last_sent; /* what was last sent */
    bool unread;
};

/* With no `from` it receives the last message, and with no `to` it sends one. */
typedef struct {
    CUdeviceptr from, to;
    size_t size, copies;
    nccl_comm *comm;
    CUstream stream;
    int type;
} transfer;

static _Thread_local int group_depth;
static _Thread_local EBB_VEC(transfer *) grouped;

static void body(const void *arguments) {
    transfer *t = *(transfer *const *)arguments;
    char *bytes = t->from ? EBB_NEW(char, t->size) : t->comm->last_sent;
    if (t->from && t->type >= FIRST_FLOAT_TYPE && getenv("NCCL_DOUBLE_UNWRITTEN_FLOATS"))
        cuda_double_control()->write(t->from, NULL, t->size);
    if (t->from)
        cuda_double_control()->read(t->from, bytes, t->size);
    for (size_t i = 0; t->to && i < t->copies; i++)
        cuda_double_control()->write(t->to + i * t->size, bytes, t->size);
    if (!t->to) {
        free(t->comm->last_sent);
        t->comm->last_sent = bytes;
        t->comm->unread = true;
    } else if (t->from) {
        free(bytes);
    } else {
        t->comm->unread = false;
    }
    free(t);
}

/* With NCCL_DOUBLE_RECEIVE_WAITS, a receive holds up its stream until something has been sent. */
static int has_message(const void *arguments) {
    const transfer *t = *(transfer *const *)arguments;
    return t->from || t->comm->unread;
}

static int launch(transfer *t) {
    CUcontext context = t->comm->context;
    bool failed =
        cuCtxPushCurrent(context) ||
        cuLaunchKernel(t->comm->kernel, 1, 1, 1, 1, 1, 1, 0, t->stream, (void *[]){&t}, NULL) ||
        cuCtxPopCurrent(&context);
    return failed ? CUDA_FAILED : 0;
}

static int queue(transfer wanted) {
    transfer *t = EBB_NEW(transfer, 1);
    *t = wanted;
    if (!group_depth)
        return launch(t);
    EBB_PUSH(grouped, t);
    return 0;
}

static size_t bytes_of(size_t count, int type) {
    static const size_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    return count * sizes[type];
}

int ncclGetVersion(int *version) {
    *version = VERSION;
    return 0;
}

int ncclGetUniqueId(nccl_id *id) {
    *id = (nccl_id){"double"};
    return 0;
}

int ncclCommInitRank(nccl_comm **comm, int count, nccl_id id, int rank) {
    static const cuda_double_param layout[] = {{0, sizeof(transfer *)}};
    CUmodule module;
    cuda_double_control()->define(&(cuda_double_kernel){"ncclDevKernel", body, layout, 1, 0});
    if (getenv("NCCL_DOUBLE_RECEIVE_WAITS"))
        cuda_double_control()->hold("ncclDevKernel", has_message);
    *comm = EBB_NEW(nccl_comm, 1);
    **comm = (nccl_comm){count, rank, NULL, NULL, NULL, false};
    return cuCtxGetCurrent(&(*comm)->context) || cuModuleLoadData(&module, "any image") ||
           cuModuleGetFunction(&(*comm)->kernel, module, "ncclDevKernel");
}

int ncclCommInitRankConfig(nccl_comm **comm, int count, nccl_id id, int rank, void *config) {
    return ncclCommInitRank(comm, count, id, rank);
}

int ncclCommInitAll(nccl_comm **comms, int count, const int *devices) {
    for (int rank = 0; rank < count; rank++) {
        CUcontext context;
        if (cuDevicePrimaryCtxRetain(&context, devices[rank]) || cuCtxPushCurrent(context) ||
            ncclCommInitRank(&comms[rank], count, (nccl_id){0}, rank) || cuCtxPopCurrent(&context))
            return CUDA_FAILED;
    }
    return 0;
}

int ncclCommGetAsyncError(nccl_comm *comm, int *error) {
    return *error = 0;
}

int ncclCommFinalize(nccl_comm *comm) {
    return 0;
}

/* Work may still be queued, so it is never freed. */
int ncclCommDestroy(nccl_comm *comm) {
    return 0;
}

int ncclCommAbort(nccl_comm *comm) {
    return 0;
}

int ncclCommRegister(nccl_comm *comm, CUdeviceptr buffer, size_t size, void **handle) {
    *handle = (void *)(uintptr_t)buffer;
    return 0;
}

int ncclCommWindowRegister(nccl_comm *comm, CUdeviceptr buffer, size_t size, void **window,
                           int flags) {
    *window = (void *)(uintptr_t)buffer;
    return 0;
}

int ncclGroupStart(void) {
    group_depth++;
    return 0;
}

int ncclGroupEnd(void) {
    int result = 0;
    if (--group_depth)
        return 0;
    EBB_EACH (t, grouped)
        result |= launch(*t);
    grouped.count = 0;
    return result;
}

int ncclAllReduce(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op, nccl_comm *comm,
                  CUstream stream) {
    return queue((transfer){from, to, bytes_of(count, type), 1, comm, stream, type});
}

int ncclReduce(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op, int root,
               nccl_comm *comm, CUstream stream) {
    return queue((transfer){from, to, bytes_of(count, type), 1, comm, stream, type});
}

int ncclReduceScatter(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op,
                      nccl_comm *comm, CUstream stream) {
    size_t size = bytes_of(count, type);
    return queue((transfer){from + comm->rank * size, to, size, 1, comm, stream, type});
}

int ncclAllGather(CUdeviceptr from, CUdeviceptr to, size_t count, int type, nccl_comm *comm,
                  CUstream stream) {
    return queue((transfer){from, to, bytes_of(count, type), comm->count, comm, stream, type});
}

int ncclAlltoAll(CUdeviceptr from, CUdeviceptr to, size_t count, int type, nccl_comm *comm,
                 CUstream stream) {
    size_t size = bytes_of(count, type);
    return queue((transfer){from + comm->rank * size, to, size, comm->count, comm, stream, type});
}

int ncclGather(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int root, nccl_comm *comm,
               CUstream stream) {
    return queue((transfer){from, to, bytes_of(count, type), comm->count, comm, stream, type});
}

int ncclScatter(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int root, nccl_comm *comm,
                CUstream stream) {
    size_t size = bytes_of(count, type);
    return queue((transfer){from + comm->rank * size, to, size, 1, comm, stream, type});
}

int ncclBroadcast(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int root,
                  nccl_comm *comm, CUstream stream) {
    return queue((transfer){from, to, bytes_of(count, type), 1, comm, stream, type});
}

int ncclBcast(CUdeviceptr buffer, size_t count, int type, int root, nccl_comm *comm,
              CUstream stream) {
    return queue((transfer){buffer, buffer, bytes_of(count, type), 1, comm, stream, type});
}

int ncclSend(CUdeviceptr from, size_t count, int type, int peer, nccl_comm *comm, CUstream stream) {
    return queue((transfer){from, 0, bytes_of(count, type), 0, comm, stream, type});
}

int ncclRecv(CUdeviceptr to, size_t count, int type, int peer, nccl_comm *comm, CUstream stream) {
    return queue((transfer){0, to, bytes_of(count, type), 1, comm, stream, type});
}
// NOLINTEND(misc-unused-parameters)
