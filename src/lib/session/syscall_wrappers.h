/* Wrappers for the libc functions that pass a buffer to the kernel. They pin the buffer, so that
 * swapping cannot make the call fail. */
#ifndef EBB_LIB_SESSION_SYSCALL_WRAPPERS_H
#define EBB_LIB_SESSION_SYSCALL_WRAPPERS_H

#include <stdbool.h>

/* Installs the wrappers, once. If that fails, it warns and returns false. */
bool ebb_wrap_syscalls(void);

#endif
