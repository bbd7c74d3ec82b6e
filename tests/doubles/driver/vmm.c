/* The virtual memory API. A call that fails changes nothing. */
#include "address_space.h"

#include <sys/mman.h>

#define LOW_ADDRESS (UINT64_C(1) << 40)

static ebb_tree reservations; /* (address, size) */

/* Times measured on an H100 for a page of 2 MiB, in ns. A host handle of 256 MiB took 79 ms. */
typedef enum { CREATE, MAP, SET_ACCESS, UNMAP, RELEASE, STAGES } stage;
static const uint64_t device_ns[STAGES] = {12000, 700, 34000, 21000, 14000};
static const uint64_t host_ns[STAGES] = {746000, 1100, 68000, 39000, 67000};
enum { NS_PER_FURTHER_HOST_MIB = 308000 };

static void take_time(stage what, const dbl_memory *memory) {
    if (!dbl_config.mapping_times)
        return;
    dbl_advance_host_time(memory->device < 0 ? host_ns[what] : device_ns[what]);
    if (what == CREATE && memory->device < 0 && memory->size > 2 * EBB_MIB)
        dbl_advance_host_time((memory->size / EBB_MIB - 2) * NS_PER_FURTHER_HOST_MIB);
}

static bool is_granular(uint64_t value) {
    return value % dbl_config.granularity == 0;
}

static bool is_within_reservation(uint64_t address, uint64_t size) {
    ebb_pair found;
    return ebb_tree_floor(&reservations, (ebb_pair){address, UINT64_MAX}, &found) &&
           size <= found.second && address - found.first <= found.second - size;
}

bool dbl_is_reserved(uint64_t address) {
    return is_within_reservation(address, 1);
}

static bool is_unmapped(uint64_t address, uint64_t size) {
    const dbl_mapping *next = dbl_mapping_from(address);
    return !next || next->address >= address + size;
}

/* Whether the range is whole mappings, with no gaps. */
static bool is_tiled(uint64_t address, uint64_t size) {
    uint64_t at = address;
    while (at - address < size) {
        const dbl_mapping *mapping = dbl_mapping_at(at);
        if (!mapping || mapping->address != at || mapping->origin != DBL_MAPPED)
            return false;
        at += mapping->memory->size;
    }
    return size && at - address == size;
}

/* Gives -1 for the host. */
static CUresult device_of(const CUmemAllocationProp *properties, int *device) {
    DBL_REQUIRE(properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED, INVALID_VALUE);
    *device = -1;
    switch (properties->location.type) {
    case CU_MEM_LOCATION_TYPE_DEVICE:
        *device = properties->location.id;
        return dbl_check_device(*device);
    case CU_MEM_LOCATION_TYPE_HOST:
        DBL_REQUIRE(!dbl_config.no_host_handles, NOT_SUPPORTED);
        return properties->requestedHandleTypes ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
        DBL_REQUIRE(dbl_config.no_host_handles != 1, NOT_SUPPORTED);
        return properties->location.id ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

DBL_ENTRY(cuMemGetAllocationGranularity, 10020, DBL_INIT,
          (size_t * granularity, const CUmemAllocationProp *properties,
           CUmemAllocationGranularity_flags option),
          (granularity, properties, option)) {
    int device;
    DBL_REQUIRE(granularity && option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED, INVALID_VALUE);
    DBL_TRY(device_of(properties, &device));
    *granularity = dbl_config.granularity;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuMemAddressReserve, 10020, DBL_INIT | DBL_TAKES_MEMORY,
          (CUdeviceptr * address, size_t size, size_t alignment, CUdeviceptr hint,
           unsigned long long flags),
          (address, size, alignment, hint, flags)) {
    DBL_REQUIRE(address && size && is_granular(size) && is_granular(hint), INVALID_VALUE);
    DBL_REQUIRE(!(alignment & (alignment - 1)) && !flags, INVALID_VALUE);
    if (!hint && size >= LOW_ADDRESS) /* as a real driver places such a range */
        hint = LOW_ADDRESS;
    uint64_t reserved = dbl_reserve(size, EBB_MAX(alignment, dbl_config.granularity), hint);
    DBL_REQUIRE(reserved, OUT_OF_MEMORY);
    ebb_tree_insert(&reservations, (ebb_pair){reserved, size});
    dbl_count.reservations++;
    *address = reserved;
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuMemAddressFree, 10020, DBL_INIT, (CUdeviceptr address, size_t size), (address, size)) {
    ebb_pair wanted = {address, size}, found;
    DBL_REQUIRE(ebb_tree_floor(&reservations, wanted, &found), INVALID_VALUE);
    DBL_REQUIRE(found.first == address && found.second == size, INVALID_VALUE);
    DBL_REQUIRE(is_unmapped(address, size), INVALID_VALUE);
    ebb_tree_remove(&reservations, wanted);
    dbl_count.reservations--;
    munmap(dbl_pointer(address), size);
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuMemCreate, 10020, DBL_INIT | DBL_UNSAFE | DBL_TAKES_MEMORY,
          (CUmemGenericAllocationHandle * handle, size_t size,
           const CUmemAllocationProp *properties, unsigned long long flags),
          (handle, size, properties, flags)) {
    int device;
    DBL_REQUIRE(handle && size && is_granular(size) && !flags, INVALID_VALUE);
    DBL_TRY(device_of(properties, &device));
    dbl_memory *memory = dbl_memory_new(device, size, NULL);
    DBL_REQUIRE(memory, OUT_OF_MEMORY);
    *handle = (uintptr_t)dbl_handle_new(DBL_A_MEMORY, memory);
    dbl_count.handles++;
    take_time(CREATE, memory);
    return CUDA_SUCCESS;
}

/* The memory lasts while it is mapped, so it is the unmapping that must wait for its users. */
DBL_ENTRY(cuMemRelease, 10020, DBL_INIT | DBL_UNSAFE, (CUmemGenericAllocationHandle handle),
          (handle)) {
    dbl_memory *memory = dbl_handle_find(DBL_A_MEMORY, dbl_pointer(handle));
    DBL_REQUIRE(memory, INVALID_VALUE);
    dbl_handle_drop(dbl_pointer(handle));
    dbl_count.handles--;
    take_time(RELEASE, memory);
    dbl_memory_release(memory);
    return CUDA_SUCCESS;
}

DBL_ENTRY(cuMemMap, 10020, DBL_INIT | DBL_UNSAFE | DBL_TAKES_MEMORY,
          (CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
           unsigned long long flags),
          (address, size, offset, handle, flags)) {
    dbl_memory *memory = dbl_handle_find(DBL_A_MEMORY, dbl_pointer(handle));
    DBL_REQUIRE(memory && size && is_granular(size) && is_granular(address), INVALID_VALUE);
    DBL_REQUIRE(!offset && size == memory->size, NOT_SUPPORTED);
    DBL_REQUIRE(!flags && is_within_reservation(address, size), INVALID_VALUE);
    DBL_REQUIRE(is_unmapped(address, size), INVALID_VALUE);
    dbl_map(address, memory, DBL_MAPPED);
    dbl_count.mappings++;
    take_time(MAP, memory);
    return CUDA_SUCCESS;
}

static uint64_t accessible_count;

DBL_ENTRY(cuMemUnmap, 10020, DBL_INIT | DBL_UNSAFE, (CUdeviceptr address, size_t size),
          (address, size)) {
    DBL_REQUIRE(is_tiled(address, size), INVALID_VALUE);
    for (uint64_t at = address; at < address + size;) {
        dbl_mapping *mapping = dbl_mapping_at(at);
        at += mapping->memory->size;
        dbl_check_idle(mapping);
        accessible_count -= mapping->readable != 0;
        dbl_count.mappings--;
        take_time(UNMAP, mapping->memory);
        dbl_unmap(mapping);
    }
    return CUDA_SUCCESS;
}

static void set_access(dbl_mapping *mapping, const CUmemAccessDesc *access) {
    uint32_t bit = 1U << access->location.id;
    uint32_t readable = (mapping->readable & ~bit) | (access->flags ? bit : 0);
    uint32_t writable = (mapping->writable & ~bit) |
                        (access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? bit : 0);
    if (mapping->readable & ~readable || mapping->writable & ~writable)
        dbl_check_idle(mapping);
    if (!mapping->readable)
        mapping->serial = ++dbl_serial;
    accessible_count += (readable != 0) - (mapping->readable != 0);
    take_time(SET_ACCESS, mapping->memory);
    mapping->readable = readable;
    mapping->writable = writable;
}

DBL_ENTRY(cuMemSetAccess, 10020, DBL_INIT | DBL_UNSAFE | DBL_TAKES_MEMORY,
          (CUdeviceptr address, size_t size, const CUmemAccessDesc *accesses, size_t count),
          (address, size, accesses, count)) {
    DBL_REQUIRE(accesses && count && is_tiled(address, size), INVALID_VALUE);
    for (size_t i = 0; i < count; i++) {
        DBL_REQUIRE(accesses[i].location.type == CU_MEM_LOCATION_TYPE_DEVICE, NOT_SUPPORTED);
        DBL_REQUIRE(accesses[i].flags <= CU_MEM_ACCESS_FLAGS_PROT_READ ||
                        accesses[i].flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
                    INVALID_VALUE);
        DBL_TRY(dbl_check_device(accesses[i].location.id));
        int owner = dbl_mapping_at(address)->memory->device;
        DBL_REQUIRE(!dbl_config.no_peers || owner < 0 || owner == accesses[i].location.id,
                    INVALID_DEVICE);
    }
    uint64_t wanted = accessible_count;
    for (uint64_t at = address; at < address + size; at += dbl_mapping_at(at)->memory->size)
        wanted += !dbl_mapping_at(at)->readable;
    DBL_REQUIRE(wanted <= dbl_config.mappings, OUT_OF_MEMORY);
    for (uint64_t at = address; at < address + size; at += dbl_mapping_at(at)->memory->size)
        for (size_t i = 0; i < count; i++)
            set_access(dbl_mapping_at(at), &accesses[i]);
    return CUDA_SUCCESS;
}
