/* Copies pages between memory and the swap file while the program may be using them unreported,
 * through NumPy or another thread. A system call would fail on a write-protected page, so pages
 * that one is using are pinned for I/O, and are never copied.
 *
 * During a copy the addresses are a private mapping of the source: reads work, and a write is
 * copy-on-write, so the source does not change. At the end writes are blocked briefly, the pages
 * that were written (per /proc/self/pagemap) are copied too, and the addresses are mapped onto the
 * destination. Without a pagemap, writes are blocked for the whole copy. */
#ifndef EBB_LIB_HOST_SWAP_FILE_COPY_H
#define EBB_LIB_HOST_SWAP_FILE_COPY_H

#include "lib/host/mapping.h"

/* Set once other processes may be reading the blocks with process_vm_readv. */
extern _Atomic bool ebb_host_has_readers;

/* Opens /proc/self/pagemap. Returns -1 if it is missing or does not report written pages. */
int ebb_host_open_pagemap(const ebb_host *host);

/* The `move`, `start` and `await` of ebb_backend. `start` fails for pages of which some are
 * relocated apart from the rest. */
bool ebb_host_move(ebb_backend *backend, ebb_direction direction, ebb_pages pages);
ebb_copy *ebb_host_start(ebb_backend *backend, ebb_direction direction, ebb_pages pages);
bool ebb_host_await(ebb_backend *backend, ebb_copy *copy);

#endif
