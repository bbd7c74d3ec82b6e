/* The driver's own allocations. In a program with no framework they are the blocks; beside one,
 * they are only counted. Each function here takes the locks. */
#ifndef EBB_LIB_CUDA_INTERPOSE_DRIVER_ALLOC_H
#define EBB_LIB_CUDA_INTERPOSE_DRIVER_ALLOC_H

#include "lib/cuda/driver/driver.h"

#include <stdint.h>

typedef struct {
    bool ordered; /* on the stream, as cuMemAllocAsync is */
    bool per_thread;
    CUstream stream;
} ebb_alloc_ordering;

/* False if the driver should serve it; tell ebb_driver_mem_note_alloc what it gave. */
bool ebb_driver_mem_alloc(CUdeviceptr *address, size_t size_bytes, ebb_alloc_ordering timing,
                          CUresult *result);

/* Only the kinds of memory that the runtime would serve are blocks. */
void ebb_driver_mem_note_alloc(CUdeviceptr address, size_t size_bytes, ebb_alloc_ordering timing,
                               bool servable);

/* False if the driver should free it. */
bool ebb_driver_mem_free(CUdeviceptr address, ebb_alloc_ordering timing, CUresult *result);

/* A handle of the virtual memory API is made, or released. */
void ebb_driver_mem_note_handle(CUdevice device, uint64_t handle, size_t size_bytes);
void ebb_driver_mem_note_release(uint64_t handle);

/* An address is to be handed to another process or device. False, having said why, if it is the
 * runtime's, whose pages do not stay put. */
bool ebb_driver_mem_export(CUdeviceptr address, const char *call);

/* An address goes into a tensor map, where the scan of a launch may not find it. */
void ebb_driver_mem_note_tensor_map(CUdeviceptr address);

#endif
