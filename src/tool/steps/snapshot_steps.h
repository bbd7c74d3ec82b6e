/* Finds where the steps of a PyTorch memory snapshot end, as its entries are read. It uses the
 * first of these that the snapshot has: the optimizer's annotations, the optimizer's stacks, the
 * backward pass's stacks, or the data loader's annotations. */
#ifndef EBB_TOOL_STEPS_SNAPSHOT_STEPS_H
#define EBB_TOOL_STEPS_SNAPSHOT_STEPS_H

#include "tool/trace/trace.h"

typedef EBB_VEC(ebb_time_range) ebb_time_ranges;

/* Sorted, and in the file's clock. */
typedef struct {
    ebb_time_ranges optimizer_steps, batch_loads;
} ebb_annotations;

/* Follows one device's history. */
typedef struct {
    const ebb_time_ranges *optimizer_steps;
    const ebb_time_ranges *batch_loads; /* NULL unless they are what separates steps */
    size_t next;                        /* in whichever of those separates steps */
    uint8_t last_phase;                 /* the phase that ends a step, if stacks are used */
    uint8_t phase;                      /* of the latest allocation */
    bool forward_seen;                  /* this step has reached its forward pass */
} ebb_snapshot_step_finder;

/* Starts at a history's first entry, and borrows the annotations. `last_phase` must be
 * EBB_PHASE_UNKNOWN if the optimizer is annotated, or the stacks show no such phase. */
ebb_snapshot_step_finder ebb_snapshot_step_finder_at(const ebb_annotations *annotations,
                                                     uint8_t last_phase, int64_t first_ns);

/* Whether an annotation shows that a step ended before an entry. If so, sets *end_ns to when. */
bool ebb_snapshot_step_ends_by_time(ebb_snapshot_step_finder *finder, int64_t time_ns,
                                    int64_t *end_ns);

/* Whether an allocation's phase shows that a step ended before it. May correct that phase. */
bool ebb_snapshot_step_ends_by_phase(ebb_snapshot_step_finder *finder, bool has_frames,
                                     int64_t time_ns, uint8_t *phase);

/* Whether a step ends with the history; `failed` says that a request ran out of memory. Sets
 * *end_ns if an annotation gives the time. */
bool ebb_snapshot_step_ends_at_last_entry(ebb_snapshot_step_finder *finder, bool failed,
                                          int64_t *end_ns);

#endif
