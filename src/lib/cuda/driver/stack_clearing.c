#include "lib/cuda/driver/stack_clearing.h"

#include "base/numbers.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>

enum { CLEARED_BYTES = 32 << 10, SPARED_BYTES = 12 << 10 /* for a signal handler */ };

_Thread_local bool ebb_stack_needs_clearing;

/* 0 on a stack that is not the thread's own, such as a coroutine's. */
static size_t bytes_below(uintptr_t address) {
    static _Thread_local void *lowest;
    static _Thread_local size_t size_bytes;
    static _Thread_local bool asked;
    pthread_attr_t attributes;
    if (!asked && pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &size_bytes);
        pthread_attr_destroy(&attributes);
    }
    asked = true;
    return address - (uintptr_t)lowest < size_bytes ? address - (uintptr_t)lowest : 0;
}

__attribute__((noinline)) void ebb_clear_stack(void) {
    size_t left_bytes = bytes_below((uintptr_t)__builtin_frame_address(0));
    ebb_stack_needs_clearing = false;
    if (left_bytes <= SPARED_BYTES)
        return;
    size_t size_bytes = EBB_MIN(left_bytes - SPARED_BYTES, CLEARED_BYTES);
    explicit_bzero(__builtin_alloca(size_bytes), size_bytes);
}
