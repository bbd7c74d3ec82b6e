/* CUDA graph capture. During a capture we queue, wait for and map nothing. A block that a graph
 * uses is never swapped again. */
#ifndef EBB_LIB_CUDA_TRACKING_GRAPH_CAPTURE_H
#define EBB_LIB_CUDA_TRACKING_GRAPH_CAPTURE_H

#include "lib/cuda/device/gpu.h"

/* Call before the driver's function. Returns false if the capture cannot be allowed. This and the
 * next take every GPU's lock in turn. */
bool ebb_capture_begin(CUstream stream);

/* Call after anything that may have ended the stream's capture, or failed to begin it. */
void ebb_capture_check_ended(CUstream stream, bool ended);

/* Call the rest under the GPU's lock. */

/* Whether a graph is being captured. Without the interposer, this queries `stream` (which may be
 * NULL) and the last stream that was being captured. */
bool ebb_gpu_is_capturing(ebb_gpu *gpu, CUstream stream);

void ebb_capture_block(ebb_gpu *gpu, ebb_gpu_block *block);

/* Makes every block's address valid, for work that could use any block. Returns false if some block
 * is still unmapped. */
bool ebb_gpu_make_all_accessible(ebb_gpu *gpu, const char *reason);

#endif
