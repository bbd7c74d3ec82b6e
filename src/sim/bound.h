#ifndef EBB_SIM_BOUND_H
#define EBB_SIM_BOUND_H

#include "trace/cycle.h"

/* No plan that stalls at most this long in a step has a smaller footprint. */
uint64_t ebb_footprint_bound(const ebb_cycle *cycle, const ebb_link *link, double stall_ns);

#endif
