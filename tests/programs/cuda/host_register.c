/* host_register HOW: a host block is registered with the driver double, and carries other bytes to
 * the GPU and back in each step of a training on the host. It exits with 1 if a byte is wrong.
 *   resident   the block is in memory when it is registered
 *   away       it is on disk, and lent there
 *   all        so are all the weights, which are more than the budget
 *   shared     the GPU has memory of its own, so a bare budget is meant for that */
#include "../training.h"

#include <cuda.h>

enum { STEPS = 8, STAGE_BYTES = 3 * LAYER_BYTES };

static char returned[STAGE_BYTES];

/* The double's pinned memory stands in for the GPU's own, where that is not wanted. */
static CUdeviceptr open_device(bool allocating) {
    CUcontext context;
    CUdeviceptr memory;
    REQUIRE(!cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
    if (allocating)
        REQUIRE(!cuMemAlloc(&memory, STAGE_BYTES));
    else
        REQUIRE(!cuMemHostAlloc((void **)&memory, STAGE_BYTES, 0));
    return memory;
}

static void carry(char *stage, CUdeviceptr memory, int value) {
    ebb_op_begin("stage", &(ebb_access){stage, EBB_WRITE}, 1);
    memset(stage, value, STAGE_BYTES);
    ebb_op_end();
    REQUIRE(!cuMemcpyAsync(memory, (CUdeviceptr)stage, STAGE_BYTES, NULL));
    REQUIRE(!cuMemcpy((CUdeviceptr)returned, memory, STAGE_BYTES) && !cuCtxSynchronize());
    REQUIRE(is_all(returned, STAGE_BYTES, value));
}

int main(int argc, char **argv) {
    const char *how = argc > 1 ? argv[1] : "";
    bool away = strcmp(how, "away") == 0, all = strcmp(how, "all") == 0;
    bool shared = strcmp(how, "shared") == 0;
    char *stage = filled(STAGE_BYTES, 0);
    make_weights();
    CUdeviceptr memory = open_device(shared);
    if (away)
        ebb_lend(stage, STAGE_BYTES);
    name_in_op(stage);
    REQUIRE(!cuMemHostRegister(stage, STAGE_BYTES, 0));
    REQUIRE(cuMemHostRegister(stage, 1, 0) == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    for (int i = 0; all && i < LAYERS; i++)
        REQUIRE(!cuMemHostRegister(weights[i], LAYER_BYTES, 0));
    for (int step = 0; step < STEPS; step++) {
        carry(stage, memory, 100 + step);
        train(step, NULL);
    }
    for (int i = 0; (all || shared) && i < LAYERS; i++)
        REQUIRE(!is_on_disk(weights[i]));
    REQUIRE(!cuMemHostUnregister(stage));
    if (away)
        ebb_take_back(stage, STAGE_BYTES);
    train(STEPS, NULL);
    puts(is_on_disk(stage) ? "on disk" : "in memory");
    return 0;
}
