#include "tool/plan/plan.h"

static void free_lists(ebb_plan *part) {
    free(part->swaps.at);
    free(part->places.at);
    free(part->extents.at);
    ebb_rebuilds_release(part->rebuilds);
}

void ebb_plan_free(ebb_plan *plan) {
    free_lists(plan);
    for (ebb_plan *part = plan->next, *next; part; part = next) {
        next = part->next;
        ebb_cycle *cycle = (ebb_cycle *)ebb_original_cycle(part);
        free_lists(part);
        ebb_cycle_free(cycle);
        free(cycle);
        free(part);
    }
    *plan = (ebb_plan){0};
}

ebb_swaps ebb_swaps_copy(const ebb_swaps *swaps) {
    ebb_swaps copy = {0};
    EBB_RESERVE(copy, swaps->count);
    EBB_EACH (swap, *swaps)
        copy.at[copy.count++] = *swap;
    return copy;
}

static int by_block_then_time(const void *left, const void *right) {
    const ebb_swap *a = left, *b = right;
    EBB_ORDER_BY(a->block, b->block);
    return EBB_COMPARE(a->out_after, b->out_after);
}

void ebb_swaps_sort(ebb_swaps *swaps) {
    EBB_SORT(*swaps, by_block_then_time);
}

bool *ebb_swapped_blocks(const ebb_cycle *cycle, const ebb_swaps *swaps) {
    bool *swapped = EBB_NEW(bool, cycle->blocks.count);
    EBB_EACH (swap, *swaps)
        swapped[swap->block] = true;
    if (cycle->has_drops)
        EBB_EACH (block, cycle->blocks)
            swapped[block - cycle->blocks.at] |= block->rebuilt || block->rebuilt_as;
    return swapped;
}

uint64_t ebb_moved_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps) {
    uint64_t moved_bytes = 0;
    EBB_EACH (swap, *swaps)
        moved_bytes += 2 * cycle->blocks.at[swap->block].size_bytes;
    return moved_bytes;
}

uint64_t ebb_window_pages(const ebb_cycle *cycle, const ebb_swaps *swaps) {
    bool *swapped = ebb_swapped_blocks(cycle, swaps);
    uint64_t pages = 0;
    EBB_EACH (block, cycle->blocks)
        if (swapped[block - cycle->blocks.at] && !block->rebuilt)
            pages += ebb_window_bytes(cycle, block) / cycle->page_bytes *
                     ebb_block_buffer_copies(cycle, block);
    free(swapped);
    return pages;
}

uint64_t ebb_recomputed_bytes(const ebb_plan *plan) {
    uint64_t bytes = 0;
    if (plan->rebuilds)
        EBB_EACH (block, plan->cycle->blocks)
            bytes += block->rebuilt ? block->size_bytes : 0;
    return bytes;
}

ebb_status ebb_plan_check_runnable(const ebb_plan *plan, ebb_error *err) {
    EBB_EACH_PLAN (part, plan)
        if (ebb_is_estimate(part))
            return ebb_fail(err, EBB_BAD_INPUT, EBB_ESTIMATE_REFUSAL);
    return EBB_OK;
}

char *ebb_place_id(const ebb_cycle *cycle, const ebb_place *place) {
    const ebb_cycle_block *block = &cycle->blocks.at[place->block];
    const char *label = ebb_name(&cycle->names, block->label);
    return ebb_block_buffer_copies(cycle, block) > 1
               ? ebb_format("%s#%u", label, place->buffer_copy)
               : ebb_format("%s", label);
}

bool ebb_part_swaps_scanned(const ebb_plan *part) {
    EBB_EACH (swap, part->swaps)
        if (part->cycle->blocks.at[swap->block].scanned)
            return true;
    return false;
}

bool ebb_plan_swaps_scanned(const ebb_plan *plan) {
    EBB_EACH_PLAN (part, plan)
        if (ebb_part_swaps_scanned(part))
            return true;
    return false;
}
