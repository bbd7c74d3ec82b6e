/* Bit sets of item indices, stored as arrays of 64-bit words. */
#ifndef EBB_TOOL_PLACE_BITSET_H
#define EBB_TOOL_PLACE_BITSET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline bool ebb_bits_has(const uint64_t *set, uint32_t index) {
    return set[index / 64] >> index % 64 & 1;
}

static inline void ebb_bits_flip(uint64_t *set, uint32_t index) {
    set[index / 64] ^= UINT64_C(1) << index % 64;
}

typedef struct {
    const uint64_t *one, *other;
    size_t words, next_word;
    uint64_t bits;
} ebb_bits_walk;

static inline uint32_t ebb_bits_next(ebb_bits_walk *walk) {
    for (; !walk->bits; walk->next_word++) {
        if (walk->next_word == walk->words)
            return UINT32_MAX;
        walk->bits = walk->one[walk->next_word] & walk->other[walk->next_word];
    }
    uint32_t index = (uint32_t)(walk->next_word - 1) * 64 + (uint32_t)__builtin_ctzll(walk->bits);
    walk->bits &= walk->bits - 1;
    return index;
}

/* Visits the indices that are in both sets. The body may not use `break`. */
#define EBB_EACH_COMMON(index, a, b, count)                                                        \
    for (ebb_bits_walk walk = {a, b, count, 0, 0}; walk.one; walk.one = NULL)                      \
        for (uint32_t(index); ((index) = ebb_bits_next(&walk)) != UINT32_MAX;)

#endif
