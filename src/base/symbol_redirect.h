/* Redirects a process's calls of a dynamic function to a wrapper, whether or not this library was
 * preloaded. */
#ifndef EBB_BASE_SYMBOL_REDIRECT_H
#define EBB_BASE_SYMBOL_REDIRECT_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name; /* NULL if `real` is given */
    void *wrapper;
    void *_Atomic real; /* set before any call reaches the wrapper; NULL if nothing has the name */
} ebb_redirection;

/* Covers the objects that are loaded, those loaded later, and what dlsym answers from now on. Call
 * it once for a function. False, with errno, if the loader's tables could not all be written. */
bool ebb_redirect(ebb_redirection *all, size_t count);

#endif
