#include "base/radix_sort.h"

#include "base/alloc.h"

#include <string.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

static void sort_by_digit(const ebb_keyed *from, ebb_keyed *to, size_t count, unsigned shift) {
    size_t next[DIGITS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        next[(from[i].key >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        next[digit] += next[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[next[(from[i].key >> shift) % DIGITS]++] = from[i];
}

void ebb_sort_keyed(ebb_keyed *list, size_t count) {
    uint64_t varying = 0;
    for (size_t i = 1; i < count; i++)
        varying |= list[i].key ^ list[0].key;
    ebb_keyed *spare = EBB_NEW(ebb_keyed, count), *from = list, *to = spare;
    while (varying) {
        unsigned shift = (unsigned)__builtin_ctzll(varying);
        varying &= ~((uint64_t)(DIGITS - 1) << shift);
        sort_by_digit(from, to, count, shift);
        ebb_keyed *sorted = to;
        to = from;
        from = sorted;
    }
    if (from != list)
        memcpy(list, from, count * sizeof *list);
    free(spare);
}
