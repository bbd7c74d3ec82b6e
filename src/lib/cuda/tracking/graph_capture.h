/* CUDA graphs. While one is being captured, nothing of ours is queued, waited for or mapped; and
 * a block that it uses is never swapped again. */
#ifndef EBB_LIB_CUDA_TRACKING_GRAPH_CAPTURE_H
#define EBB_LIB_CUDA_TRACKING_GRAPH_CAPTURE_H

#include "lib/cuda/device/gpu.h"

/* Before the driver's call; false if the capture cannot be allowed. These two take each lock. */
bool ebb_capture_begin(CUstream stream);

/* After a call that may have ended the stream's capture, or failed to begin it. */
void ebb_capture_check_ended(CUstream stream, bool ended);

/* The rest are under the lock. */

/* Whether a graph is being captured. Without the interposer, that is learnt by asking of the stream
 * given, if any, and of the last that was being captured. */
bool ebb_gpu_is_capturing(ebb_gpu *gpu, CUstream stream);

void ebb_capture_block(ebb_gpu *gpu, ebb_gpu_block *block);

/* Brings every block back, for work that could use any. False if some is left mapped nowhere. */
bool ebb_gpu_make_all_accessible(ebb_gpu *gpu, const char *reason);

#endif
