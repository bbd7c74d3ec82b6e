/* Copies on disk of blocks that are about to be dropped, against which their rebuilds are checked.
 * Each block begins a page and owns the rest of its last. */
#ifndef EBB_LIB_HOST_ORIGINALS_H
#define EBB_LIB_HOST_ORIGINALS_H

#include "lib/host/mapping.h"
#include "protocol/extent.h"

/* False, with a warning, if it cannot be written. */
bool ebb_host_save_original(ebb_host *host, ebb_extent block);

/* Returns whether the block equals its copy, and makes it so. */
bool ebb_host_check_original(ebb_host *host, ebb_extent block);

void ebb_host_discard_original(ebb_host *host, ebb_extent block);

#endif
