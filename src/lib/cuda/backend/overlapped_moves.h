/* Moves of seen pages (see seen_pages.h), which run beside the program's work.
 *
 * The host waits for a page's last use before its copy, and for the copy before its next use. So no
 * stream waits for these copies, they wait for no stream, and neither can deadlock. The pager
 * finishes a move before an op or a launch is given one of its pages. Every other way to reach a
 * page goes through the last two functions here. Call under the GPU's lock. */
#ifndef EBB_LIB_CUDA_BACKEND_OVERLAPPED_MOVES_H
#define EBB_LIB_CUDA_BACKEND_OVERLAPPED_MOVES_H

#include "lib/cuda/device/gpu.h"

/* With our context current. The first gives false, and changes nothing, if some page is not seen or
 * the driver fails. The pages may not be used until the move has ended, or has been cancelled,
 * which leaves them as they were. */
bool ebb_overlapped_move_start(ebb_gpu *gpu, ebb_direction direction, ebb_pages pages,
                               ebb_copy_event *copied);
void ebb_overlapped_move_end(ebb_gpu *gpu, ebb_pages pages, ebb_copy_event copied);
void ebb_overlapped_move_cancel(ebb_gpu *gpu, ebb_pages pages, ebb_copy_event copied);

/* Starts and ends a move, in pieces. */
bool ebb_overlapped_move(ebb_gpu *gpu, ebb_direction direction, ebb_pages pages);

/* Call before work that may use any block without a fetch, or this block. They finish the moves in
 * flight, and map evicted pages onto their copies. */
void ebb_overlapped_moves_settle(ebb_gpu *gpu);
void ebb_overlapped_moves_settle_block(ebb_gpu *gpu, const ebb_gpu_block *block);

#endif
