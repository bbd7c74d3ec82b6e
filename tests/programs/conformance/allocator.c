#include "allocator.h"

#include "options.h"

#include <dlfcn.h>

enum { MOST_CACHED = 4096 };

ebbtide ebb;

/* Our pool: freed blocks wait for a request of the same size on the same stream. */
static allocation cached[MOST_CACHED];
static size_t cached_count;

void open_allocator(void) {
    if (!opt.framework || !dlsym(RTLD_DEFAULT, "ebb_step"))
        return;
#define FIND(name)                                                                                 \
    ebb.name = dlsym(RTLD_DEFAULT, #name);                                                         \
    if (!ebb.name)                                                                                 \
        fatal("libebbtide.so has no " #name);
    EBBTIDE_FUNCTIONS(FIND)
    ebb.attached = ebb.ebb_cuda_attach();
    if (opt.recipes)
        ebb.ebb_use_recipes();
}

void *stream_for_ebbtide(CUstream stream) {
    return !stream && opt.per_thread ? CU_STREAM_PER_THREAD : stream;
}

static CUdeviceptr take_from_pool(size_t size, CUstream stream) {
    CUdeviceptr address;
    for (size_t i = cached_count; i--;)
        if (cached[i].size == size && cached[i].stream == stream) {
            address = cached[i].address;
            cached[i] = cached[--cached_count];
            return address;
        }
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CU(cuThreadExchangeStreamCaptureMode, &mode);
    CU(cuMemAlloc_v2, &address, size);
    CU(cuThreadExchangeStreamCaptureMode, &mode);
    if (ebb.attached)
        ebb.ebb_cuda_note_pool(0, (int64_t)size);
    return address;
}

static void give_to_driver(const allocation *block) {
    CU(cuMemFree_v2, block->address);
    if (ebb.attached)
        ebb.ebb_cuda_note_pool(0, -(int64_t)block->size);
}

allocation allocate(size_t size, CUstream stream) {
    allocation made = {.size = size, .stream = stream};
    if (ebb.attached & EBB_CUDA_RUNNING) {
        void *block;
        ebb_cuda_answer answer = ebb.ebb_cuda_alloc(0, size, stream_for_ebbtide(stream), &block);
        if (answer == EBB_CUDA_EXHAUSTED)
            fatal("ebb_cuda_alloc has no room for %zu bytes", size);
        if (answer == EBB_CUDA_SERVED)
            return (allocation){(uintptr_t)block, size, stream, true};
    }
    if (opt.framework)
        made.address = take_from_pool(size, stream);
    else if (opt.async)
        CU(cuMemAllocAsync, &made.address, size, stream);
    else
        CU(cuMemAlloc_v2, &made.address, size);
    if (ebb.attached)
        ebb.ebb_cuda_note_alloc(0, as_pointer(made.address), size, stream_for_ebbtide(stream));
    return made;
}

/* ebbtide knows a block's streams, and cuMemFree waits for the device. */
bool release_needs_order(const allocation *block) {
    return opt.framework ? !block->served : opt.async;
}

void release(const allocation *block) {
    if (block->served) {
        size_t size = ebb.ebb_cuda_free(as_pointer(block->address));
        if (size < block->size)
            fatal("ebb_cuda_free gave %zu for a block of %zu bytes", size, block->size);
        return;
    }
    if (ebb.attached)
        ebb.ebb_cuda_note_free(as_pointer(block->address));
    if (opt.async)
        CU(cuMemFreeAsync, block->address, block->stream);
    else if (opt.framework && cached_count < MOST_CACHED)
        cached[cached_count++] = *block;
    else
        give_to_driver(block);
}

void close_allocator(void) {
    while (cached_count)
        give_to_driver(&cached[--cached_count]);
}
