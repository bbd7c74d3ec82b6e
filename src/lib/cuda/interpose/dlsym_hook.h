/* How a program comes to call our wrappers. One that links the driver finds them first by name. To
 * one that asks dlsym or cuGetProcAddress, we give the wrapper of whatever function the real
 * answer is: names mislead, since what they mean depends on the version asked for. */
#ifndef EBB_LIB_CUDA_INTERPOSE_DLSYM_HOOK_H
#define EBB_LIB_CUDA_INTERPOSE_DLSYM_HOOK_H

#include <stdbool.h>

/* The wrapper for a driver function, or the function itself if it has none. It matches by address,
 * since what a name means depends on the version that was requested. */
void *ebb_driver_substitute(const char *name, void *function);

/* Whether we export a wrapper of this name for a function that no loaded driver has. */
bool ebb_driver_is_missing(const char *name);

/* Whether a function is in libebbtide.so. */
bool ebb_is_in_this_library(const void *function);

/* The path of the loaded object that holds an address, or NULL. */
const char *ebb_object_at(const void *address);

/* The real function behind one of our exports, or NULL. It may be in a library loaded with
 * RTLD_LOCAL, as Python's are: a dependency of the object `user`, or else one whose file name
 * starts with `prefix`. Either may be NULL. */
void *ebb_find_real_function(const char *name, const char *user, const char *prefix);

/* Whether the process's dlsym calls come to us, as they do under LD_PRELOAD. */
bool ebb_is_preloaded(void);

#endif
