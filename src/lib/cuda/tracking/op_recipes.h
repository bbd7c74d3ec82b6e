/* Passes on an op's offer of a recipe, and the recipe, when the op ends. Only then is it known on
 * which GPU and stream it has worked, and whether it used only the blocks that it named. */
#ifndef EBB_LIB_CUDA_TRACKING_OP_RECIPES_H
#define EBB_LIB_CUDA_TRACKING_OP_RECIPES_H

#include "lib/cuda/device/thread_state.h"

/* For a thread that has made an offer. Call under the GPU's lock, before its op there is closed. */
void ebb_op_recipe_submit(ebb_gpu *gpu, ebb_gpu_thread *thread);

/* Releases the thread's recipe, if it has one that was not submitted. Call with no lock held. */
void ebb_op_recipe_release(ebb_gpu_thread *thread);

#endif
