#include "tool/report/profile/totals_by_key.h"

/* Sums saturate at INT64_MAX. */
static void add(ebb_total *row, uint64_t amount, uint64_t bytes) {
    row->count++;
    row->total += EBB_MIN(amount, INT64_MAX - row->total);
    row->bytes += EBB_MIN(bytes, INT64_MAX - row->bytes);
}

void ebb_totals_add(ebb_totals *t, uint64_t key, uint64_t amount, uint64_t bytes) {
    uint32_t row = ebb_map_get(&t->by_key, key);
    if (row == EBB_NONE) {
        ebb_map_put(&t->by_key, key, row = (uint32_t)t->rows.count);
        EBB_PUSH(t->rows, {.key = key});
        t->all.key++;
    }
    add(&t->rows.at[row], amount, bytes);
    add(&t->all, amount, bytes);
}

static int largest_first(const void *left, const void *right) {
    const ebb_total *a = left, *b = right;
    EBB_ORDER_BY(b->total, a->total);
    return EBB_COMPARE(a->key, b->key);
}

void ebb_totals_keep_top(ebb_totals *t, size_t most) {
    EBB_SORT(t->rows, largest_first);
    t->rows.count = EBB_MIN(t->rows.count, most);
    ebb_map_free(&t->by_key);
}
