/* Allocations that return an address: cuMemAlloc, cuMemAllocAsync and pinned host memory. */
#include "address_space.h"
#include "base/free_ranges.h"
#include "pinned.h"

#define HEAP_BYTES (UINT64_C(1) << 40)
enum { ALIGNMENT = 512 };

static uint64_t heap;
static ebb_free_ranges gaps;

bool dbl_is_in_heap(uint64_t address) {
    return heap && address - heap < HEAP_BYTES;
}

static dbl_mapping *adopt(uint64_t address, dbl_memory *memory, dbl_origin origin,
                          const dbl_context *context) {
    dbl_mapping *mapping = dbl_map(address, memory, origin);
    dbl_memory_release(memory);
    mapping->context = context;
    mapping->readable = mapping->writable = memory->device < 0 ? UINT32_MAX : 1U << memory->device;
    return mapping;
}

static CUresult allocate(const dbl_context *context, CUdeviceptr *address, uint64_t size,
                         dbl_origin origin) {
    DBL_REQUIRE(address && size, INVALID_VALUE);
    if (!heap && (heap = dbl_reserve(HEAP_BYTES, 2 * EBB_MIB, 0)))
        ebb_free_ranges_add(&gaps, heap, HEAP_BYTES);
    dbl_memory *memory = dbl_memory_new((int)context->device, size, NULL);
    DBL_REQUIRE(memory, OUT_OF_MEMORY);
    uint64_t taken, alignment = size < 2 * EBB_MIB ? ALIGNMENT : 2 * EBB_MIB;
    if (!ebb_free_ranges_take_best_fit(&gaps, ebb_round_up(size, ALIGNMENT), alignment, &taken)) {
        dbl_memory_release(memory);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = adopt(taken, memory, origin, context)->address;
    return CUDA_SUCCESS;
}

static void release(dbl_mapping *mapping) {
    if (mapping->memory->device >= 0)
        ebb_free_ranges_add(&gaps, mapping->address,
                            ebb_round_up(mapping->memory->size, ALIGNMENT));
    if (mapping->origin == DBL_REGISTERED)
        dbl_unpin(mapping->memory->bytes, dbl_pointer(mapping->address), mapping->memory->size);
    dbl_unmap(mapping);
}

void dbl_drop_allocations(const dbl_context *context) {
    dbl_run_all();
    uint64_t at = 0;
    for (dbl_mapping *mapping; (mapping = dbl_mapping_from(at));) {
        at = mapping->address + mapping->memory->size;
        if (mapping->context == context)
            release(mapping);
    }
}

/* The allocation that starts at an address, if it has one of two origins. */
static dbl_mapping *allocation(uint64_t address, dbl_origin one, dbl_origin other) {
    dbl_mapping *mapping = dbl_mapping_at(address);
    return mapping && mapping->address == address && !mapping->freed &&
                   (mapping->origin == one || mapping->origin == other)
               ? mapping
               : NULL;
}

static CUresult free_now(dbl_mapping *mapping) {
    DBL_REQUIRE(mapping, INVALID_VALUE);
    if (dbl_config.free_waits && mapping->origin != DBL_POOLED)
        dbl_wait(&mapping->context->queued);
    dbl_check_idle(mapping);
    release(mapping);
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuMemAlloc_v2, 3020, DBL_CONTEXT | DBL_UNSAFE | DBL_TAKES_MEMORY,
          (CUdeviceptr * address, size_t size), (address, size)) {
    return allocate(dbl_current(), address, size, DBL_ALLOCATED);
}

DBL_ENTRY(cuMemAllocPitch_v2, 3020, DBL_CONTEXT | DBL_UNSAFE | DBL_TAKES_MEMORY,
          (CUdeviceptr * address, size_t *pitch, size_t width, size_t rows, unsigned unit),
          (address, pitch, width, rows, unit)) {
    DBL_REQUIRE(pitch && (unit == 4 || unit == 8 || unit == 16), INVALID_VALUE);
    DBL_REQUIRE(width <= INT32_MAX && rows <= INT32_MAX, OUT_OF_MEMORY);
    *pitch = ebb_round_up(width, ALIGNMENT);
    return allocate(dbl_current(), address, *pitch * rows, DBL_ALLOCATED);
}

DBL_ENTRY(cuMemFree_v2, 3020, DBL_CONTEXT | DBL_UNSAFE, (CUdeviceptr address), (address)) {
    return address ? free_now(allocation(address, DBL_ALLOCATED, DBL_POOLED)) : CUDA_SUCCESS;
}

/* A stream-ordered allocation and its free each count as writing all of it. */
static void run_pool_work(dbl_work *work) {
    dbl_write(work->transfer.to, NULL, work->transfer.width);
    if (work->record.kind == DBL_FREE)
        release(dbl_mapping_at(work->transfer.to));
}

static CUresult submit_pool_work(dbl_stream *stream, dbl_work_kind kind, dbl_mapping *mapping) {
    dbl_work *work = dbl_work_new(kind, run_pool_work, 0);
    work->transfer = (dbl_transfer){.to = mapping->address, .width = mapping->memory->size};
    return dbl_submit(stream, work);
}

/* Graphs that own memory are not modelled. */
static CUresult find_pool_stream(CUstream handle, dbl_stream **stream) {
    DBL_TRY(dbl_find_stream(handle, stream));
    DBL_REQUIRE(!(*stream)->branch.id, NOT_SUPPORTED);
    return dbl_check_implicit(*stream);
}

DBL_STREAM_ENTRY(cuMemAllocAsync, _ptsz, 11020, DBL_CONTEXT | DBL_TAKES_MEMORY,
                 (CUdeviceptr * address, size_t size, CUstream handle), (address, size, handle)) {
    dbl_stream *stream;
    DBL_TRY(find_pool_stream(handle, &stream));
    if (address && !size) {
        *address = 0;
        return CUDA_SUCCESS;
    }
    DBL_TRY(allocate(stream->context, address, size, DBL_POOLED));
    return submit_pool_work(stream, DBL_ALLOCATE, dbl_mapping_at(*address));
}

DBL_STREAM_ENTRY(cuMemFreeAsync, _ptsz, 11020, DBL_CONTEXT, (CUdeviceptr address, CUstream handle),
                 (address, handle)) {
    dbl_stream *stream;
    DBL_TRY(find_pool_stream(handle, &stream));
    if (!address)
        return CUDA_SUCCESS;
    dbl_mapping *mapping = allocation(address, DBL_ALLOCATED, DBL_POOLED);
    DBL_REQUIRE(mapping, INVALID_VALUE);
    mapping->freed = true;
    return submit_pool_work(stream, DBL_FREE, mapping);
}

/* Each device has one pool, whose handle is the address of its set of peers. */
static uint32_t pool_peers[DBL_DEVICES];

uint32_t dbl_pool_peers(int device) {
    return pool_peers[device];
}

DBL_ENTRY(cuDeviceGetDefaultMemPool, 11020, DBL_INIT, (CUmemoryPool * pool, CUdevice device),
          (pool, device)) {
    DBL_REQUIRE(pool, INVALID_VALUE);
    DBL_TRY(dbl_check_device(device));
    *pool = (CUmemoryPool)&pool_peers[device];
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuMemPoolSetAccess, 11020, DBL_INIT,
          (CUmemoryPool pool, const CUmemAccessDesc *accesses, size_t count),
          (pool, accesses, count)) {
    DBL_REQUIRE((uintptr_t)pool - (uintptr_t)pool_peers < sizeof pool_peers && accesses,
                INVALID_VALUE);
    DBL_REQUIRE(count == 1 && accesses->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, NOT_SUPPORTED);
    DBL_TRY(dbl_check_device(accesses->location.id));
    DBL_REQUIRE(!dbl_config.no_peers, INVALID_DEVICE);
    *(uint32_t *)pool |= 1U << accesses->location.id;
    return CUDA_SUCCESS;
}

static CUresult allocate_pinned(void **address, size_t size) {
    DBL_REQUIRE(address, INVALID_VALUE);
    *address = NULL;
    if (!size)
        return CUDA_SUCCESS;
    dbl_memory *memory = dbl_memory_new(-1, size, NULL);
    DBL_REQUIRE(memory, OUT_OF_MEMORY);
    *address = memset(memory->bytes, (int)dbl_config.poison, size);
    memory->spans.at[0].filled = true;
    adopt((uintptr_t)*address, memory, DBL_HOST, dbl_current());
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuMemHostAlloc, 2020, DBL_CONTEXT | DBL_UNSAFE | DBL_TAKES_MEMORY,
          (void **address, size_t size, unsigned flags), (address, size, flags)) {
    DBL_REQUIRE(flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED, INVALID_VALUE);
    return allocate_pinned(address, size);
}

DBL_ENTRY(cuMemAllocHost_v2, 3020, DBL_CONTEXT | DBL_UNSAFE | DBL_TAKES_MEMORY,
          (void **address, size_t size), (address, size)) {
    return allocate_pinned(address, size);
}

DBL_ENTRY(cuMemFreeHost, 2000, DBL_CONTEXT | DBL_UNSAFE, (void *address), (address)) {
    return address ? free_now(allocation((uintptr_t)address, DBL_HOST, DBL_HOST)) : CUDA_SUCCESS;
}

DBL_ENTRY(cuMemHostRegister_v2, 6050, DBL_CONTEXT | DBL_UNSAFE | DBL_TAKES_MEMORY,
          (void *address, size_t size, unsigned flags), (address, size, flags)) {
    DBL_REQUIRE(address && size && flags < 2 * CU_MEMHOSTREGISTER_READ_ONLY, INVALID_VALUE);
    const dbl_mapping *next = dbl_mapping_from((uintptr_t)address);
    DBL_REQUIRE(!next || next->address >= (uintptr_t)address + size,
                HOST_MEMORY_ALREADY_REGISTERED);
    void *pinned = dbl_pin(address, size);
    DBL_REQUIRE(pinned, INVALID_VALUE);
    dbl_memory *memory = dbl_memory_new(-1, size, pinned);
    if (!memory)
        dbl_unpin(pinned, address, size);
    DBL_REQUIRE(memory, OUT_OF_MEMORY);
    adopt((uintptr_t)address, memory, DBL_REGISTERED, dbl_current());
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuMemHostUnregister, 4000, DBL_CONTEXT | DBL_UNSAFE, (void *address), (address)) {
    dbl_mapping *mapping = allocation((uintptr_t)address, DBL_REGISTERED, DBL_REGISTERED);
    return mapping ? free_now(mapping) : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

DBL_ENTRY(cuMemGetInfo_v2, 3020, DBL_CONTEXT, (size_t * free_bytes, size_t *total_bytes),
          (free_bytes, total_bytes)) {
    if (free_bytes)
        *free_bytes = dbl_config.device_bytes - dbl_config.context_bytes -
                      dbl_device_bytes((int)dbl_current()->device);
    if (total_bytes)
        *total_bytes = dbl_config.device_bytes;
    return CUDA_SUCCESS;
}
