/* Hooks for the driver functions that copy or set memory. */
#include "lib/cuda/device/block_lookup.h"
#include "lib/cuda/device/process.h"
#include "lib/cuda/interpose/hooks.h"
#include "lib/cuda/tracking/peer_access.h"
#include "lib/cuda/tracking/pointer_tables.h"

/* Of two operands, the first is the destination. */
static ebb_gpu_launch describe(const ebb_hook *hook, const ebb_word *a) {
    ebb_gpu_launch launch = {.kind = EBB_LAUNCH_TRANSFER};
    size_t count = hook->count ? a[hook->count - 1] : 1, found = 0;
    count = hook->narrow_count ? (unsigned)count : count;
    for (unsigned left = hook->addresses | hook->arrays; left; left &= left - 1, found++) {
        const ebb_word *word = &a[__builtin_ctz(left)];
        launch.operands[found].bytes = hook->arrays ? (const void *)*word : word;
        launch.operands[found].size_bytes = hook->arrays ? count * hook->item_bytes : sizeof *word;
        launch.operands[found].is_direct_arg = hook->item_bytes <= sizeof *word;
    }
    if (found == 2) {
        launch.lists_destinations = true;
        launch.destinations = launch.operands[0].bytes;
        launch.destination_count = launch.destinations ? count : 0;
    }
    return launch;
}

CUresult ebb_on_transfer(const ebb_hook *hook, ebb_word *a) {
    ebb_gpu_launch launch = describe(hook, a);
    return ebb_hook_launch(hook, a, &launch);
}

static CUresult transfer_to(const ebb_hook *hook, ebb_word *a, const void *destinations,
                            size_t count) {
    ebb_gpu_launch launch = describe(hook, a);
    launch.lists_destinations = true;
    launch.destinations = destinations;
    launch.destination_count = count;
    return ebb_hook_launch(hook, a, &launch);
}

CUresult ebb_on_download(const ebb_hook *hook, ebb_word *a) {
    return transfer_to(hook, a, NULL, 0);
}

CUresult ebb_on_upload(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_tables_note_copy(a[0], a[1], a[2]);
    return result == CUDA_SUCCESS ? ebb_on_transfer(hook, a) : result;
}

CUresult ebb_on_copy_2d(const ebb_hook *hook, ebb_word *a) {
    const CUDA_MEMCPY2D *copy = (const CUDA_MEMCPY2D *)a[0];
    if (!copy)
        return ebb_on_transfer(hook, a);
    CUresult result = ebb_tables_note_copy_2d(copy);
    CUdeviceptr destinations[] = {copy->dstDevice, (uintptr_t)copy->dstHost};
    return result == CUDA_SUCCESS ? transfer_to(hook, a, destinations, 2) : result;
}

/* CUDA_MEMCPY3D_PEER differs only in using two reserved fields. */
CUresult ebb_on_copy_3d(const ebb_hook *hook, ebb_word *a) {
    const CUDA_MEMCPY3D *copy = (const CUDA_MEMCPY3D *)a[0];
    if (!copy)
        return ebb_on_transfer(hook, a);
    CUresult result = ebb_tables_note_copy_3d(copy);
    CUdeviceptr destinations[] = {copy->dstDevice, (uintptr_t)copy->dstHost};
    return result == CUDA_SUCCESS ? transfer_to(hook, a, destinations, 2) : result;
}

CUresult ebb_on_copy_3d_batch(const ebb_hook *hook, ebb_word *a) {
    const CUDA_MEMCPY3D_BATCH_OP *copies = (const CUDA_MEMCPY3D_BATCH_OP *)a[1];
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; result == CUDA_SUCCESS && copies && i < a[0]; i++)
        result = ebb_tables_note_batched_3d(&copies[i]);
    return result == CUDA_SUCCESS ? ebb_on_transfer(hook, a) : result;
}

CUresult ebb_on_copy_batch(const ebb_hook *hook, ebb_word *a) {
    const CUdeviceptr *targets = (const CUdeviceptr *)a[0], *sources = (const CUdeviceptr *)a[1];
    const size_t *sizes_bytes = (const size_t *)a[2];
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; result == CUDA_SUCCESS && targets && sources && sizes_bytes && i < a[3]; i++)
        result = ebb_tables_note_copy(targets[i], sources[i], sizes_bytes[i]);
    return result == CUDA_SUCCESS ? ebb_on_transfer(hook, a) : result;
}

/* The driver copies between any two GPUs for memory from cuMemAlloc. For mappings that the stream's
 * GPU cannot access, it does so only in a peer copy. */
static CUresult copy_between(const ebb_hook *hook, ebb_word *a, ebb_handler *otherwise) {
    ebb_gpu_set open = ebb_gpus_with_runtime();
    const ebb_gpu *to = open & (open - 1) ? ebb_gpu_that_allocated(a[0]) : NULL;
    const ebb_gpu *from = to ? ebb_gpu_that_allocated(a[1]) : NULL;
    if (!from)
        return otherwise(hook, a);
    ebb_gpu_launch launch = describe(hook, a);
    launch.name = hook->name;
    launch.stream = ebb_hook_stream(hook, a);
    launch.per_thread = hook->per_thread;
    CUresult result = ebb_launch_begin(&launch);
    if (result != CUDA_SUCCESS)
        return result;
    if (ebb_peers_allow(to, launch.device) && ebb_peers_allow(from, launch.device))
        result = ebb_forward(hook, a);
    else if (hook->stream == EBB_NO_STREAM && !hook->per_thread)
        result = ebb_cu.cuMemcpyPeer(a[0], to->sync.context, a[1], from->sync.context, a[2]);
    else
        result = ebb_cu.cuMemcpyPeerAsync(a[0], to->sync.context, a[1], from->sync.context, a[2],
                                          ebb_hook_explicit_stream(hook, a));
    ebb_launch_end(&launch);
    return result;
}

CUresult ebb_on_copy(const ebb_hook *hook, ebb_word *a) {
    return copy_between(hook, a, ebb_on_upload);
}

CUresult ebb_on_device_copy(const ebb_hook *hook, ebb_word *a) {
    return copy_between(hook, a, ebb_on_transfer);
}
