/* Says why a system call of the CPU backend failed. */
#ifndef EBB_LIB_HOST_FAILURE_TEXT_H
#define EBB_LIB_HOST_FAILURE_TEXT_H

#include "base/error.h"

/* The errno's text. ENOMEM also means that the process has too many mappings, and that is then
 * named. Any other cause comes with the swap directory. */
ebb_error ebb_host_failure_text(int cause);

#endif
