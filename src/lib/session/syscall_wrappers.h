/* Wrappers for the libc functions that pass a buffer to the kernel. They pin the buffer, so that
 * swapping cannot make the call fail. */
#ifndef EBB_LIB_SESSION_SYSCALL_WRAPPERS_H
#define EBB_LIB_SESSION_SYSCALL_WRAPPERS_H

#include <stdbool.h>

/* Both install the wrappers, once. If that has failed, the second warns and returns false. */
void ebb_wrap_syscalls_quietly(void);
bool ebb_wrap_syscalls(void);

#endif
