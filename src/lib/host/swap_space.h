/* Gives the swap file's disk space back when the blocks that used it are freed.
 *
 * A large block that is freed while it is swapped out gives its space back at once. Other space is
 * likely to be written again in the next step, so it is kept until it exceeds
 * host->stale_limit_bytes. Short gaps between pages in use wait for their neighbours. */
#ifndef EBB_LIB_HOST_SWAP_SPACE_H
#define EBB_LIB_HOST_SWAP_SPACE_H

#include "lib/host/mapping.h"

/* Making a hole in a file may wait for the disk, whatever its size, so none is smaller than this.
 */
enum { EBB_MIN_HOLE_BYTES = 256 << 10 };

/* Call before these pages are written to the file. */
void ebb_host_use_swap_space(ebb_host *host, uint32_t first, uint32_t count);

/* The backend's `discard` and `free_slow`. */
void ebb_host_discard(ebb_backend *backend, uint32_t first, uint32_t count);
void ebb_host_free_slow(ebb_backend *backend, uint32_t first, uint32_t count);

#endif
