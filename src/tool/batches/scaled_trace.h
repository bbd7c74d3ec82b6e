/* The trace that a job would give at another batch size. */
#ifndef EBB_TOOL_BATCHES_SCALED_TRACE_H
#define EBB_TOOL_BATCHES_SCALED_TRACE_H

#include "tool/batches/batch_model.h"

/* It has the events of the model's larger trace, with other sizes and times. Returns false, and an
 * empty trace, if those are beyond a trace's limits. */
bool ebb_scale_trace(const ebb_batch_model *model, uint32_t batch, ebb_trace *scaled);

#endif
