#include "lib/host/page_table_cache.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

/* A failure may leave the destination unmapped, so it is tried first where that does not matter. */
static bool kernel_moves_entries(int frames_fd) {
    size_t unit = (size_t)sysconf(_SC_PAGESIZE);
    void *from = mmap(NULL, unit, PROT_READ, MAP_SHARED, frames_fd, 0);
    if (from == MAP_FAILED)
        return false;
    void *to = mremap(from, unit, unit, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
    munmap(from, unit);
    return to != MAP_FAILED && munmap(to, unit) == 0;
}

void ebb_page_table_cache_open(ebb_page_table_cache *cache, int frames_fd, uint64_t frame_bytes,
                               uint64_t reserved_bytes) {
    void *base = kernel_moves_entries(frames_fd)
                     ? mmap(NULL, reserved_bytes, PROT_NONE, EBB_RESERVE_FLAGS, -1, 0)
                     : MAP_FAILED;
    if (base != MAP_FAILED)
        *cache = (ebb_page_table_cache){base, reserved_bytes, frame_bytes, frames_fd, .on = true};
}

void ebb_page_table_cache_close(ebb_page_table_cache *cache) {
    if (cache->base)
        munmap(cache->base, cache->reserved_bytes);
    free(cache->cached.at);
    *cache = (ebb_page_table_cache){0};
}

/* Frames that stayed here would count twice as resident, once they are mapped elsewhere. */
static bool turn_off(ebb_page_table_cache *cache) {
    if (mmap(cache->base, cache->reserved_bytes, PROT_NONE, EBB_RESERVE_FLAGS | MAP_FIXED, -1, 0) ==
        MAP_FAILED)
        ebb_exit_out_of_memory();
    return cache->on = false;
}

static bool move_entries(char *from, char *to, size_t size_bytes) {
    return mremap(from, size_bytes, size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
                  to) != MAP_FAILED;
}

static void mark_cached(ebb_page_table_cache *cache, uint32_t first, uint32_t count) {
    while (cache->cached.count < (size_t)first + count)
        EBB_PUSH(cache->cached, false);
    memset(&cache->cached.at[first], true, count);
}

/* Entries are kept writable, so that neighbours form one mapping and move in one call. */
void ebb_page_table_cache_put(ebb_page_table_cache *cache, ebb_frame_mapping mapping) {
    size_t size_bytes = mapping.count * cache->frame_bytes, end = mapping.first + mapping.count;
    if (!cache->on || end * cache->frame_bytes > cache->reserved_bytes)
        return;
    char *own = cache->base + mapping.first * cache->frame_bytes;
    if (!move_entries(mapping.address, own, size_bytes) ||
        (mapping.read_only && mprotect(own, size_bytes, PROT_READ | PROT_WRITE) != 0)) {
        turn_off(cache);
        return;
    }
    mark_cached(cache, mapping.first, mapping.count);
}

bool ebb_page_table_cache_map(ebb_page_table_cache *cache, uint32_t first, uint32_t count) {
    uint64_t unit = cache->frame_bytes;
    if (!cache->on || ((uint64_t)first + count) * unit > cache->reserved_bytes)
        return false;
    for (uint32_t from = first, end; from < first + count; from = end + 1) {
        for (end = from; end < first + count && !ebb_page_table_cache_has(cache, end);)
            end++;
        if (end > from && mmap(cache->base + from * unit, (end - from) * unit,
                               PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_NORESERVE,
                               cache->frames_fd, (off_t)(from * unit)) == MAP_FAILED)
            return turn_off(cache);
    }
    mark_cached(cache, first, count);
    return true;
}

bool ebb_page_table_cache_take(ebb_page_table_cache *cache, ebb_frame_mapping mapping) {
    size_t size_bytes = mapping.count * cache->frame_bytes;
    char *own = cache->base + mapping.first * cache->frame_bytes;
    memset(&cache->cached.at[mapping.first], false, mapping.count);
    return ((!mapping.read_only || mprotect(own, size_bytes, PROT_READ) == 0) &&
            move_entries(own, mapping.address, size_bytes)) ||
           turn_off(cache);
}

bool ebb_page_table_cache_move(ebb_page_table_cache *cache, char *from, ebb_frame_mapping to) {
    return cache->on &&
           (move_entries(from, to.address, to.count * cache->frame_bytes) || turn_off(cache));
}
