/* A parallel for-loop over the cores that this process may use. */
#ifndef EBB_BASE_PARALLEL_H
#define EBB_BASE_PARALLEL_H

#include <stddef.h>

/* How many jobs ebb_parallel would run at once if it were called here: 1 inside a job. */
size_t ebb_cores(void);

/* Calls job(context, i) for every i below count, beginning them in order, and returns when all have
 * ended. The caller works too, so it cannot fail. */
void ebb_parallel(size_t count, void (*job)(void *context, size_t index), void *context);

#endif
