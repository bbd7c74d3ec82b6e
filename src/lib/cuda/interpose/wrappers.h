/* Our wrappers for the CUDA driver's functions. The library exports them, and dlsym and
 * cuGetProcAddress return them in place of the real ones. */
#ifndef EBB_LIB_CUDA_INTERPOSE_WRAPPERS_H
#define EBB_LIB_CUDA_INTERPOSE_WRAPPERS_H

#include <stdbool.h>

/* The wrapper for a driver function, or the function itself if it has none. It matches by address,
 * since what a name means depends on the version that was requested. */
void *ebb_driver_substitute(const char *name, void *function);

/* Whether we export a wrapper of this name for a function that no loaded driver has. */
bool ebb_driver_is_missing(const char *name);

#endif
