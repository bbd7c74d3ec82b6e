/* Pinning host blocks. A pinned page is neither moved nor write-protected, so background I/O, a
 * device or the kernel can use it safely. */
#ifndef EBB_LIB_SESSION_HOST_PINS_H
#define EBB_LIB_SESSION_HOST_PINS_H

#include "lib/session/host_session.h"

/* Whether an address is in the host runtime's range. Safe at any time; it starts nothing. */
static inline bool ebb_is_host_block_address(const void *address) {
    uintptr_t reserved_bytes = ebb_the_host.reserved_bytes; /* set after the base */
    return (uintptr_t)address - ebb_the_host.base < reserved_bytes;
}

/* Records the blocks that are pinned in fast memory now, so that a plan leaves room for them. */
void ebb_host_record_resident_pins(ebb_host_session *session);

static inline uint64_t ebb_host_offset_of(const ebb_host_session *s, const void *address) {
    return (uintptr_t)address - s->base;
}

/* These do the host's part of ebb_lend, ebb_lend_to_device, ebb_take_back and ebb_escape. They
 * ignore memory that is not in a block. */
void ebb_host_pin(const void *address, size_t size_bytes, bool in_op);
void ebb_host_pin_for_device(const void *address, size_t size_bytes);
void ebb_host_unpin(const void *address, size_t size_bytes);
void ebb_host_escape(const void *address);

/* Whether any of its bytes are lent, or it is pinned until it is freed. Under the lock. */
bool ebb_host_is_lent(const ebb_host_session *session, ebb_extent block);

/* Pins the whole block at this address of the runtime's. */
void ebb_host_pin_until_freed(ebb_host_session *session, const void *address);

#endif
