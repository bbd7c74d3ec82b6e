/* The description of a wrapped driver function, and the handlers that run in its place. Every such
 * function takes only integers and pointers, so one wrapper that forwards sixteen words fits them
 * all. Words that the caller did not pass are never used. */
#ifndef EBB_LIB_CUDA_INTERPOSE_HOOKS_H
#define EBB_LIB_CUDA_INTERPOSE_HOOKS_H

#include "lib/cuda/launch/prepare_launch.h"

#include <stdint.h>

typedef uintptr_t ebb_word;
enum { EBB_WORDS = 16, EBB_NO_STREAM = -1 };

typedef struct ebb_hook ebb_hook;
typedef CUresult ebb_handler(const ebb_hook *hook, ebb_word *words);

struct ebb_hook {
    const char *name;
    void *wrapper;
    ebb_handler *handle;
    bool per_thread;    /* a NULL stream means the per-thread stream */
    int stream;         /* the index of the stream argument */
    unsigned addresses; /* a bit for each argument that is a device address */
    unsigned arrays;    /* the same, for pointers to structs or to addresses */
    size_t item_bytes;  /* the size of each of those */
    int count;          /* 1 + the index of the count argument; 0 for one item */
    bool narrow_count;  /* the count is an unsigned int */
    void *_Atomic real;
};

typedef CUresult ebb_driver_function(ebb_word, ebb_word, ebb_word, ebb_word, ebb_word, ebb_word,
                                     ebb_word, ebb_word, ebb_word, ebb_word, ebb_word, ebb_word,
                                     ebb_word, ebb_word, ebb_word, ebb_word);

/* Calls the real function. */
static inline CUresult ebb_forward(const ebb_hook *hook, const ebb_word *a) {
    return ((ebb_driver_function *)hook->real)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8],
                                               a[9], a[10], a[11], a[12], a[13], a[14], a[15]);
}

static inline CUstream ebb_hook_stream(const ebb_hook *hook, const ebb_word *a) {
    return hook->stream == EBB_NO_STREAM ? NULL : (CUstream)a[hook->stream];
}

/* The same, but the per-thread stream is never NULL. */
static inline CUstream ebb_hook_explicit_stream(const ebb_hook *hook, const ebb_word *a) {
    CUstream stream = ebb_hook_stream(hook, a);
    return stream || !hook->per_thread ? stream : CU_STREAM_PER_THREAD;
}

/* Calls a function that queues work, once the blocks that it uses are ready. */
static inline CUresult ebb_hook_launch(const ebb_hook *hook, const ebb_word *a,
                                       ebb_gpu_launch *launch) {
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

/* These run even when nothing is being recorded or allocated on a GPU. */
ebb_handler ebb_on_get_proc_address, ebb_on_host_register, ebb_on_host_unregister, ebb_on_init;

ebb_handler ebb_on_launch, ebb_on_launch_cooperative, ebb_on_launch_ex, ebb_on_launch_graph,
    ebb_on_transfer, ebb_on_upload, ebb_on_download, ebb_on_copy, ebb_on_device_copy,
    ebb_on_copy_2d, ebb_on_copy_3d, ebb_on_copy_3d_batch, ebb_on_copy_batch, ebb_on_unknown;
ebb_handler ebb_on_alloc, ebb_on_alloc_pitch, ebb_on_alloc_other, ebb_on_alloc_pinned, ebb_on_free,
    ebb_on_handle_create, ebb_on_handle_release, ebb_on_export, ebb_on_peer, ebb_on_pool_access;
ebb_handler ebb_on_event_record, ebb_on_event_wait, ebb_on_wait_value, ebb_on_host_dep;
ebb_handler ebb_on_tensor_map, ebb_on_texture_object, ebb_on_texture_reference;
ebb_handler ebb_on_address_range, ebb_on_pointer_attribute, ebb_on_pointer_attributes;
ebb_handler ebb_on_capture_begin, ebb_on_capture_end, ebb_on_graph_node, ebb_on_stream_destroy,
    ebb_on_unload, ebb_on_context_destroy, ebb_on_device_reset;

#endif
