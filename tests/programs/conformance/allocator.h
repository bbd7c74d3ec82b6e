/* The conformance program's device memory: from the driver, its own pool, or ebbtide. */
#ifndef CONFORMANCE_ALLOCATOR_H
#define CONFORMANCE_ALLOCATOR_H

#include "driver.h"

#include <ebbtide/cuda.h>
#include <stdbool.h>

#define EBBTIDE_FUNCTIONS(X)                                                                       \
    X(ebb_step)                                                                                    \
    X(ebb_use_recipes)                                                                             \
    X(ebb_replay_address)                                                                          \
    X(ebb_cuda_op_offer_recipe)                                                                    \
    X(ebb_cuda_op_set_recipe)                                                                      \
    X(ebb_cuda_attach)                                                                             \
    X(ebb_cuda_alloc)                                                                              \
    X(ebb_cuda_free)                                                                               \
    X(ebb_cuda_use_on)                                                                             \
    X(ebb_cuda_note_alloc)                                                                         \
    X(ebb_cuda_note_free)                                                                          \
    X(ebb_cuda_note_pool)                                                                          \
    X(ebb_cuda_op_begin)                                                                           \
    X(ebb_cuda_op_end)

typedef struct {
#define MEMBER(name) __typeof__(name) *(name);
    EBBTIDE_FUNCTIONS(MEMBER)
#undef MEMBER
    unsigned attached; /* 0 unless we are a framework under ebbtide */
} ebbtide;

extern ebbtide ebb;

void open_allocator(void);
void close_allocator(void); /* once the device is idle */

typedef struct {
    CUdeviceptr address;
    size_t size;
    CUstream stream; /* on which it may be used at once */
    bool served;     /* by ebbtide */
} allocation;

allocation allocate(size_t size, CUstream stream);

/* Whether a release must come after the work of other streams, by the order of its own stream. */
bool release_needs_order(const allocation *block);
void release(const allocation *block);

static inline void *as_pointer(CUdeviceptr address) {
    return (void *)(uintptr_t)address;
}

/* In ebbtide's API, NULL is always the legacy stream. */
void *stream_for_ebbtide(CUstream stream);

#endif
