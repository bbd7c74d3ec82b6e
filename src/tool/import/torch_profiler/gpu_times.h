/* A profiler stamps steps, ops and allocations with the host's clock. The host only queues work, so
 * if the program never waits for the GPU, its steps look far shorter than they are. */
#ifndef EBB_TOOL_IMPORT_TORCH_PROFILER_GPU_TIMES_H
#define EBB_TOOL_IMPORT_TORCH_PROFILER_GPU_TIMES_H

#include "tool/import/torch_profiler/kineto.h"

/* If the host ran so far ahead that it changes a step's time by over a tenth, moves each event and
 * step to when the GPU had finished the work launched before it, and adds a note. */
void ebb_use_gpu_times_if_ahead(const ebb_kineto *kineto, ebb_trace *trace);

#endif
