/* Starting the CUDA side of the library when the program first uses CUDA, and finishing at exit. */
#ifndef EBB_LIB_CUDA_LIFECYCLE_STARTUP_H
#define EBB_LIB_CUDA_LIFECYCLE_STARTUP_H

#include "base/error.h"

#include <stdbool.h>

/* Reads the settings, once. Returns whether there is anything to do on a GPU. */
bool ebb_cuda_read_settings(void);

/* Loads the driver, once. `after_init` means that the interposer saw cuInit succeed. */
void ebb_cuda_start(bool after_init);

/* After a failure: a run exits, and a recording notes the missing data and ignores the GPUs. */
void ebb_cuda_disable(const ebb_error *err);

#endif
