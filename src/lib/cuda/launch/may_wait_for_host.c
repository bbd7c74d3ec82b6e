#include "lib/cuda/launch/may_wait_for_host.h"

#include "base/text.h"
#include "lib/cuda/device/thread_state.h"

static bool waits_for_a_value(const ebb_gpu_launch *launch) {
    return launch->kind == EBB_LAUNCH_TRANSFER &&
           (ebb_has_prefix(launch->name, "cuStreamWaitValue") ||
            ebb_has_prefix(launch->name, "cuStreamBatchMemOp"));
}

/* Another op since the last collective may have queued work that bypassed the interposer. */
static void note_collective(ebb_stream_tracker *tracker, ebb_stream_state *stream) {
    uint64_t after = stream->collectives.after;
    if (!after || stream->work_count > stream->collectives.work_count + 1)
        after = EBB_MAX(stream->opened_at - 1, stream->launched_at);
    ebb_tracker_add_host_dep(tracker, stream, false);
    stream->collectives.after = after;
    stream->collectives.work_count = stream->work_count;
}

/* A peer's stream may have host dependencies on its own GPU. A program that is on plan with one
 * stream pays for no fence between consecutive undeclared kernels. */
void ebb_gpu_op_note_launch(ebb_gpu *g, const ebb_gpu_launch *launch, bool operands_declared,
                            uint32_t entry) {
    ebb_stream_tracker *tracker = &g->sync.tracker;
    ebb_stream_state *stream = ebb_sync_stream_at(&g->sync, entry);
    if (!operands_declared && launch->kind != EBB_LAUNCH_TRANSFER) {
        bool alone = tracker->program_streams == 1 && g->session.runtime.workers.at[0]->on_plan;
        ebb_tracker_add_host_dep(tracker, stream, alone);
        ebb_use_times_add(&g->pending.undeclared_kernels, ebb_stream_bit(entry),
                          tracker->clock + 1);
    } else if (ebb_in_collective && ebb_collective_declares_buffers && stream->open_ops) {
        note_collective(tracker, stream);
    } else if (ebb_in_collective || waits_for_a_value(launch) ||
               (stream->key.context != g->sync.context && ebb_any_host_dep)) {
        ebb_tracker_add_host_dep(tracker, stream, false);
    } else if (stream->after_host_dep) {
        if (tracker->program_streams > 1 || !g->session.runtime.workers.at[0]->on_plan)
            ebb_tracker_fence_host_dep(tracker, stream);
        stream->after_host_dep = false;
        stream->collectives.after = 0;
    }
}
