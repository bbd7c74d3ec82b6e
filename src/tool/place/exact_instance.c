#include "tool/place/exact_instance.h"

#include "tool/place/bitset.h"

#include <string.h>

static uint64_t *node(const ebb_exact_instance *p, size_t index) {
    return p->present + index * p->words;
}

static void unite(uint64_t *set, const uint64_t *other, size_t words) {
    for (size_t word = 0; word < words; word++)
        set[word] |= other[word];
}

static void list_present(ebb_exact_instance *p) {
    size_t length = p->packing.length;
    p->present = EBB_NEW(uint64_t, (2 * length + 1) * p->words);
    for (uint32_t item = 0; item < p->packing.items.count; item++)
        EBB_EACH_SPAN (span, &p->packing, &p->packing.items.at[item]) {
            ebb_bits_flip(node(p, length + span->from), item);
            ebb_bits_flip(node(p, length + span->to), item);
        }
    for (size_t word = length * p->words; word < 2 * length * p->words; word++)
        p->present[word + p->words] ^= p->present[word];
    for (size_t i = 2 * length; i-- > 2;)
        unite(node(p, i / 2), node(p, i), p->words);
}

static void list_neighbours(ebb_exact_instance *p, uint32_t item) {
    uint64_t *set = p->neighbours + item * p->words;
    size_t length = p->packing.length;
    EBB_EACH_SPAN (span, &p->packing, &p->packing.items.at[item])
        for (size_t a = length + span->from, b = length + span->to; a < b; a /= 2, b /= 2) {
            if (a % 2)
                unite(set, node(p, a++), p->words);
            if (b % 2)
                unite(set, node(p, --b), p->words);
        }
    ebb_bits_flip(set, item);
}

ebb_exact_instance ebb_exact_instance_new(const ebb_packing *packing, const ebb_margins *margins) {
    size_t count = packing->items.count;
    ebb_exact_instance p = {ebb_packing_reduce(packing), EBB_NEW(ebb_margins, count),
                            .words = ebb_divide_up(count, 64)};
    if (margins)
        memcpy(p.margins, margins, count * sizeof *margins);
    list_present(&p);
    p.neighbours = EBB_NEW(uint64_t, count * p.words);
    for (uint32_t item = 0; item < count; item++)
        list_neighbours(&p, item);
    return p;
}

void ebb_exact_instance_free(ebb_exact_instance *p) {
    ebb_packing_free(&p->packing);
    free(p->margins);
    free(p->present);
    free(p->neighbours);
}
