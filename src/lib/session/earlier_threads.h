/* Reaches the threads that blocked SIGSEGV before the wrappers were there, as happens when a
 * program enables ebbtide itself. */
#ifndef EBB_LIB_SESSION_EARLIER_THREADS_H
#define EBB_LIB_SESSION_EARLIER_THREADS_H

#include <stdbool.h>

/* Call once. Each such thread has its mask turned by ebb_mask_for_kernel before it runs on, and a
 * wait of its may end with EINTR. Returns whether there were any. */
bool ebb_mend_earlier_threads(void);

#endif
