#include "tool/place/successor_set.h"

#include "base/alloc.h"

static uint64_t bit(uint32_t value) {
    return UINT64_C(1) << value % 64;
}

ebb_successor_set ebb_successor_set_new(uint32_t largest) {
    ebb_successor_set set;
    for (int level = 0; level < EBB_SUCCESSOR_LEVELS; level++) {
        largest /= 64;
        set.words[level] = EBB_NEW(uint64_t, largest + 1);
    }
    return set;
}

void ebb_successor_set_free(ebb_successor_set *set) {
    for (int level = 0; level < EBB_SUCCESSOR_LEVELS; level++)
        free(set->words[level]);
}

void ebb_successor_set_add(ebb_successor_set *set, uint32_t value) {
    for (int level = 0; level < EBB_SUCCESSOR_LEVELS; level++, value /= 64)
        set->words[level][value / 64] |= bit(value);
}

void ebb_successor_set_remove(ebb_successor_set *set, uint32_t value) {
    for (int level = 0; level < EBB_SUCCESSOR_LEVELS; level++, value /= 64)
        if (set->words[level][value / 64] &= ~bit(value))
            return;
}

uint32_t ebb_successor(const ebb_successor_set *set, uint32_t value) {
    int level = 0;
    uint64_t word;
    for (; !(word = set->words[level][value / 64] & ~(2 * bit(value) - 1)); level++)
        value /= 64;
    value = value / 64 * 64 + (uint32_t)__builtin_ctzll(word);
    while (level--)
        value = value * 64 + (uint32_t)__builtin_ctzll(set->words[level][value]);
    return value;
}

uint32_t ebb_predecessor(const ebb_successor_set *set, uint32_t value) {
    int level = 0;
    uint64_t word;
    for (; !(word = set->words[level][value / 64] & (bit(value) - 1)); level++)
        value /= 64;
    value = value / 64 * 64 + 63 - (uint32_t)__builtin_clzll(word);
    while (level--)
        value = value * 64 + 63 - (uint32_t)__builtin_clzll(set->words[level][value]);
    return value;
}
