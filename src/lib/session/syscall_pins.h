/* Pins the host blocks that one system call is given, so that they are neither moved nor
 * write-protected while the kernel uses them. The kernel does not fault, so those that are dropped
 * are rebuilt first, and none is dropped meanwhile. */
#ifndef EBB_LIB_SESSION_SYSCALL_PINS_H
#define EBB_LIB_SESSION_SYSCALL_PINS_H

#include "lib/runtime/runtime.h"

enum { EBB_SYSCALL_BUFFERS = 16 };

/* The buffers of one system call that lie in blocks. Initialise only what comes before `next`. */
typedef struct ebb_syscall_pins {
    size_t count;
    ebb_mode mode;     /* of the kernel's access */
    bool may_move;     /* the kernel only copies from them, so their pages need no pin */
    bool permanent;    /* the kernel uses them after the call, so pin them until they are freed */
    bool defers_moves; /* they could not be pinned, so all page moves wait for the call instead */
    bool listed;       /* in the session, and pinned */
    struct ebb_syscall_pins *next;
    ebb_extent buffers[EBB_SYSCALL_BUFFERS];
    ebb_page_range pages[EBB_SYSCALL_BUFFERS];
} ebb_syscall_pins;

/* Adds a buffer in the runtime's range. If the list is full, the nearest entry grows to cover
 * it. */
void ebb_syscall_pins_add(ebb_syscall_pins *pins, const void *address, size_t size_bytes);

/* These preserve errno and are not cancellation points. They may be called from a signal handler
 * that interrupts the library, or by the library itself. */
void ebb_syscall_pins_begin(ebb_syscall_pins *pins);

/* Takes an ebb_syscall_pins. It does nothing before the call above, or a second time, so a signal
 * handler may jump out of the wrapper at any point. */
void ebb_syscall_pins_end(void *argument);

/* Whether a system call that is in progress reads, or writes, any of the block. Under the lock. */
bool ebb_syscall_uses(ebb_extent block, ebb_mode mode);

#endif
