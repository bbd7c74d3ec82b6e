/* The loans that the library makes for itself. */
#ifndef EBB_LIB_SESSION_HOST_PINS_H
#define EBB_LIB_SESSION_HOST_PINS_H

#include "lib/session/host_session.h"

/* Whether an address is in the runtime's range. Safe at any time, and it starts nothing. */
static inline bool ebb_is_host_block_address(const void *address) {
    uintptr_t reserved_bytes = ebb_the_host.reserved_bytes; /* which is set after the base */
    return (uintptr_t)address - ebb_the_host.base < reserved_bytes;
}

enum { EBB_SYSCALL_BUFFERS = 16 };

/* The blocks' bytes that one system call is given. Only the counts and flags need be set. */
typedef struct {
    size_t count;
    bool permanent;    /* the kernel goes on using them after the call, so they are lent for life */
    bool defers_moves; /* they were not lent, and every move waits for the call instead */
    ebb_extent buffers[EBB_SYSCALL_BUFFERS];
    ebb_page_range pages[EBB_SYSCALL_BUFFERS];
} ebb_syscall_pins;

/* Adds a buffer in the runtime's range. Once the list is full, the nearest grows to include it. */
void ebb_syscall_pins_add(ebb_syscall_pins *loan, const void *address, size_t size_bytes);

/* These keep errno and are no points of cancellation. They may interrupt the library, or be called
 * by it. */
void ebb_syscall_pins_begin(ebb_syscall_pins *loan);
void ebb_syscall_pins_end(void *argument); /* the loan */

/* Records that the blocks now lent in frames stay there, so that a plan leaves room for them. */
void ebb_host_record_resident_pins(ebb_host_session *session);

#endif
