/* A hash map from 64-bit keys to indices. All zeros is empty. Inline, since the runtime's
 * allocation path uses it. */
#ifndef EBB_BASE_HASH_MAP_H
#define EBB_BASE_HASH_MAP_H

#include "base/numbers.h"

typedef struct {
    uint64_t key;
    uint32_t value; /* EBB_NONE marks an empty entry */
} ebb_map_entry;

typedef struct {
    ebb_map_entry *entries; /* linear probing, at most half full */
    size_t capacity, count;
} ebb_map;

void ebb_map_grow(ebb_map *map);
void ebb_map_free(ebb_map *map); /* leaves it empty */

static inline size_t ebb_map_first_slot(const ebb_map *map, uint64_t key) {
    return (size_t)((key * UINT64_C(0x9e3779b97f4a7c15)) >> 32) & (map->capacity - 1);
}

static inline size_t ebb_map_probe(const ebb_map *map, uint64_t key) {
    size_t i = ebb_map_first_slot(map, key);
    while (map->entries[i].value != EBB_NONE && map->entries[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return i;
}

/* EBB_NONE if absent. */
static inline uint32_t ebb_map_get(const ebb_map *map, uint64_t key) {
    return map->count ? map->entries[ebb_map_probe(map, key)].value : EBB_NONE;
}

static inline void ebb_map_put(ebb_map *map, uint64_t key, uint32_t value) {
    if (2 * (map->count + 1) > map->capacity)
        ebb_map_grow(map);
    ebb_map_entry *entry = &map->entries[ebb_map_probe(map, key)];
    map->count += entry->value == EBB_NONE;
    *entry = (ebb_map_entry){key, value};
}

/* Removes the key and returns its value, or EBB_NONE. */
static inline uint32_t ebb_map_take(ebb_map *map, uint64_t key) {
    if (!map->count)
        return EBB_NONE;
    size_t mask = map->capacity - 1, hole = ebb_map_probe(map, key);
    uint32_t value = map->entries[hole].value;
    if (value == EBB_NONE)
        return value;
    for (size_t i = (hole + 1) & mask; map->entries[i].value != EBB_NONE; i = (i + 1) & mask)
        if (((i - ebb_map_first_slot(map, map->entries[i].key)) & mask) >= ((i - hole) & mask)) {
            map->entries[hole] = map->entries[i];
            hole = i;
        }
    map->entries[hole].value = EBB_NONE;
    map->count--;
    return value;
}

#endif
