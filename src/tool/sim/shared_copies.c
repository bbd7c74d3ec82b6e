#include "tool/sim/shared_copies.h"

/* Measured on a virtual machine. */
#define SWAP_CALL_NS 400000
#define SWAP_CALL_NS_PER_BYTE 0.125

double ebb_swap_call_ns(const ebb_cycle *cycle, uint64_t size_bytes) {
    return ebb_shares_copies(cycle) ? SWAP_CALL_NS + SWAP_CALL_NS_PER_BYTE * (double)size_bytes : 0;
}

static int by_times(const void *left, const void *right, void *swaps) {
    const ebb_swap *a = (const ebb_swap *)swaps + *(const uint32_t *)left,
                   *b = (const ebb_swap *)swaps + *(const uint32_t *)right;
    EBB_ORDER_BY(a->out_after, b->out_after);
    EBB_ORDER_BY(a->out_by, b->out_by);
    EBB_ORDER_BY(a->in_after, b->in_after);
    return EBB_COMPARE(a->in_by, b->in_by);
}

ebb_shared_copies ebb_share_copies(const ebb_cycle *cycle, const ebb_swaps *swaps) {
    ebb_shared_copies shared = {.sizes_bytes = EBB_NEW(uint64_t, swaps->count),
                                .index_of_swap = EBB_NEW(uint32_t, swaps->count)};
    uint32_t *order = EBB_NEW(uint32_t, swaps->count);
    for (uint32_t i = 0; i < swaps->count; i++)
        order[i] = i;
    qsort_r(order, swaps->count, sizeof *order, by_times, swaps->at);
    for (size_t i = 0; i < swaps->count; i++) {
        const ebb_swap *swap = &swaps->at[order[i]];
        if (!i || by_times(&order[i - 1], &order[i], swaps->at))
            EBB_PUSH(shared.swaps, *swap);
        shared.index_of_swap[order[i]] = (uint32_t)shared.swaps.count - 1;
        shared.sizes_bytes[shared.swaps.count - 1] +=
            ebb_round_up(cycle->blocks.at[swap->block].size_bytes, cycle->page_bytes);
    }
    for (size_t i = 0; i < shared.swaps.count; i++)
        shared.call_ns += ebb_swap_call_ns(cycle, shared.sizes_bytes[i]);
    free(order);
    return shared;
}

void ebb_shared_copies_free(ebb_shared_copies *shared) {
    free(shared->swaps.at);
    free(shared->sizes_bytes);
    free(shared->index_of_swap);
}
