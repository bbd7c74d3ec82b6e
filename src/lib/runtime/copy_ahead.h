/* Starts the pager's copies before they are needed, so that they run beside the program's ops. The
 * history says how much the next ops will allocate, and which evicted blocks they will use. A wrong
 * prediction only wastes a copy. */
#ifndef EBB_LIB_RUNTIME_COPY_AHEAD_H
#define EBB_LIB_RUNTIME_COPY_AHEAD_H

#include "lib/runtime/eviction_order.h"

/* Call once an op has pinned its blocks. No plan may be attached, and no block dropped or
 * protected. */
void ebb_copy_ahead(ebb_eviction_order *order);

#endif
