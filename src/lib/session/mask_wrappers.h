/* Wrappers for the libc functions that set a thread's signal mask or hand it on, so that none of
 * them has the kernel block SIGSEGV. See lib/host/signal_mask.h. */
#ifndef EBB_LIB_SESSION_MASK_WRAPPERS_H
#define EBB_LIB_SESSION_MASK_WRAPPERS_H

#include <stdbool.h>

/* Call once. Installs the wrappers, and mends the masks that threads have already. Returns whether
 * it could. */
bool ebb_wrap_mask_functions(void);

#endif
