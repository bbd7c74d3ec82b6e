/* The runtime's backend for CPU memory. Frames are pages of a memfd, and slow memory is a swap file
 * indexed by address. A block's address holds the right bytes at all times, whoever reads or writes
 * it, unless the block has been dropped. */
#ifndef EBB_LIB_HOST_BACKEND_H
#define EBB_LIB_HOST_BACKEND_H

#include "lib/host/mapping.h"
#include "lib/host/swap_file_copy.h"
#include "lib/runtime/pager.h"

ebb_status ebb_host_open(ebb_host *host, uint64_t page_bytes, ebb_error *err);
void ebb_host_close(ebb_host *host); /* no block may be protected */

/* For the pager's `map_slow`. */
bool ebb_host_map_slow(ebb_backend *backend, uint32_t first, uint32_t count);

/* Starts read-ahead for swapped pages that are about to be used in place. They would otherwise be
 * read one system page at a time. */
void ebb_host_read_ahead(const ebb_host *host, ebb_page_range range);

/* Frames are shared across a fork, so the child gets a copy: begin, add each range that holds
 * blocks, fork, and end in both processes. The child must not use the backend again. */
void ebb_host_fork_copy_begin(ebb_host *host);
void ebb_host_fork_copy_add(ebb_backend *backend, ebb_page_range range, bool slow);
void ebb_host_fork_copy_end(ebb_host *host, bool child);

#endif
