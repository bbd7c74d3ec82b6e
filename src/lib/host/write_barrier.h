/* Barring writes to some memory for a moment. A thread that writes meanwhile waits and tries again.
 * One bar at a time. */
#ifndef EBB_LIB_HOST_WRITE_BARRIER_H
#define EBB_LIB_HOST_WRITE_BARRIER_H

#include <stdbool.h>
#include <stddef.h>

/* The caller must map the memory writable again before lifting the bar, also if this fails. */
bool ebb_bar_writes(char *memory, size_t size_bytes);
void ebb_bar_lift(void);

/* Waits for any bar to be lifted, and makes the next wait for ebb_bar_allow. False, having done
 * nothing, in the thread whose bar stands. Both are safe in a signal handler. */
bool ebb_bar_defer(void);
void ebb_bar_allow(void);

#endif
