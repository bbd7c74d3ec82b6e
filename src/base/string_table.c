#include "base/string_table.h"

#include <string.h>

/* Strings whose hashes collide take successive keys. Leaves the first free one in *key. */
static uint32_t look_up(const ebb_names *names, const char *text, uint64_t *key) {
    for (*key = ebb_hash_text(text, SIZE_MAX);; ++*key) {
        uint32_t index = ebb_map_get(&names->by_hash, *key);
        if (index == EBB_NONE || strcmp(ebb_name(names, index), text) == 0)
            return index;
    }
}

uint32_t ebb_names_find(const ebb_names *names, const char *text) {
    uint64_t key;
    return look_up(names, text, &key);
}

uint32_t ebb_names_add(ebb_names *names, const char *text) {
    uint64_t key;
    uint32_t index = look_up(names, text, &key);
    if (index != EBB_NONE)
        return index;
    size_t size = strlen(text) + 1;
    index = (uint32_t)names->starts.count;
    EBB_PUSH(names->starts, names->text.count);
    EBB_RESERVE(names->text, names->text.count + size);
    memcpy(names->text.at + names->text.count, text, size);
    names->text.count += size;
    ebb_map_put(&names->by_hash, key, index);
    return index;
}

void ebb_names_free(ebb_names *names) {
    free(names->text.at);
    free(names->starts.at);
    ebb_map_free(&names->by_hash);
    *names = (ebb_names){0};
}
