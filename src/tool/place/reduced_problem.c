#include "tool/place/reduced_problem.h"

#include "tool/place/greedy_pass.h"

static bool can_conflict(const ebb_pack_item *item) {
    return item->size_bytes && item->span_count;
}

static int by_start(const void *left, const void *right) {
    return EBB_COMPARE(((const ebb_span *)left)->from, ((const ebb_span *)right)->from);
}

static void add_item(ebb_packing *packing, ebb_pack_item item, ebb_span *spans) {
    uint32_t first = (uint32_t)packing->spans.count;
    if (item.span_count > 1)
        qsort(spans, item.span_count, sizeof *spans, by_start);
    for (uint32_t i = 0; i < item.span_count; i++)
        if (i && spans[i].from == spans[i - 1].to)
            packing->spans.at[packing->spans.count - 1].to = spans[i].to;
        else
            EBB_PUSH(packing->spans, spans[i]);
    item.first_span = first;
    item.span_count = (uint32_t)packing->spans.count - first;
    EBB_PUSH(packing->items, item);
}

ebb_packing ebb_packing_reduce(const ebb_packing *whole) {
    ebb_packing reduced = {0};
    ebb_span *moments = ebb_packing_moments(whole, &reduced.length);
    EBB_EACH (item, whole->items)
        if (can_conflict(item))
            add_item(&reduced, *item, moments + item->first_span);
    free(moments);
    return reduced;
}

ebb_reduced_problem ebb_reduced_problem_new(const ebb_packing *whole) {
    ebb_reduced_problem p = {ebb_packing_reduce(whole), .height_bytes = EBB_NO_HEIGHT};
    p.bound_bytes = ebb_packing_load_bytes(&p.packing);
    EBB_EACH (item, whole->items) /* one that is never present still needs a place */
        p.bound_bytes = EBB_MAX(p.bound_bytes, item->size_bytes);
    p.offsets_bytes = EBB_NEW(uint64_t, p.packing.items.count);
    return p;
}

void ebb_reduced_problem_free(ebb_reduced_problem *p) {
    ebb_packing_free(&p->packing);
    free(p->offsets_bytes);
}

void ebb_reduced_problem_offsets(const ebb_reduced_problem *p, const ebb_packing *whole,
                                 uint64_t *offsets_bytes) {
    for (size_t i = 0, kept = 0; i < whole->items.count; i++)
        offsets_bytes[i] = can_conflict(&whole->items.at[i]) ? p->offsets_bytes[kept++] : 0;
}
