/* What the runtime needs of a device. It reserves one range of addresses, whose pages are mapped
 * onto numbered frames of fast memory. Each page also has a place of its own in slow memory.
 *
 * Calls come one at a time. A call that fails has said why, and has lost nothing. */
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

    /* Whether mapping is cheap. If so, a planned copy takes the addresses along, so that an access
     * which we miss is still right, and a frame has one address at a time, so that it is counted
     * once as resident. If not, a window stays on its frames, and a steady step maps nothing. */
    bool remaps;

    /* Frames come into being when first mapped. A frame may be mapped at several addresses. */
    bool (*map)(ebb_backend *self, ebb_pages pages);
    void (*unmap)(ebb_backend *self, uint32_t first, uint32_t count);

    /* Copies between the frames and slow memory, and maps the addresses onto the destination. It
     * has ended on return, and is safe against any access, before or meanwhile. */
    bool (*move)(ebb_backend *self, ebb_direction way, ebb_pages pages);

    /* A planned copy: it begins after the work so far, and is first in, first out each way. Work
     * that comes after `await` comes after the copy. The frames are borrowed until then. */
    ebb_copy *(*start)(ebb_backend *self, ebb_direction way, ebb_pages pages);
    bool (*await)(ebb_backend *self, ebb_copy *copy);

    /* Only without `remaps`: waits for its users, and maps an absent window onto its copy. */
    void (*expose)(ebb_backend *self, uint32_t first, uint32_t count);

    /* Optional: whether work that may never end is using the page or its frame, so that moving it
     * would hang. Unmapping such a page is put off until the work has ended. */
    bool (*is_busy)(ebb_backend *self, uint32_t page);
};

static inline bool ebb_backend_is_busy(ebb_backend *backend, uint32_t first, uint32_t count) {
    for (uint32_t i = 0; backend->is_busy && i < count; i++)
        if (backend->is_busy(backend, first + i))
            return true;
    return false;
}

#endif
