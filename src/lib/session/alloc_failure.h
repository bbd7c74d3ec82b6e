/* Explains an allocation that the runtime refused, to the program, the run's statistics and the
 * recording. */
#ifndef EBB_LIB_SESSION_ALLOC_FAILURE_H
#define EBB_LIB_SESSION_ALLOC_FAILURE_H

#include "lib/session/session.h"

/* Call under the session's lock. `op` is the name of the thread's open op, or NULL. `addresses` lie
 * in the blocks that it has named or allocated; they may repeat, or lie in no block. */
void ebb_explain_alloc_failure(ebb_session *session, const char *op, const uintptr_t *addresses,
                               size_t count, uint64_t request_bytes);

/* For a failure that the budget did not cause. */
void ebb_explain_system_failure(const char *op, uint64_t request_bytes);

/* The calling thread's last explanation, or "". */
const char *ebb_alloc_failure_text(void);

/* As ebb_explain_alloc_failure, from the thread's op notes. Takes the lock. */
void ebb_host_explain_alloc_failure(uint64_t request_bytes);

#endif
