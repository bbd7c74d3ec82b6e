/* A range of bytes, as an offset and a size. */
#ifndef EBB_PROTOCOL_EXTENT_H
#define EBB_PROTOCOL_EXTENT_H

#include <stdint.h>

/* A range of the arena. */
typedef struct {
    uint64_t offset_bytes, size_bytes;
} ebb_extent;

#endif
