/* Looking up the real functions behind our wrappers, without going through our own dlsym. */
#ifndef EBB_LIB_CUDA_DRIVER_REAL_SYMBOLS_H
#define EBB_LIB_CUDA_DRIVER_REAL_SYMBOLS_H

#include <stdbool.h>

typedef void *ebb_dlsym_function(void *handle, const char *name);

/* A sanitizer calls dlsym before it is ready for instrumented code, or for libc's. */
#define EBB_NO_SANITIZE __attribute__((no_sanitize("address", "thread")))

/* libc's dlsym, or that of the next library to interpose it. */
ebb_dlsym_function *ebb_next_dlsym(void);

/* The real dlsym, which substitutes nothing. */
void *ebb_real_dlsym(void *handle, const char *name);

/* Whether the process's dlsym calls come to us, as they do under LD_PRELOAD. */
bool ebb_is_preloaded(void);

/* Whether a function is in libebbtide.so. */
bool ebb_is_in_this_library(const void *function);

/* The path of the loaded object that holds an address, or NULL. */
const char *ebb_object_at(const void *address);

/* The real function behind one of our exports, or NULL. It may be in a library loaded with
 * RTLD_LOCAL, as Python's are: a dependency of the object `user`, or else one whose file name
 * starts with `prefix`. Either may be NULL. */
void *ebb_find_real_function(const char *name, const char *user, const char *prefix);

#endif
