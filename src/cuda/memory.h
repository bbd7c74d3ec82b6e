/* The driver's own allocations. In a program with no framework they are the blocks; beside one,
 * they are only counted. Each function here takes the lock. */
#ifndef EBB_CUDA_MEMORY_H
#define EBB_CUDA_MEMORY_H

#include "cuda/driver.h"

#include <stdint.h>

typedef struct {
    bool ordered; /* on the stream, as cuMemAllocAsync is */
    bool per_thread;
    CUstream stream;
} ebb_timing;

/* False if the driver should serve it; tell ebb_memory_note what it gave. */
bool ebb_memory_alloc(CUdeviceptr *address, size_t size_bytes, ebb_timing timing, CUresult *result);

/* With no timing, it is not a kind of memory that the runtime would serve. */
void ebb_memory_note(CUdeviceptr address, size_t size_bytes, const ebb_timing *timing);

/* False if the driver should free it. */
bool ebb_memory_free(CUdeviceptr address, ebb_timing timing, CUresult *result);

/* A handle of the virtual memory API is made, or with a size of 0 released. */
void ebb_memory_note_handle(uint64_t handle, size_t size_bytes);

/* An address is to be handed to another process or device. False, having said why, if it is the
 * runtime's, whose pages do not stay put. */
bool ebb_memory_export(CUdeviceptr address, const char *call);

/* An address goes into a descriptor, where the scan of a launch may not find it. */
void ebb_memory_describe(CUdeviceptr address);

/* The current context is given access to another's memory. */
CUresult ebb_memory_share(CUcontext owner);

#endif
