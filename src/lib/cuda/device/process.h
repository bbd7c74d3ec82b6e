/* What the GPUs of a process have in common. Each GPU has a lock of its own, so that waiting for
 * one never keeps work from another; all that is here is read without any. */
#ifndef EBB_LIB_CUDA_DEVICE_PROCESS_H
#define EBB_LIB_CUDA_DEVICE_PROCESS_H

#include "ebbtide/cuda.h"
#include "lib/cuda/driver/driver.h"
#include "protocol/gpu.h"

#include <stdatomic.h>

/* Addresses among which all blocks so far have lain. It only grows. */
typedef struct {
    _Atomic uint64_t lowest, end; /* the end is 0 while there are none */
} ebb_address_bounds;

typedef struct {
    _Atomic bool active;  /* recording or running; off in a forked child */
    _Atomic bool started; /* the driver has been initialised and loaded */
    bool recording, running;
    bool framework;  /* blocks come through the API, and not from the driver's allocations */
    bool interposed; /* every launch is seen */
    ebb_cuda_origin (*origin)(void); /* the framework's, or NULL */

    _Atomic ebb_gpu_set present, open; /* those that the driver has, and those looked after */
    _Atomic int first;                 /* the first to have been opened, or -1 */
    ebb_address_bounds bounds;
    ebb_address_bounds pinned;   /* the same, of the host memory that the program has pinned */
    _Atomic bool foreign_graphs; /* some graph has captured a foreign launch */
    _Atomic bool built_graphs;   /* node by node, so what they use is unknown */
    _Atomic unsigned unloads;    /* of modules, after which kernels' handles may be used again */
} ebb_cuda_process;

extern ebb_cuda_process ebb_the_cuda;

/* Reads the settings, once. Returns `active`. */
bool ebb_cuda_read_settings(void);

/* Loads the driver, once. With `seen`, the interposer has seen cuInit succeed. */
void ebb_cuda_start(bool seen);

/* A run is refused, and a recording gets a gap and goes no further. */
void ebb_cuda_disable(const ebb_error *err);

void ebb_address_bounds_extend(ebb_address_bounds *reach, uint64_t address, uint64_t size_bytes);

static inline bool ebb_address_bounds_contain(const ebb_address_bounds *reach, uint64_t address) {
    return address < reach->end && address >= reach->lowest;
}

#endif
