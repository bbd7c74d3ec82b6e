/* Hooks for cuMemHostRegister and cudaHostRegister. The GPU keeps using the registered physical
 * pages even if their address is remapped, so a host block is pinned while it is registered.
 *
 * Pageable memory needs nothing: the driver copies it through a staging buffer, with the CPU. */
#include "base/alloc.h"
#include "base/symbol_redirect.h"
#include "lib/cuda/driver/real_symbols.h"
#include "lib/cuda/interpose/hooks.h"
#include "lib/cuda/tracking/pointer_tables.h"
#include "lib/session/host_pins.h"

#include <pthread.h>

typedef struct {
    const void *address;
    size_t size_bytes;
} registration;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static EBB_VEC(registration) registered; /* because unregistering passes no size */

static void remember(registration one) {
    pthread_mutex_lock(&lock);
    EBB_PUSH(registered, one);
    pthread_mutex_unlock(&lock);
}

/* Its size is 0 if there is none. */
static registration forget(const void *address) {
    registration found = {address, 0};
    pthread_mutex_lock(&lock);
    for (size_t i = registered.count; !found.size_bytes && i-- > 0;)
        if (registered.at[i].address == address) {
            found = registered.at[i];
            registered.at[i] = registered.at[--registered.count];
        }
    pthread_mutex_unlock(&lock);
    return found;
}

/* The driver's and the CUDA runtime's functions have the same signatures, and return 0 on
 * success. */
typedef int register_call(const void *address, size_t size_bytes, unsigned flags);
typedef int unregister_call(const void *address);

static int pin_and_register(register_call *real, registration wanted, unsigned flags) {
    ebb_host_pin_for_device(wanted.address, wanted.size_bytes);
    int result = real(wanted.address, wanted.size_bytes, flags);
    if (result != 0) {
        ebb_host_unpin(wanted.address, wanted.size_bytes);
        return result;
    }
    remember(wanted);
    ebb_note_pinned((uintptr_t)wanted.address, wanted.size_bytes);
    return 0;
}

/* The entry is removed first, since another thread may register the address as soon as it is
 * free. */
static int unregister_and_unpin(unregister_call *real, const void *address) {
    registration known = forget(address);
    int result = real(address);
    if (known.size_bytes && result == 0)
        ebb_host_unpin(known.address, known.size_bytes);
    else if (known.size_bytes)
        remember(known);
    return result;
}

CUresult ebb_on_host_register(const ebb_hook *hook, ebb_word *a) {
    registration wanted = {(const void *)a[0], a[1]};
    return (CUresult)pin_and_register((register_call *)hook->real, wanted, (unsigned)a[2]);
}

CUresult ebb_on_host_unregister(const ebb_hook *hook, ebb_word *a) {
    return (CUresult)unregister_and_unpin((unregister_call *)hook->real, (const void *)a[0]);
}

static register_call runtime_register;
static unregister_call runtime_unregister;

static ebb_redirection runtime[] = {{"cudaHostRegister", (void *)runtime_register, NULL},
                                    {"cudaHostUnregister", (void *)runtime_unregister, NULL}};

static int runtime_register(const void *address, size_t size_bytes, unsigned flags) {
    return pin_and_register((register_call *)runtime[0].real, (registration){address, size_bytes},
                            flags);
}

static int runtime_unregister(const void *address) {
    return unregister_and_unpin((unregister_call *)runtime[1].real, address);
}

/* Without LD_PRELOAD we do not see driver calls, but a plan for the host may still run. A framework
 * has loaded its CUDA runtime before it loads this library. */
__attribute__((constructor)) static void redirect_cuda_runtime(void) {
    if (!ebb_is_preloaded())
        ebb_redirect(runtime, EBB_LENGTH(runtime));
}
