/* A collective's buffer may be freed when a background thread finds that the work has ended, which
 * is at another op in every step. */
#ifndef EBB_TRACE_FLIGHTS_H
#define EBB_TRACE_FLIGHTS_H

#include "trace/cycle.h"

/* Has each such block of a cycle, freshly folded from the stretch, live as long as it did in any
 * step with as many ops. */
void ebb_outlast_flights(const ebb_trace *trace, ebb_stretch stretch, ebb_cycle *cycle);

#endif
