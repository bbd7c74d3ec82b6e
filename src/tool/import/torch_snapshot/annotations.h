/* Where a snapshot's steps end. The best sign that it has is used: the optimizer's annotations, the
 * stacks of the optimizer, those of the backward pass, or else the data loader's annotations. */
#ifndef EBB_TOOL_IMPORT_TORCH_SNAPSHOT_ANNOTATIONS_H
#define EBB_TOOL_IMPORT_TORCH_SNAPSHOT_ANNOTATIONS_H

#include "tool/import/torch_snapshot/stack_frames.h"

typedef EBB_VEC(ebb_time_range) ebb_time_ranges;

/* In the file's clock, by time. */
typedef struct {
    ebb_time_ranges updates, fetches;
} ebb_annotations;

void ebb_annotations_read(const ebb_pickle *pickle, ebb_annotations *annotations);
void ebb_annotations_free(ebb_annotations *annotations);

/* Follows one device's history. */
typedef struct {
    const ebb_time_ranges *updates, *fetches; /* the second is NULL unless it is the sign */
    size_t next;                              /* in whichever is the sign */
    uint8_t closing;                          /* the phase that is the sign, if one is */
    uint8_t phase;                            /* of the latest allocation */
    bool begun;                               /* this step has reached its forward pass */
} ebb_snapshot_step_finder;

ebb_snapshot_step_finder ebb_snapshot_step_finder_make(const ebb_annotations *annotations,
                                                       ebb_stack_cache *stacks,
                                                       ebb_pickle_list entries);

/* Whether a step has ended before an entry. *end_ns is then when, if that is known better. */
bool ebb_snapshot_step_ends_by_time(ebb_snapshot_step_finder *pacer, int64_t time_ns,
                                    int64_t *end_ns);

/* The same for an allocation, whose phase it may correct. */
bool ebb_snapshot_step_ends_by_phase(ebb_snapshot_step_finder *pacer, bool has_frames,
                                     int64_t time_ns, uint8_t *phase);

/* The same at the end of the history. */
bool ebb_snapshot_step_ends_at_last_entry(ebb_snapshot_step_finder *pacer, bool failed,
                                          int64_t *end_ns);

#endif
