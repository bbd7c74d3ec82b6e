/* The libcuda double's physical memory, the addresses mapped onto it, and the last use of each
 * byte. */
#ifndef CUDA_DOUBLE_ADDRESS_SPACE_H
#define CUDA_DOUBLE_ADDRESS_SPACE_H

#include "scheduler.h"

typedef struct {
    uint32_t lane, tick; /* the tick is 0 for no use */
    uint64_t window;     /* the address of the mapping that it went through */
    const char *name;
} dbl_use;

enum { DBL_READERS = 6 };

/* Bytes with one history, up to the start of the next span. */
typedef struct {
    uint64_t start, written_serial;
    dbl_use writer, readers[DBL_READERS];
    uint32_t reader_count;
    bool filled; /* if not, they read as poison, and cost nothing */
} dbl_span;

typedef struct {
    unsigned char *bytes;
    uint64_t size;
    int device; /* -1 for the host */
    bool borrowed;
    uint32_t references;
    EBB_VEC(dbl_span) spans;
} dbl_memory;

/* Returns NULL beyond the capacity. `borrowed` bytes are the program's own, if it is not NULL. */
dbl_memory *dbl_memory_new(int device, uint64_t size, void *borrowed);
void dbl_memory_release(dbl_memory *memory);
uint64_t dbl_device_bytes(int device);
uint64_t dbl_peak_bytes(int device);

typedef enum { DBL_MAPPED, DBL_ALLOCATED, DBL_POOLED, DBL_HOST, DBL_REGISTERED } dbl_origin;

typedef struct {
    uint64_t address, serial; /* work from before the serial cannot count on it */
    dbl_memory *memory;       /* all of it */
    dbl_origin origin;
    const dbl_context *context;
    uint32_t readable, writable; /* a bit for each device */
    bool freed;                  /* by a cuMemFreeAsync that has yet to run */
    EBB_VEC(dbl_use) users;      /* the last of each lane */
} dbl_mapping;

/* Checks and notes that the running work uses a range of a mapping, and moves the bytes if `host`
 * is not NULL. */
void dbl_use_memory(const dbl_mapping *mapping, uint64_t offset, uint64_t size, bool writes,
                    void *host);
/* Reads bytes of one span, and checks nothing. */
void dbl_peek(const dbl_mapping *mapping, uint64_t offset, void *into, size_t size);
void dbl_check_host_use(const dbl_mapping *mapping, uint64_t offset, uint64_t size, bool writes);

/* A mapping holds a reference of its own. */
dbl_mapping *dbl_map(uint64_t address, dbl_memory *memory, dbl_origin origin);
void dbl_unmap(dbl_mapping *mapping);
dbl_mapping *dbl_mapping_at(uint64_t address);
dbl_mapping *dbl_mapping_from(uint64_t address); /* the first that ends above it */

/* It is a violation unless the host has waited for all work that uses the mapping. */
void dbl_check_idle(const dbl_mapping *mapping);

void dbl_read(CUdeviceptr address, void *into, size_t size);
void dbl_write(CUdeviceptr address, const void *from, size_t size);
void dbl_touch(CUdeviceptr address); /* needs the mapping, but races with nothing */
void dbl_host_access(const void *address, size_t size, int writes);

/* Addresses that the CPU cannot use and that cost nothing. 0 if there are none. */
uint64_t dbl_reserve(uint64_t size, uint64_t alignment, uint64_t hint);

/* Whether an address is for device memory, mapped or not. */
bool dbl_is_reserved(uint64_t address);
bool dbl_is_in_heap(uint64_t address);

/* A bit for each other device that may use this one's stream-ordered memory. */
uint32_t dbl_pool_peers(int device);

void dbl_drop_allocations(const dbl_context *context);

#endif
