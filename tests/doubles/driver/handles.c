/* The table from opaque handles to the double's objects. */
#include "entry_points.h"

static ebb_tree objects; /* (handle, object) */

/* Not a valid address, so that the argument scan never mistakes a handle for a block. */
static uint64_t first_handle(dbl_kind kind) {
    return (uint64_t)(0x100 + kind) << 48;
}

void *dbl_handle_new(dbl_kind kind, void *object) {
    static uint64_t made;
    uint64_t handle = first_handle(kind) + 16 * ++made;
    ebb_tree_insert(&objects, (ebb_pair){handle, (uintptr_t)object});
    dbl_count.records++;
    return dbl_pointer(handle);
}

void *dbl_handle_next(dbl_kind kind, void **handle) {
    uint64_t from = *handle ? (uintptr_t)*handle + 1 : first_handle(kind);
    ebb_pair found;
    if (!ebb_tree_ceiling(&objects, (ebb_pair){from, 0}, &found) ||
        found.first >> 48 != first_handle(kind) >> 48)
        return NULL;
    *handle = dbl_pointer(found.first);
    return dbl_pointer(found.second);
}

void *dbl_handle_find(dbl_kind kind, const void *handle) {
    ebb_pair found;
    if ((uintptr_t)handle >> 48 != first_handle(kind) >> 48 ||
        !ebb_tree_ceiling(&objects, (ebb_pair){(uintptr_t)handle, 0}, &found))
        return NULL;
    return found.first == (uintptr_t)handle ? dbl_pointer(found.second) : NULL;
}

void dbl_handle_drop(const void *handle) {
    ebb_pair found;
    if (ebb_tree_ceiling(&objects, (ebb_pair){(uintptr_t)handle, 0}, &found))
        ebb_tree_remove(&objects, found);
    dbl_count.records--;
}
