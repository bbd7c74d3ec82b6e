/* The lowest and highest addresses of a growing set of ranges: a lock-free way to rule out most
 * words before looking them up as pointers. */
#ifndef EBB_LIB_CUDA_DEVICE_ADDRESS_BOUNDS_H
#define EBB_LIB_CUDA_DEVICE_ADDRESS_BOUNDS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    _Atomic uint64_t lowest, end; /* the end is 0 while there are none */
} ebb_address_bounds;

static inline void ebb_address_bounds_extend(ebb_address_bounds *bounds, uint64_t address,
                                             uint64_t size_bytes) {
    for (uint64_t seen = bounds->lowest; address < seen;)
        atomic_compare_exchange_weak(&bounds->lowest, &seen, address);
    for (uint64_t seen = bounds->end; address + size_bytes > seen;)
        atomic_compare_exchange_weak(&bounds->end, &seen, address + size_bytes);
}

static inline bool ebb_address_bounds_contain(const ebb_address_bounds *bounds, uint64_t address) {
    return address < bounds->end && address >= bounds->lowest;
}

#endif
