/* Where a snapshot's steps end. The best sign that it has is used: the optimizer's annotations, the
 * stacks of the optimizer, those of the backward pass, or else the data loader's annotations. */
#ifndef EBB_TOOL_IMPORT_TORCH_SNAPSHOT_ANNOTATIONS_H
#define EBB_TOOL_IMPORT_TORCH_SNAPSHOT_ANNOTATIONS_H

#include "tool/import/torch_snapshot/stack_frames.h"

typedef EBB_VEC(ebb_period) ebb_periods;

/* In the file's clock, by time. */
typedef struct {
    ebb_periods updates, fetches;
} ebb_annotations;

void ebb_annotations_read(const ebb_pickle *pickle, ebb_annotations *annotations);
void ebb_annotations_free(ebb_annotations *annotations);

/* Follows one device's history. */
typedef struct {
    const ebb_periods *updates, *fetches; /* the second is NULL unless it is the sign */
    size_t next;                          /* in whichever is the sign */
    uint8_t closing;                      /* the phase that is the sign, if one is */
    uint8_t phase;                        /* of the latest allocation */
    bool begun;                           /* this step has reached its forward pass */
} ebb_pacer;

ebb_pacer ebb_pacer_make(const ebb_annotations *annotations, ebb_stacks *stacks, ebb_items entries);

/* Whether a step has ended before an entry. *end_ns is then when, if that is known better. */
bool ebb_pacer_by_time(ebb_pacer *pacer, int64_t time_ns, int64_t *end_ns);

/* The same for an allocation, whose phase it may correct. */
bool ebb_pacer_by_phase(ebb_pacer *pacer, bool has_frames, int64_t time_ns, uint8_t *phase);

/* The same at the end of the history. */
bool ebb_pacer_finish(ebb_pacer *pacer, bool failed, int64_t *end_ns);

#endif
