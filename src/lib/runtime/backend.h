/* The interface between the runtime and a kind of memory (host or GPU). A backend reserves one
 * address range, whose pages are mapped onto numbered frames of fast memory. Each page also has its
 * own place in slow memory.
 *
 * Calls are serialized. A call that fails has logged the cause and lost no data. */
#ifndef EBB_LIB_RUNTIME_BACKEND_H
#define EBB_LIB_RUNTIME_BACKEND_H

#include "base/link_speed.h"

#include <stdbool.h>

/* Consecutive pages, and the frame for each. */
typedef struct {
    uint32_t first, count;
    const uint32_t *frames;
} ebb_pages;

typedef struct ebb_backend ebb_backend;
typedef struct ebb_copy ebb_copy;

struct ebb_backend {
    char *base;
    uint64_t reserved_bytes, page_bytes, alignment_bytes; /* the last two are powers of two */

    /* Whether mapping is cheap. If so, a planned copy also remaps the addresses, so an unreported
     * access is still correct, and a frame has one address at a time, so it counts once as
     * resident. If not, a swapped block's addresses stay on its frames, and a steady step maps
     * nothing. */
    bool remaps;

    /* A frame is allocated when first mapped. It may be mapped at several addresses. */
    bool (*map)(ebb_backend *self, ebb_pages pages);
    void (*unmap)(ebb_backend *self, uint32_t first, uint32_t count);

    /* Copies between the frames and slow memory, and maps the addresses onto the destination.
     * Synchronous, and safe against any earlier or concurrent access. */
    bool (*move)(ebb_backend *self, ebb_direction direction, ebb_pages pages);

    /* An asynchronous copy. It is ordered after all work so far, and is FIFO in each direction.
     * Work submitted after `await` is ordered after the copy. The frames are borrowed until
     * then. */
    ebb_copy *(*start)(ebb_backend *self, ebb_direction direction, ebb_pages pages);
    bool (*await)(ebb_backend *self, ebb_copy *copy);

    /* Optional, and only without `remaps`: a move in two halves, between which the pages may not be
     * used. The first gives NULL if these pages can only be moved by `move`. */
    ebb_copy *(*start_move)(ebb_backend *self, ebb_direction direction, ebb_pages pages);
    bool (*end_move)(ebb_backend *self, ebb_copy *copy);

    /* With those: leaves the pages where they were, in place of `end_move`; and how many pages slow
     * memory can take without growing, which is far slower than a copy. */
    void (*cancel_move)(ebb_backend *self, ebb_copy *copy);
    uint64_t (*slow_room)(ebb_backend *self);

    /* Only without `remaps`: waits for a swapped block's users, and maps its addresses onto slow
     * memory. */
    void (*expose)(ebb_backend *self, uint32_t first, uint32_t count);

    /* Optional: whether work that may never finish is using the page or its frame, so that moving
     * it would hang. Unmapping such a page is deferred until the work finishes. */
    bool (*is_busy)(ebb_backend *self, uint32_t page);

    /* Optional: as `unmap`, for pages that hold no block, and so may stay accessible. */
    void (*discard)(ebb_backend *self, uint32_t first, uint32_t count);

    /* Optional: what slow memory holds for these pages will not be read again. */
    void (*free_slow)(ebb_backend *self, uint32_t first, uint32_t count);
};

static inline void ebb_backend_discard(ebb_backend *backend, uint32_t first, uint32_t count) {
    (backend->discard ? backend->discard : backend->unmap)(backend, first, count);
}

static inline void ebb_backend_free_slow(ebb_backend *backend, uint32_t first, uint32_t end) {
    if (backend->free_slow && first < end)
        backend->free_slow(backend, first, end - first);
}

static inline bool ebb_backend_is_busy(ebb_backend *backend, uint32_t first, uint32_t count) {
    for (uint32_t i = 0; backend->is_busy && i < count; i++)
        if (backend->is_busy(backend, first + i))
            return true;
    return false;
}

#endif
