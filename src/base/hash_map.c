#include "base/hash_map.h"

#include "base/alloc.h"

void ebb_map_grow(ebb_map *map) {
    ebb_map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->entries = EBB_NEW(ebb_map_entry, map->capacity);
    for (size_t i = 0; i < map->capacity; i++)
        map->entries[i].value = EBB_NONE;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].value != EBB_NONE)
            map->entries[ebb_map_probe(map, old.entries[i].key)] = old.entries[i];
    free(old.entries);
}

void ebb_map_free(ebb_map *map) {
    free(map->entries);
    *map = (ebb_map){0};
}
