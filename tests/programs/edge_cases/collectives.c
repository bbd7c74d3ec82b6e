/* Cases that use the framework API and the NCCL double. $COLLECTIVE names the call, and with
 * $SURPRISE it is made only in the fourth step. */
#include "doubles/nccl/nccl.h"
#include "edge_cases.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS = 6, WEIGHTS = 4, RANKS = 2, SHARE = BLOCK_BYTES / RANKS };

static nccl_comm *comm;

/* Afterwards `to` holds what `from` does. */
static void copy_by(const char *call, CUdeviceptr from, CUdeviceptr to, CUstream s) {
    if (strcmp(call, "AllReduce") == 0) {
        OK(ncclAllReduce(from, to, BLOCK_BYTES, NCCL_BYTE, NCCL_MAX, comm, s));
    } else if (strcmp(call, "dlsym") == 0) {
        void *library = dlopen("libnccl-double.so", RTLD_NOW);
        __typeof__(ncclAllReduce) *found = dlsym(library, "ncclAllReduce");
        OK(found(from, to, BLOCK_BYTES, NCCL_BYTE, NCCL_MAX, comm, s));
    } else if (strcmp(call, "Reduce") == 0) {
        OK(ncclReduce(from, to, BLOCK_BYTES, NCCL_BYTE, NCCL_MAX, 0, comm, s));
    } else if (strcmp(call, "Broadcast") == 0) {
        OK(ncclBroadcast(from, to, BLOCK_BYTES, NCCL_BYTE, 0, comm, s));
    } else if (strcmp(call, "AllGather") == 0) {
        OK(ncclAllGather(from, to, SHARE, NCCL_BYTE, comm, s));
    } else if (strcmp(call, "AlltoAll") == 0) {
        OK(ncclAlltoAll(from, to, SHARE, NCCL_BYTE, comm, s));
    } else if (strcmp(call, "Gather") == 0) {
        OK(ncclGather(from, to, SHARE, NCCL_BYTE, 0, comm, s));
    } else if (strcmp(call, "ReduceScatter") == 0) {
        OK(ncclReduceScatter(from, to, SHARE, NCCL_BYTE, NCCL_MAX, comm, s));
        OK(ncclReduceScatter(from, to + SHARE, SHARE, NCCL_BYTE, NCCL_MAX, comm, s));
    } else if (strcmp(call, "Scatter") == 0) {
        OK(ncclScatter(from, to, SHARE, NCCL_BYTE, 0, comm, s));
        OK(ncclScatter(from, to + SHARE, SHARE, NCCL_BYTE, 0, comm, s));
    } else {
        EXPECT(strcmp(call, "Send") == 0);
        OK(ncclSend(from, BLOCK_BYTES, NCCL_BYTE, 1, comm, s));
        OK(ncclRecv(to, BLOCK_BYTES, NCCL_BYTE, 1, comm, s));
    }
}

static void follow(CUstream waiter, CUstream stream) {
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuEventRecord(event, stream));
    OK(cuStreamWaitEvent(waiter, event, 0));
    OK(cuEventDestroy(event));
}

static void use_all(const CUdeviceptr *weights, uint32_t first, uint32_t end) {
    for (uint32_t i = first; i < end; i++)
        use("weight", weights[i], i);
}

/* The two buffers lie idle, as far as ops show, for most of a step; and the group stays open while
 * other ops run. */
static void collective(void) {
    const char *call = getenv("COLLECTIVE") ? getenv("COLLECTIVE") : "AllReduce";
    CUstream side = new_stream();
    CUdeviceptr weights[WEIGHTS];
    OK(ncclCommInitRank(&comm, RANKS, (nccl_id){""}, 0));
    for (uint32_t i = 0; i < WEIGHTS; i++)
        weights[i] = make(i);
    for (uint32_t step = 0; step < STEPS; step++) {
        bool calling = strcmp(call, "none") != 0 && (!getenv("SURPRISE") || step == 3);
        CUdeviceptr from = make(100 + step), to = make(200);
        use_all(weights, 0, WEIGHTS / 2);
        follow(side, NULL);
        OK(ncclGroupStart());
        if (calling)
            copy_by(call, from, to, side);
        use_all(weights, WEIGHTS / 2, WEIGHTS - 1);
        OK(ncclGroupEnd());
        use_all(weights, WEIGHTS - 1, WEIGHTS);
        follow(NULL, side);
        use("from", from, 100 + step);
        use("to", to, calling ? 100 + step : 200);
        give(from);
        give(to);
        ebb_step();
    }
}

/* Only the call tells that the side stream uses the block. */
static void freed_in_flight(void) {
    CUstream side = new_stream();
    OK(ncclCommInitRank(&comm, RANKS, (nccl_id){""}, 0));
    CUdeviceptr block = make(1);
    follow(side, NULL);
    OK(ncclBcast(block, BLOCK_BYTES, NCCL_BYTE, 0, comm, side));
    if (ebb_cuda_find((void *)(uintptr_t)block, NULL))
        give(block);
    use("next", make(2), 2);
}

static void registered(void) {
    CUdeviceptr ours = make(1), drivers;
    void *handle;
    OK(cuMemAlloc(&drivers, BLOCK_BYTES));
    OK(ncclCommRegister(NULL, ours, BLOCK_BYTES, &handle));
    EXPECT(!handle);
    OK(ncclCommRegister(NULL, drivers, BLOCK_BYTES, &handle));
    EXPECT((uintptr_t)handle == drivers);
    EXPECT(ncclCommWindowRegister(NULL, ours, BLOCK_BYTES, &handle, 0) == NCCL_INVALID_USAGE);
    OK(ncclCommWindowRegister(NULL, drivers, BLOCK_BYTES, &handle, 0));
}

const edge_case collective_cases[] = {
    {"collective", collective},
    {"freed-in-flight", freed_in_flight},
    {"registered", registered},
    {0},
};
