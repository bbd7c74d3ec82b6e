/* Wrappers for those of libc's calls that hand a buffer to the kernel. */
#ifndef EBB_LIB_SESSION_SYSCALL_WRAPPERS_H
#define EBB_LIB_SESSION_SYSCALL_WRAPPERS_H

#include <stdbool.h>

/* Puts them in force, the first time. Returns whether they are, having warned if not. */
bool ebb_wrap_syscalls(void);

#endif
