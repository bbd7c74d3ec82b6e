/* Protects host blocks from accesses that the library does not see, so that they fault. Protection
 * lasts through any remapping by swaps and paging.
 *
 * A block may share its first and last system page with others. Those bytes, its *edges*, cannot be
 * write-protected, so they are copied instead. */
#ifndef EBB_LIB_HOST_PROTECTION_H
#define EBB_LIB_HOST_PROTECTION_H

#include "lib/host/mapping.h"
#include "protocol/extent.h"

/* Call for a block that owns its pages, once they are unmapped. They are mapped at another address
 * from now on, which ebb_host_address gives, so nothing else can see them half written. */
void ebb_host_hide(ebb_host *host, ebb_extent block);

/* Each of these brings a hidden block back to its own address. No copy of a hidden block may be in
 * flight. `owns_pages` says that nothing else lies in the block's pages. */
void ebb_host_write_protect(ebb_host *host, ebb_extent block, bool owns_pages);
void ebb_host_unprotect(ebb_host *host, ebb_extent block);

/* For a write-protected block. The second writes the edges as they were to a copy of the block, or
 * to the block itself. */
bool ebb_host_edges_changed(const ebb_host *host, ebb_extent block);
void ebb_host_restore_edges(const ebb_host *host, ebb_extent block, char *to);

#endif
