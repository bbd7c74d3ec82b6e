#include "tool/place/item_order.h"

#include "base/radix_sort.h"

#include <string.h>

static uint64_t width(const ebb_packing *packing, const ebb_pack_item *item) {
    uint64_t total = 0;
    EBB_EACH_SPAN (span, packing, item)
        total += span->to - span->from;
    return total;
}

/* An area may not fit 64 bits. The bits of positive floats sort as their values do. */
static uint64_t area(const ebb_packing *packing, const ebb_pack_item *item) {
    float product = (float)item->size_bytes * (float)width(packing, item);
    uint32_t bits;
    memcpy(&bits, &product, sizeof bits);
    return bits;
}

/* A tree of maxima, whose leaves are the loads and begin at `length`. */
static uint64_t *load_tree(const ebb_packing *packing) {
    size_t length = packing->length;
    uint64_t *tree = EBB_NEW(uint64_t, 2 * length), *loads_bytes = ebb_packing_loads(packing);
    memcpy(tree + length, loads_bytes, length * sizeof *tree);
    free(loads_bytes);
    for (size_t i = length; i-- > 1;)
        tree[i] = EBB_MAX(tree[2 * i], tree[2 * i + 1]);
    return tree;
}

static uint64_t peak_bytes(const ebb_packing *packing, const ebb_pack_item *item,
                           const uint64_t *tree) {
    uint64_t max_bytes = 0;
    size_t length = packing->length;
    EBB_EACH_SPAN (span, packing, item)
        for (size_t a = span->from + length, b = span->to + length; a < b;
             a = (a + 1) / 2, b /= 2) {
            max_bytes = EBB_MAX(max_bytes, tree[a]);
            max_bytes = EBB_MAX(max_bytes, tree[b - 1]);
        }
    return max_bytes;
}

static uint64_t *measure(const ebb_packing *packing, char key) {
    uint64_t *values = EBB_NEW(uint64_t, packing->items.count);
    uint64_t *tree = key == 'T' ? load_tree(packing) : NULL;
    EBB_EACH (item, packing->items)
        values[item - packing->items.at] = key == 'T'   ? peak_bytes(packing, item, tree)
                                           : key == 'W' ? width(packing, item)
                                           : key == 'A' ? area(packing, item)
                                           : key == 'U' ? item->alignment_bytes
                                                        : item->size_bytes;
    free(tree);
    return values;
}

uint32_t *ebb_order_items(const ebb_packing *packing, const char *keys) {
    size_t count = packing->items.count;
    ebb_keyed *list = EBB_NEW(ebb_keyed, count);
    for (uint32_t i = 0; i < count; i++)
        list[i].index = i;
    for (size_t k = strlen(keys); k--;) {
        uint64_t *values = measure(packing, keys[k]);
        for (size_t i = 0; i < count; i++)
            list[i].key = ~values[list[i].index];
        free(values);
        ebb_sort_keyed(list, count);
    }
    uint32_t *order = EBB_NEW(uint32_t, count);
    for (size_t i = 0; i < count; i++)
        order[i] = list[i].index;
    free(list);
    return order;
}
