/* Wrappers for the libc functions that install a signal handler. A SIGSEGV handler that the program
 * installs, such as Python's faulthandler, goes behind the library's, and so gets only the
 * program's own faults. Other handlers run with SIGSEGV deliverable, whatever their masks. */
#ifndef EBB_LIB_SESSION_SIGNAL_WRAPPERS_H
#define EBB_LIB_SESSION_SIGNAL_WRAPPERS_H

#include <stdbool.h>

/* Installs these and the mask wrappers, once, and returns whether it could. Call with no lock held.
 */
bool ebb_wrap_signal_functions(void);

#endif
