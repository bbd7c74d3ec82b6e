/* ebbtide's C API for a framework with a CUDA allocator of its own. A program that uses cudaMalloc
 * or cudaMallocAsync needs none of it. A stream is a CUstream or cudaStream_t, where NULL is the
 * legacy stream of the block's device; a device is its ordinal. ebb_step marks the steps.
 *
 * Each device has its own budget, steps and place in the plan, from the first allocation on it.
 * Every function may be called from any thread. None needs a current context, and none
 * initialises CUDA. In a process where the library is not preloaded, a stream that it has been
 * given must not be destroyed. */
#ifndef EBBTIDE_CUDA_H
#define EBBTIDE_CUDA_H

#include "ebbtide.h"

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { EBB_CUDA_RECORDING = 1, EBB_CUDA_RUNNING = 2 };

/* Says, before the first allocation, that the framework will report its blocks. What it takes from
 * the driver is then its pool, and not blocks. Returns the flags above that hold, or 0 if there is
 * nothing to do. With EBB_CUDA_RUNNING, allocate through ebb_cuda_alloc. */
EBB_API unsigned ebb_cuda_attach(void);

typedef enum {
    EBB_CUDA_SERVED,
    EBB_CUDA_DECLINED,  /* use your own pool: a graph is being captured, or the device was reset */
    EBB_CUDA_EXHAUSTED, /* the budget or the device has no room */
} ebb_cuda_answer;

/* A block of size > 0, aligned to 512 bytes, for work that is queued on the stream from now on. */
EBB_API ebb_cuda_answer ebb_cuda_alloc(int device, size_t size_bytes, void *stream, void **block);

/* Work that is already queued on the block's streams may still use it. Returns its size, or 0 and
 * does nothing if it is not from ebb_cuda_alloc. */
EBB_API size_t ebb_cuda_free(void *block);

/* The size of the block from ebb_cuda_alloc that holds an address, or 0. `block` may be NULL. */
EBB_API size_t ebb_cuda_find(const void *address, void **block);

/* That block's device, or -1. */
EBB_API int ebb_cuda_device_of(const void *address);

/* Adds to a block's streams. If the stream is another device's, no plan swaps the block. */
EBB_API void ebb_cuda_use_on(const void *block, void *stream);

/* The block that holds this address is used in ways that no op or launch shows, so no plan
 * swaps it. Other memory is ignored. */
EBB_API void ebb_cuda_keep(const void *address);

/* For the recording: a block of the framework's own pool, and that pool's growth or shrinking. They
 * may be called under the pool's lock. */
EBB_API void ebb_cuda_note_alloc(int device, const void *block, size_t size_bytes, void *stream);
EBB_API void ebb_cuda_note_free(const void *block);
EBB_API void ebb_cuda_note_pool(int device, int64_t change_bytes);

typedef struct {
    const char *name;
    const char *site; /* where the program called it, as "train.py:12"; may be NULL */
    void *stream;     /* read only if it names a block; NULL is on the first block's device */
    const ebb_access *accesses;
    size_t count;
} ebb_cuda_op;

/* An op promises that the work which it queues uses no blocks but those that it names, that ops
 * inside it name, and that it allocates. Its work must end by itself: launch a kernel that waits
 * for later work outside any op. Do not wrap code of which you cannot promise this: outside ops,
 * each launch is an op and its arguments are searched for blocks; it also counts as using every
 * block that ebb_escape has been told of. An op that uses no block and queues nothing is not
 * recorded. A block that no op has named by a step's end is taken for a library's workspace, and
 * never swapped; so is one on another device than the stream. An op that works on several devices
 * names each one's blocks in an op inside it. The arguments are not kept. */
EBB_API void ebb_cuda_op_begin(const ebb_cuda_op *op);
EBB_API void ebb_cuda_op_end(void);

/* As ebb_op_offer_recipe and ebb_op_set_recipe, for an op that works on one stream of one device.
 * Its replay queues the same work on that stream, and need not wait for it; the device's context is
 * current. No op on a per-thread stream is replayed, nor any once a stream has waited for a value
 * in memory. */
EBB_API int ebb_cuda_op_offer_recipe(void);
EBB_API void ebb_cuda_op_set_recipe(const ebb_recipe *recipe);

/* Whether ops must name their results, which tells those from libraries' workspaces. A plan that is
 * being followed knows them apart already. */
EBB_API int ebb_cuda_wants_results(void);

typedef enum {
    EBB_CUDA_FOREIGN,   /* code that the op's promise does not cover, such as a user's hook */
    EBB_CUDA_OWN,       /* the op's own, as is assumed without a callback */
    EBB_CUDA_OWN_PLAIN, /* the same, and the op's tensors are sure to have no hidden parts */
} ebb_cuda_origin;

/* For a framework whose ops can call back into the program. At each launch inside an op, the
 * launching thread calls `origin`, which says whose code is running and must not call ebbtide or
 * CUDA. Set it before the first op. */
EBB_API void ebb_cuda_set_origin_callback(ebb_cuda_origin (*origin)(void));

/* ebb_step ends a step on the devices that the calling thread has worked on since its last. If
 * there are none, it is for those that no other thread marks. This names a device for the thread's
 * next ebb_step, which then leaves alone the others that have ever been named. */
EBB_API void ebb_cuda_end_step_on(int device);

typedef struct {
    int device;              /* -1 before its first block */
    uint64_t reserved_bytes; /* of device memory, for the blocks from ebb_cuda_alloc */
    uint64_t limit_bytes;    /* on that */
} ebb_cuda_usage;

/* Cheap enough to call after each allocation. The second is for the first device to be used. */
EBB_API void ebb_cuda_get_usage_on(int device, ebb_cuda_usage *usage);
EBB_API void ebb_cuda_get_usage(ebb_cuda_usage *usage);

/* Gives the driver back the pages that hold no block and that no plan is using, on every
 * device. */
EBB_API void ebb_cuda_trim(void);

#ifdef __cplusplus
}
#endif

#endif
