/* The library's SIGSEGV handler. A thread that touches memory which the library has protected waits
 * there and retries. Any other fault goes to the program's own handler, or ends the process. */
#ifndef EBB_LIB_HOST_FAULT_HANDLER_H
#define EBB_LIB_HOST_FAULT_HANDLER_H

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Rises whenever protection is lifted. It is odd during a write barrier, which faults wait for. */
extern _Atomic uint64_t ebb_protection_generation;

/* If set, it sees each fault first, in the faulting thread, and returns whether to retry. */
extern bool (*_Atomic ebb_fault_server)(const void *address);

/* Call before protecting memory, from one thread at a time. The first puts the handler in front of
 * the program's. The second says where faults may be the library's. */
void ebb_fault_handler_install(void);
void ebb_fault_handler_watch(const char *memory, size_t size_bytes);

typedef int ebb_sigaction_function(int number, const struct sigaction *action,
                                   struct sigaction *old);

/* Does the program's sigaction for SIGSEGV, and leaves the library's handler in front. `real` is
 * libc's function. */
int ebb_fault_handler_sigaction(ebb_sigaction_function *real, const struct sigaction *action,
                                struct sigaction *old);

/* Blocks this thread's signals, but for those that its own instructions raise. */
void ebb_block_async_signals(sigset_t *before);

/* Sleeps between two looks at another thread's progress. Async-signal-safe. */
void ebb_pause_briefly(void);

#endif
