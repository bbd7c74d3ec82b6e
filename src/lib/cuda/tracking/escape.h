/* The GPUs' part of ebb_escape. A build without CUDA has it too. */
#ifndef EBB_LIB_CUDA_TRACKING_ESCAPE_H
#define EBB_LIB_CUDA_TRACKING_ESCAPE_H

void ebb_gpus_escape(const void *address);

#endif
