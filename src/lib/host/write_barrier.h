/* Barring writes to some memory for a moment. A thread that writes meanwhile waits and tries again.
 * One bar at a time. */
#ifndef EBB_LIB_HOST_WRITE_BARRIER_H
#define EBB_LIB_HOST_WRITE_BARRIER_H

#include <stdbool.h>
#include <stddef.h>

/* The caller must map the memory writable again before lifting the bar, also if this fails. */
bool ebb_write_barrier_begin(char *memory, size_t size_bytes);
void ebb_write_barrier_end(void);

/* Waits for any bar to be lifted, and makes the next wait for ebb_write_barrier_allow. False,
 * having done nothing, in the thread whose bar stands. Both are safe in a signal handler. */
bool ebb_write_barrier_inhibit(void);
void ebb_write_barrier_allow(void);

#endif
