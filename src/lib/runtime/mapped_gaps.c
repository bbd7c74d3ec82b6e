#include "lib/runtime/mapped_gaps.h"

/* Smaller blocks keep their best fit, which packs them. */
enum { FEWEST_PAGES = 2, MOST_GAPS = 32 };

static uint64_t count_without_frames(const ebb_pager *p, uint64_t offset_bytes,
                                     uint64_t size_bytes) {
    uint64_t count = 0;
    for (uint64_t page = offset_bytes >> p->page_shift;
         page << p->page_shift < offset_bytes + size_bytes; page++)
        count += page >= p->pages.count || p->pages.at[page].frame >= EBB_SLOW;
    return count;
}

ebb_heap_block *ebb_move_to_mapped_gap(ebb_heap *heap, const ebb_pager *pager,
                                       ebb_heap_block *block) {
    ebb_heap_block moved = *block;
    uint64_t size_bytes = block->held_bytes;
    if (size_bytes < FEWEST_PAGES * heap->page_bytes)
        return block;
    uint64_t unit = size_bytes % heap->page_bytes ? heap->alignment_bytes : heap->page_bytes;
    uint64_t fewest = count_without_frames(pager, block->offset_bytes, size_bytes);
    ebb_pair gap = {size_bytes, 0}; /* (size, offset) */
    for (int i = 0; fewest && i < MOST_GAPS && ebb_tree_ceiling(&heap->gaps.by_size, gap, &gap);
         i++, gap.second++) {
        uint64_t offset_bytes = ebb_round_up(gap.second, unit);
        uint64_t count = count_without_frames(pager, offset_bytes, size_bytes);
        if (count < fewest && offset_bytes + size_bytes <= gap.second + gap.first) {
            fewest = count;
            moved.offset_bytes = offset_bytes;
        }
    }
    if (moved.offset_bytes == block->offset_bytes)
        return block;
    ebb_free_ranges_take_at(&heap->gaps, moved.offset_bytes, size_bytes);
    ebb_free_ranges_add(&heap->gaps, block->offset_bytes, size_bytes);
    ebb_heap_remove(heap, block);
    return ebb_heap_add(heap, moved);
}
