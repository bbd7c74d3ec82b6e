/* Host memory that the program registers. The driver pins its pages, and the GPU goes on using
 * those wherever their address leads later. So any of it that lies in a host block is lent
 * meanwhile.
 *
 * Pageable memory needs nothing: the driver copies it through a buffer of its own, with the CPU. */
#include "base/memory.h"
#include "cuda/hooks.h"
#include "ebbtide/ebbtide.h"

#include <pthread.h>

typedef struct {
    const void *address;
    size_t size_bytes;
} registration;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static EBB_VEC(registration) registered; /* since unregistering gives no size */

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

CUresult ebb_on_host_register(const ebb_hook *hook, ebb_word *a) {
    registration wanted = {(const void *)a[0], a[1]};
    ebb_lend_to_device(wanted.address, wanted.size_bytes);
    CUresult result = ebb_forward(hook, a);
    if (result == CUDA_SUCCESS)
        remember(wanted);
    else
        ebb_take_back(wanted.address, wanted.size_bytes);
    return result;
}

/* It is forgotten first, since another thread may register the address as soon as it is free. */
CUresult ebb_on_host_unregister(const ebb_hook *hook, ebb_word *a) {
    registration known = forget((const void *)a[0]);
    CUresult result = ebb_forward(hook, a);
    if (known.size_bytes && result == CUDA_SUCCESS)
        ebb_take_back(known.address, known.size_bytes);
    else if (known.size_bytes)
        remember(known);
    return result;
}
