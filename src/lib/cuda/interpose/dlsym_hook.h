/* How a program comes to call our wrappers. One that links the driver finds them first by name. To
 * one that asks dlsym or cuGetProcAddress, we give the wrapper of whatever function the real
 * answer is: names mislead, since what they mean depends on the version asked for. */
#ifndef EBB_LIB_CUDA_INTERPOSE_DLSYM_HOOK_H
#define EBB_LIB_CUDA_INTERPOSE_DLSYM_HOOK_H

#include <stdbool.h>

/* The wrapper for a function of the driver's, or the function itself. */
void *ebb_driver_substitute(const char *name, void *function);

/* Whether we export a wrapper of this name for a function that no loaded driver has. */
bool ebb_driver_is_missing(const char *name);

/* Whether a function lies in this library. */
bool ebb_is_in_this_library(const void *function);

/* The path of the loaded object that holds an address, or NULL. */
const char *ebb_object_at(const void *address);

/* The function that a caller of one of our exports meant, or NULL. It may be in a library that was
 * loaded privately, as Python's are: one that the object `user` depends on, or else one whose name
 * has this beginning. Either may be NULL. */
void *ebb_find_real_function(const char *name, const char *user, const char *beginning);

/* Whether the process's calls of dlsym come to us, as they do when we are preloaded. */
bool ebb_is_preloaded(void);

#endif
