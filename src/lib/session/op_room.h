/* Allocates in an op on host memory whose blocks do not all fit in the budget.
 *
 * A small budget cannot fetch a large input, so the op reads it from the swap file and has room for
 * its results. A larger budget that just holds the input would then fail. So whether an op fits
 * depends on sizes alone: the budget must hold its allocations, and each input that is no larger
 * than those together or is its only one. A copy of a mapped file never counts. */
#ifndef EBB_LIB_SESSION_OP_ROOM_H
#define EBB_LIB_SESSION_OP_ROOM_H

#include <stdint.h>

/* As ebb_session_alloc, for the host's session and the calling thread's op. Takes the lock. */
void *ebb_host_alloc_making_room(uint64_t size_bytes);

/* From now on, a block of this size is taken for a copy of a mapped file. Under the lock. */
void ebb_host_note_mapped_size(uint64_t size_bytes);

#endif
