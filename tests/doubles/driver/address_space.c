/* Translates device addresses to physical memory. */
#include "address_space.h"

#include <sys/mman.h>

static ebb_tree mappings; /* (address, mapping) */

dbl_mapping *dbl_map(uint64_t address, dbl_memory *memory, dbl_origin origin) {
    dbl_mapping *mapping = EBB_NEW(dbl_mapping, 1);
    *mapping = (dbl_mapping){address, ++dbl_serial, memory, .origin = origin};
    memory->references++;
    ebb_tree_insert(&mappings, (ebb_pair){address, (uintptr_t)mapping});
    dbl_count.records++;
    return mapping;
}

void dbl_unmap(dbl_mapping *mapping) {
    ebb_tree_remove(&mappings, (ebb_pair){mapping->address, (uintptr_t)mapping});
    dbl_count.records--;
    dbl_memory_release(mapping->memory);
    free(mapping->users.at);
    free(mapping);
}

dbl_mapping *dbl_mapping_at(uint64_t address) {
    ebb_pair found;
    if (!ebb_tree_floor(&mappings, (ebb_pair){address, UINT64_MAX}, &found))
        return NULL;
    dbl_mapping *mapping = dbl_pointer(found.second);
    return address - mapping->address < mapping->memory->size ? mapping : NULL;
}

dbl_mapping *dbl_mapping_from(uint64_t address) {
    dbl_mapping *mapping = dbl_mapping_at(address);
    ebb_pair found;
    if (!mapping && ebb_tree_ceiling(&mappings, (ebb_pair){address, 0}, &found))
        mapping = dbl_pointer(found.second);
    return mapping;
}

/* What work uses is known only once it has run. */
void dbl_check_idle(const dbl_mapping *mapping) {
    dbl_run_all();
    EBB_EACH (user, mapping->users)
        if (user->tick > dbl_host.at[user->lane])
            dbl_violation("pending", "%s of %#lx, though the host has not waited for %s",
                          dbl_the_call.name, mapping->address, user->name);
}

static bool may_use(const dbl_mapping *mapping, bool writes) {
    const dbl_work *work = dbl_running;
    uint32_t allowed = writes ? mapping->writable : mapping->readable;
    uint32_t own = 1U << work->context->device;
    if (mapping->origin == DBL_ALLOCATED)
        own |= work->context->peers;
    if (mapping->origin == DBL_POOLED)
        allowed |= dbl_pool_peers(mapping->memory->device);
    return mapping->serial < work->serial &&
           allowed & (work->record.kind == DBL_KERNEL ? own : UINT32_MAX);
}

static void note_user(dbl_mapping *mapping) {
    const dbl_work *work = dbl_running;
    dbl_use use = {work->lane, work->tick, mapping->address, work->record.name};
    EBB_EACH (user, mapping->users)
        if (user->lane == use.lane) {
            *user = use;
            return;
        }
    EBB_PUSH(mapping->users, use);
}

static void use_range(uint64_t address, uint64_t size, bool writes, char *host) {
    if (!dbl_running)
        dbl_violation("callback", "device memory was used from outside a kernel");
    while (size) {
        dbl_mapping *mapping = dbl_mapping_at(address);
        if (!mapping || !may_use(mapping, writes)) {
            dbl_running->context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
            if (host && !writes)
                memset(host, (int)dbl_config.poison, size);
            return;
        }
        uint64_t offset = address - mapping->address;
        uint64_t length = EBB_MIN(size, mapping->memory->size - offset);
        note_user(mapping);
        dbl_use_memory(mapping, offset, length, writes, host);
        address += length;
        size -= length;
        host = host ? host + length : NULL;
    }
}

void dbl_read(CUdeviceptr address, void *into, size_t size) {
    use_range(address, size, false, into);
}

void dbl_write(CUdeviceptr address, const void *from, size_t size) {
    use_range(address, size, true, (char *)from);
}

void dbl_touch(CUdeviceptr address) {
    dbl_mapping *mapping = dbl_mapping_at(address);
    if (mapping && may_use(mapping, false))
        note_user(mapping);
    else
        dbl_running->context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
}

void dbl_host_access(const void *address, size_t size, int writes) {
    dbl_lock();
    const dbl_mapping *mapping = dbl_mapping_at((uintptr_t)address);
    if (mapping && mapping->origin >= DBL_HOST && size) {
        dbl_run_all();
        dbl_check_host_use(mapping, (uintptr_t)address - mapping->address, size, writes);
    }
    dbl_unlock();
}

uint64_t dbl_reserve(uint64_t size, uint64_t alignment, uint64_t hint) {
    if (size > UINT64_C(1) << 46 || alignment > UINT64_C(1) << 46)
        return 0;
    char *region = mmap(dbl_pointer(hint), size + alignment, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (region == MAP_FAILED)
        return 0;
    uint64_t before = ebb_round_up((uintptr_t)region, alignment) - (uintptr_t)region;
    if (before)
        munmap(region, before);
    munmap(region + before + size, alignment - before);
    return (uintptr_t)region + before;
}
