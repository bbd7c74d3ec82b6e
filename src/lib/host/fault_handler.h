/* The library's SIGSEGV handler. A thread that touches memory which the library has protected waits
 * there and retries. Any other fault goes to the program's own handler, or ends the process. */
#ifndef EBB_LIB_HOST_FAULT_HANDLER_H
#define EBB_LIB_HOST_FAULT_HANDLER_H

#include "lib/host/signal_mask.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Rises whenever protection is lifted. It is odd during a write barrier, which faults wait for. */
extern _Atomic uint64_t ebb_protection_generation;

/* If set, it sees each fault first, in the faulting thread, and returns whether to retry. */
extern bool (*_Atomic ebb_fault_server)(const void *address);

/* Call before protecting memory. The first puts the handler in front of the program's, and is
 * async-signal-safe. The second, for one thread at a time, says where faults may be the library's.
 */
void ebb_fault_handler_install(void);
void ebb_fault_handler_watch(const char *memory, size_t size_bytes);

typedef int ebb_sigaction_function(int number, const struct sigaction *action,
                                   struct sigaction *old);

/* Does the program's sigaction for SIGSEGV, and leaves the library's handler in front. `real` is
 * libc's function. */
int ebb_fault_handler_sigaction(ebb_sigaction_function *real, const struct sigaction *action,
                                struct sigaction *old);

/* Such a child shares the library's memory, but has handlers and a mask of its own. */
bool ebb_is_vfork_child(void);

/* Blocks this thread's signals, but for those that its own instructions raise. */
void ebb_block_async_signals(sigset_t *before);

/* Sleeps between two looks at another thread's progress. Async-signal-safe. */
void ebb_pause_briefly(void);

#endif
