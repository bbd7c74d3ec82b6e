/* Briefly write-protects a range of memory. A thread that writes to it meanwhile waits in a SIGSEGV
 * handler and retries. One barrier at a time. */
#ifndef EBB_LIB_HOST_WRITE_BARRIER_H
#define EBB_LIB_HOST_WRITE_BARRIER_H

#include <stdbool.h>
#include <stddef.h>

/* The caller must map the memory writable again before ending the barrier, even if this fails. */
bool ebb_write_barrier_begin(char *memory, size_t size_bytes);
void ebb_write_barrier_end(void);

/* Waits for any barrier to end, and blocks the next until ebb_write_barrier_allow. Returns false,
 * doing nothing, in the thread that holds the barrier. Both are async-signal-safe. */
bool ebb_write_barrier_inhibit(void);
void ebb_write_barrier_allow(void);

#endif
