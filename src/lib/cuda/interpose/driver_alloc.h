/* The program's allocations through the driver (cuMemAlloc and the like). In a program with no
 * framework they are the blocks; with one, they are only counted. Each function takes the locks. */
#ifndef EBB_LIB_CUDA_INTERPOSE_DRIVER_ALLOC_H
#define EBB_LIB_CUDA_INTERPOSE_DRIVER_ALLOC_H

#include "lib/cuda/driver/driver.h"

#include <stdint.h>

typedef struct {
    bool ordered; /* stream-ordered, as cuMemAllocAsync is */
    bool per_thread;
    CUstream stream;
} ebb_alloc_ordering;

/* Returns false if the driver should allocate; then pass its result to the next function. */
bool ebb_driver_mem_alloc(CUdeviceptr *address, size_t size_bytes, ebb_alloc_ordering ordering,
                          CUresult *result);

/* `can_be_block` is for the kinds of memory that the runtime would allocate. */
void ebb_driver_mem_note_alloc(CUdeviceptr address, size_t size_bytes, ebb_alloc_ordering ordering,
                               bool can_be_block);

/* False if the driver should free it. */
bool ebb_driver_mem_free(CUdeviceptr address, ebb_alloc_ordering ordering, CUresult *result);

/* cuMemCreate has made a handle; cuMemRelease is about to release one. */
void ebb_driver_mem_note_handle(CUdevice device, uint64_t handle, size_t size_bytes);
void ebb_driver_mem_note_release(uint64_t handle);

/* An address is about to be shared with another process or device. If it is the runtime's, whose
 * pages move, this logs why and returns false. */
bool ebb_driver_mem_export(CUdeviceptr address, const char *call);

#endif
