#include "recipes.h"

#include "allocator.h"
#include "options.h"

#include <stdlib.h>

static void queue(const replayable_work *work) {
    const fold_arguments *a = &work->arguments;
    if (work->kind == FOLD_WORK)
        launch_fold(a, work->stream);
    else if (work->kind == FILL_WORK)
        CU(cuMemsetD32Async, a->out, a->salt, a->out_words, work->stream);
    else
        CU(cuMemcpyAsync, a->out, a->a, a->out_words * sizeof(uint32_t), work->stream);
}

static CUdeviceptr in_replay(CUdeviceptr address) {
    return (uintptr_t)ebb.ebb_replay_address(as_pointer(address));
}

static int replay_work(void *context) {
    replayable_work work = *(const replayable_work *)context;
    work.arguments.out = in_replay(work.arguments.out);
    work.arguments.a = in_replay(work.arguments.a);
    work.arguments.b = in_replay(work.arguments.b);
    queue(&work);
    return 0;
}

void run_replayable(const replayable_work *work, bool allocated) {
    bool offering = opt.recipes && ebb.attached;
    bool wanted = offering && ebb.ebb_cuda_op_offer_recipe();
    queue(work);
    if (offering && allocated) {
        ebb_access result = {as_pointer(work->arguments.out), EBB_WRITE};
        ebb.ebb_cuda_op_begin(
            &(ebb_cuda_op){NULL, NULL, stream_for_ebbtide(work->stream), &result, 1});
        ebb.ebb_cuda_op_end();
    }
    if (!wanted)
        return;
    replayable_work *kept = malloc(sizeof *kept);
    if (!kept)
        fatal("out of host memory");
    *kept = *work;
    ebb.ebb_cuda_op_set_recipe(&(ebb_recipe){replay_work, free, kept});
}
