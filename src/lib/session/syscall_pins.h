/* Pins the host blocks that one system call is given, so that they are neither moved nor
 * write-protected while the kernel uses them. */
#ifndef EBB_LIB_SESSION_SYSCALL_PINS_H
#define EBB_LIB_SESSION_SYSCALL_PINS_H

#include "lib/runtime/runtime.h"

enum { EBB_SYSCALL_BUFFERS = 16 };

/* The buffers of one system call that lie in blocks. Initialise only the count and the flags. */
typedef struct {
    size_t count;
    bool permanent;    /* the kernel uses them after the call, so pin them until they are freed */
    bool defers_moves; /* they could not be pinned, so all page moves wait for the call instead */
    ebb_extent buffers[EBB_SYSCALL_BUFFERS];
    ebb_page_range pages[EBB_SYSCALL_BUFFERS];
} ebb_syscall_pins;

/* Adds a buffer in the runtime's range. If the list is full, the nearest entry grows to cover
 * it. */
void ebb_syscall_pins_add(ebb_syscall_pins *pins, const void *address, size_t size_bytes);

/* These preserve errno and are not cancellation points. They may be called from a signal handler
 * that interrupts the library, or by the library itself. */
void ebb_syscall_pins_begin(ebb_syscall_pins *pins);

void ebb_syscall_pins_end(void *argument); /* an ebb_syscall_pins */

#endif
