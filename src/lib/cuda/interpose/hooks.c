/* From the driver's argument lists to the gate, the allocator and the session. */
#include "lib/cuda/interpose/hooks.h"

#include "ebbtide/cuda.h"
#include "lib/cuda/device/gpu.h"
#include "lib/cuda/interpose/dlsym_hook.h"
#include "lib/cuda/interpose/driver_alloc.h"
#include "lib/cuda/launch/launch_hook.h"
#include "lib/cuda/tracking/graph_capture.h"
#include "lib/cuda/tracking/peer_access.h"
#include "lib/cuda/tracking/pointer_tables.h"

enum { PITCH_BYTES = 512 };

CUresult ebb_on_get_proc_address(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    void **function = (void **)a[1];
    if (result == CUDA_SUCCESS && function && *function)
        *function = ebb_driver_substitute((const char *)a[0], *function);
    return result;
}

CUresult ebb_on_init(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    if (result == CUDA_SUCCESS && ebb_the_caller == EBB_CALLER_NONE) {
        ebb_the_caller = EBB_CALLER_OURS; /* CUPTI calls cuInit as it starts */
        ebb_cuda_start(true);
        ebb_the_caller = EBB_CALLER_NONE;
    }
    return result;
}

static CUstream ebb_hook_stream(const ebb_hook *hook, const ebb_word *a) {
    return hook->stream == EBB_NO_STREAM ? NULL : (CUstream)a[hook->stream];
}

static CUstream ebb_hook_explicit_stream(const ebb_hook *hook, const ebb_word *a) {
    CUstream stream = ebb_hook_stream(hook, a);
    return stream || !hook->per_thread ? stream : CU_STREAM_PER_THREAD;
}

static CUresult ebb_hook_launch(const ebb_hook *hook, const ebb_word *a, ebb_gpu_launch *launch) {
    launch->name = hook->name;
    launch->stream = ebb_hook_stream(hook, a);
    launch->per_thread = hook->per_thread;
    CUresult result = ebb_launch_begin(launch);
    if (result != CUDA_SUCCESS)
        return result;
    result = ebb_forward(hook, a);
    ebb_launch_end(launch);
    return result;
}

CUresult ebb_on_launch(const ebb_hook *hook, ebb_word *a) {
    return ebb_hook_launch(hook, a,
                           &(ebb_gpu_launch){EBB_LAUNCH_KERNEL, .function = (void *)a[0],
                                             (void **)a[9], (void **)a[10]});
}

CUresult ebb_on_launch_cooperative(const ebb_hook *hook, ebb_word *a) {
    return ebb_hook_launch(
        hook, a, &(ebb_gpu_launch){EBB_LAUNCH_KERNEL, .function = (void *)a[0], (void **)a[9]});
}

/* A programmatic dependent launch starts before the previous kernel ends, and may miss what that
 * kernel writes through another address of the same page. This launches without that attribute. */
static CUresult launch_serialized(const ebb_hook *hook, ebb_word *a) {
    CUlaunchConfig config = *(const CUlaunchConfig *)a[0];
    CUlaunchAttribute *attributes = EBB_NEW(CUlaunchAttribute, config.numAttrs);
    for (unsigned i = 0; i < config.numAttrs; i++) {
        attributes[i] = config.attrs[i];
        if (attributes[i].id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            attributes[i].value.programmaticStreamSerializationAllowed = 0;
    }
    config.attrs = attributes;
    ebb_word words[EBB_WORDS] = {(ebb_word)&config, a[1], a[2], a[3]};
    CUresult result = ebb_forward(hook, words);
    free(attributes);
    return result;
}

CUresult ebb_on_launch_ex(const ebb_hook *hook, ebb_word *a) {
    const CUlaunchConfig *config = (const CUlaunchConfig *)a[0];
    if (!config)
        return ebb_forward(hook, a);
    ebb_gpu_launch launch = {EBB_LAUNCH_KERNEL,     hook->name,   config->hStream,
                             hook->per_thread,      (void *)a[1], (void **)a[2],
                             .extra = (void **)a[3]};
    CUresult result = ebb_launch_begin(&launch);
    if (result != CUDA_SUCCESS)
        return result;
    result = launch.after_reuse && config->numAttrs && config->attrs ? launch_serialized(hook, a)
                                                                     : ebb_forward(hook, a);
    ebb_launch_end(&launch);
    return result;
}

CUresult ebb_on_launch_graph(const ebb_hook *hook, ebb_word *a) {
    return ebb_hook_launch(hook, a, &(ebb_gpu_launch){.kind = EBB_LAUNCH_GRAPH});
}

CUresult ebb_on_unknown(const ebb_hook *hook, ebb_word *a) {
    return ebb_hook_launch(hook, a, &(ebb_gpu_launch){.kind = EBB_LAUNCH_UNKNOWN});
}

CUresult ebb_on_transfer(const ebb_hook *hook, ebb_word *a) {
    ebb_gpu_launch launch = {.kind = EBB_LAUNCH_TRANSFER};
    size_t count = hook->count ? a[hook->count - 1] : 1, found = 0;
    count = hook->narrow_count ? (unsigned)count : count;
    for (unsigned left = hook->addresses | hook->arrays; left; left &= left - 1, found++) {
        const ebb_word *word = &a[__builtin_ctz(left)];
        launch.operands[found].bytes = hook->arrays ? (const void *)*word : word;
        launch.operands[found].size_bytes = hook->arrays ? count * hook->item_bytes : sizeof *word;
        launch.operands[found].is_direct_arg = hook->item_bytes <= sizeof *word;
    }
    return ebb_hook_launch(hook, a, &launch);
}

CUresult ebb_on_upload(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_tables_note_copy(a[0], a[1], a[2]);
    return result == CUDA_SUCCESS ? ebb_on_transfer(hook, a) : result;
}

CUresult ebb_on_copy_2d(const ebb_hook *hook, ebb_word *a) {
    CUresult result = a[0] ? ebb_tables_note_copy_2d((const CUDA_MEMCPY2D *)a[0]) : CUDA_SUCCESS;
    return result == CUDA_SUCCESS ? ebb_on_transfer(hook, a) : result;
}

/* CUDA_MEMCPY3D_PEER differs only in using two reserved fields. */
CUresult ebb_on_copy_3d(const ebb_hook *hook, ebb_word *a) {
    CUresult result = a[0] ? ebb_tables_note_copy_3d((const CUDA_MEMCPY3D *)a[0]) : CUDA_SUCCESS;
    return result == CUDA_SUCCESS ? ebb_on_transfer(hook, a) : result;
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
    ebb_gpu_set open = ebb_the_cuda.running ? ebb_the_cuda.open : 0;
    const ebb_gpu *to = open & (open - 1) ? ebb_gpu_that_allocated(a[0]) : NULL;
    const ebb_gpu *from = to ? ebb_gpu_that_allocated(a[1]) : NULL;
    if (!from)
        return otherwise(hook, a);
    ebb_gpu_launch launch = {EBB_LAUNCH_TRANSFER, hook->name, ebb_hook_stream(hook, a),
                             hook->per_thread, .operands = {{a, 2 * sizeof *a, true}}};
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

static ebb_alloc_ordering ordering_of(const ebb_hook *hook, const ebb_word *a) {
    return (ebb_alloc_ordering){hook->stream != EBB_NO_STREAM, hook->per_thread,
                                ebb_hook_stream(hook, a)};
}

CUresult ebb_on_alloc(const ebb_hook *hook, ebb_word *a) {
    CUdeviceptr *address = (CUdeviceptr *)a[0];
    ebb_alloc_ordering ordering = ordering_of(hook, a);
    CUresult result;
    if (ebb_driver_mem_alloc(address, a[1], ordering, &result))
        return result;
    result = ebb_forward(hook, a);
    if (result == CUDA_SUCCESS && a[1])
        ebb_driver_mem_note_alloc(*address, a[1], ordering, true);
    return result;
}

CUresult ebb_on_alloc_pitch(const ebb_hook *hook, ebb_word *a) {
    CUdeviceptr *address = (CUdeviceptr *)a[0];
    size_t *pitch = (size_t *)a[1], own_pitch = ebb_round_up(a[2], PITCH_BYTES), size_bytes;
    ebb_alloc_ordering ordering = ordering_of(hook, a);
    CUresult result;
    if (pitch && !__builtin_mul_overflow(own_pitch, a[3], &size_bytes) &&
        ebb_driver_mem_alloc(address, size_bytes, ordering, &result)) {
        *pitch = own_pitch;
        return result;
    }
    result = ebb_forward(hook, a);
    if (result == CUDA_SUCCESS && pitch)
        ebb_driver_mem_note_alloc(*address, *pitch * a[3], ordering, true);
    return result;
}

CUresult ebb_on_alloc_other(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    if (result == CUDA_SUCCESS && a[1])
        ebb_driver_mem_note_alloc(*(const CUdeviceptr *)a[0], a[1], ordering_of(hook, a), false);
    return result;
}

CUresult ebb_on_alloc_pinned(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    if (result == CUDA_SUCCESS && a[1])
        ebb_note_pinned(*(const uintptr_t *)a[0], a[1]);
    return result;
}

CUresult ebb_on_free(const ebb_hook *hook, ebb_word *a) {
    CUresult result;
    return ebb_driver_mem_free(a[0], ordering_of(hook, a), &result) ? result : ebb_forward(hook, a);
}

CUresult ebb_on_create(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    const CUmemAllocationProp *kind = (const CUmemAllocationProp *)a[2];
    if (result == CUDA_SUCCESS && kind->location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        ebb_driver_mem_note_handle(kind->location.id, *(const ebb_vmm_handle *)a[0], a[1]);
    return result;
}

CUresult ebb_on_release(const ebb_hook *hook, ebb_word *a) {
    ebb_driver_mem_note_release(a[0]);
    return ebb_forward(hook, a);
}

CUresult ebb_on_export(const ebb_hook *hook, ebb_word *a) {
    return ebb_driver_mem_export(a[1], hook->name) ? ebb_forward(hook, a)
                                                   : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult ebb_on_tensor_map(const ebb_hook *hook, ebb_word *a) {
    ebb_driver_mem_note_tensor_map(a[__builtin_ctz(hook->addresses)]);
    return ebb_forward(hook, a);
}

/* A kernel that reads a texture is given no address, so scanning its arguments cannot find the
 * block. */
CUresult ebb_on_texture_object(const ebb_hook *hook, ebb_word *a) {
    const CUDA_RESOURCE_DESC *resource = (const CUDA_RESOURCE_DESC *)a[1];
    if (resource && resource->resType == CU_RESOURCE_TYPE_LINEAR)
        ebb_cuda_keep((const void *)(uintptr_t)resource->res.linear.devPtr);
    if (resource && resource->resType == CU_RESOURCE_TYPE_PITCH2D)
        ebb_cuda_keep((const void *)(uintptr_t)resource->res.pitch2D.devPtr);
    return ebb_forward(hook, a);
}

CUresult ebb_on_texture_reference(const ebb_hook *hook, ebb_word *a) {
    ebb_cuda_keep((const void *)a[2]);
    return ebb_forward(hook, a);
}

CUresult ebb_on_peer(const ebb_hook *hook, ebb_word *a) {
    CUdevice owner, peer;
    CUresult result = ebb_forward(hook, a);
    if (result != CUDA_SUCCESS)
        return result;
    if (!EBB_CU(cuCtxGetDevice_v2, &owner, (CUcontext)a[0]) ||
        !EBB_CU(cuCtxGetDevice_v2, &peer, NULL))
        return ebb_driver_last().result;
    ebb_gpu *g = ebb_gpu_for_device(owner);
    return g ? ebb_peers_grant(g, peer) : CUDA_SUCCESS;
}

/* We replace cuMemAllocAsync, so access granted to its pool must apply to our pages. */
CUresult ebb_on_pool_access(const ebb_hook *hook, ebb_word *a) {
    const CUmemAccessDesc *accesses = (const CUmemAccessDesc *)a[1];
    CUresult result = ebb_forward(hook, a);
    for (size_t i = 0; result == CUDA_SUCCESS && i < a[2]; i++)
        if (accesses[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE && accesses[i].flags)
            result = ebb_peers_grant_all(accesses[i].location.id);
    return result;
}

CUresult ebb_on_capture_begin(const ebb_hook *hook, ebb_word *a) {
    if (!ebb_capture_begin(ebb_hook_explicit_stream(hook, a)))
        return ebb_driver_alloc_error();
    CUresult result = ebb_forward(hook, a);
    if (result != CUDA_SUCCESS)
        ebb_capture_check_ended(ebb_hook_explicit_stream(hook, a), false);
    return result;
}

CUresult ebb_on_capture_end(const ebb_hook *hook, ebb_word *a) {
    CUresult result = ebb_forward(hook, a);
    ebb_capture_check_ended(ebb_hook_explicit_stream(hook, a), result == CUDA_SUCCESS);
    return result;
}

CUresult ebb_on_graph_node(const ebb_hook *hook, ebb_word *a) {
    ebb_the_cuda.built_graphs = true;
    return ebb_forward(hook, a);
}

CUresult ebb_on_stream_destroy(const ebb_hook *hook, ebb_word *a) {
    EBB_EACH_GPU (g, a[0] ? ebb_the_cuda.open : 0) {
        ebb_gpu_lock(g);
        ebb_sync_stream_destroyed(&g->sync, (CUstream)a[0],
                                  ebb_the_cuda.running && !g->captures.count);
        ebb_gpu_unlock(g);
    }
    return ebb_on_capture_end(hook, a);
}

CUresult ebb_on_unload(const ebb_hook *hook, ebb_word *a) {
    ebb_the_cuda.unloads++;
    return ebb_forward(hook, a);
}

/* A reset destroys the device's primary context. */
static CUresult end_context(const ebb_hook *hook, ebb_word *a, bool resetting) {
    EBB_EACH_GPU (g, ebb_the_cuda.open) {
        if (resetting ? g->primary && (CUdevice)a[0] == g->device
                      : (CUcontext)a[0] == g->sync.context) {
            ebb_gpu_close(g);
            continue;
        }
        ebb_gpu_lock(g);
        if (g->open)
            ebb_sync_drop_other_contexts(&g->sync, ebb_the_cuda.running && !g->captures.count);
        ebb_gpu_unlock(g);
    }
    return ebb_on_unload(hook, a);
}

CUresult ebb_on_context_destroy(const ebb_hook *hook, ebb_word *a) {
    return end_context(hook, a, false);
}

CUresult ebb_on_device_reset(const ebb_hook *hook, ebb_word *a) {
    return end_context(hook, a, true);
}
