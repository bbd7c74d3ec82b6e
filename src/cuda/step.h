#ifndef EBB_CUDA_STEP_H
#define EBB_CUDA_STEP_H

/* The GPU's part of a step mark. */
void ebb_gpu_step(void);

#endif
