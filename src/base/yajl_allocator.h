/* Allocation callbacks for the JSON library yajl, which does not check for NULL. These exit with a
 * message instead of returning it. */
#ifndef EBB_BASE_YAJL_ALLOCATOR_H
#define EBB_BASE_YAJL_ALLOCATOR_H

#include "base/alloc.h"

#include <yajl/yajl_common.h>

static inline void *ebb_json_resize(void *context, void *items, size_t size) {
    (void)context;
    return ebb_realloc(items, size);
}

static inline void *ebb_json_allocate(void *context, size_t size) {
    return ebb_json_resize(context, NULL, size);
}

static inline void ebb_json_release(void *context, void *items) {
    (void)context;
    free(items);
}

#define EBB_YAJL_ALLOCATOR                                                                         \
    (&(yajl_alloc_funcs){ebb_json_allocate, ebb_json_resize, ebb_json_release, NULL})

#endif
