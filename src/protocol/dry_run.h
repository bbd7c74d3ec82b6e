/* A dry run passes a recording's events through the library's own runtime, with no memory behind
 * it, to see how each step would fare under a plan. The command loads the library to call it. */
#ifndef EBB_PROTOCOL_DRY_RUN_H
#define EBB_PROTOCOL_DRY_RUN_H

#include "protocol/compiled_plan.h"
#include "protocol/events.h"

#include <stdbool.h>

typedef struct {
    uint64_t value; /* an allocation's size, or the hash of an op's name */
    uint32_t block; /* numbered in the order of allocation */
    uint16_t thread;
    uint8_t kind; /* an ebb_event_kind */
    bool flag;    /* a write is a side effect; an op that ends has a recipe */
} ebb_dry_event;

/* The steps after the first, which includes the set-up. */
typedef struct {
    uint64_t steps, steps_on_plan;
    /* Moved both ways on demand, apart from the one-time cost of first attaching the plan. */
    uint64_t paged_on_plan_bytes, paged_off_plan_bytes;
} ebb_dry_result;

/* The plan must have no parts for threads. */
typedef void ebb_dry_run_call(const ebb_compiled_plan *plan, const ebb_dry_event *events,
                              size_t count, ebb_dry_result *result);

#endif
