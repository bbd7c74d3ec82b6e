#include "lib/runtime/heap.h"

#include "protocol/autoplan.h"

/* The first page is never used. The range's own address is left on the stack by every call, and a
 * kernel's uninitialized arguments must not seem to point into a block. */
void ebb_heap_init(ebb_heap *heap, const ebb_compiled_plan *plan, uint64_t reserved_bytes,
                   uint64_t page_bytes, uint64_t alignment_bytes) {
    *heap = (ebb_heap){NULL, page_bytes, alignment_bytes,
                       .packed_bytes = plan && !plan->workers ? plan->packed_bytes : 0};
    uint64_t bottom = page_bytes + ebb_round_up(heap->packed_bytes, page_bytes);
    ebb_free_ranges_add(&heap->gaps, bottom, reserved_bytes - bottom);
}

static ebb_size_class *class_for(ebb_heap *heap, uint64_t size_bytes) {
    if (ebb_map_get(&heap->class_of_size, size_bytes) == EBB_NONE) {
        ebb_map_put(&heap->class_of_size, size_bytes, (uint32_t)heap->classes.count);
        EBB_PUSH(heap->classes, {0});
    }
    return &heap->classes.at[ebb_map_get(&heap->class_of_size, size_bytes)];
}

void ebb_heap_set_plan(ebb_heap *heap, const ebb_compiled_plan *plan) {
    heap->plan = plan;
    EBB_EACH (size_class, heap->classes)
        *size_class = (ebb_size_class){.allocated = size_class->allocated};
    EBB_EACH_COMPILED_PART (part, plan)
        for (uint32_t i = 0; i < part->live_in_count; i++) {
            const ebb_live_in_block *live_in = &ebb_compiled_live_ins(part)[i];
            ebb_size_class *size_class = class_for(heap, live_in->size_bytes);
            size_class->whole_pages |= live_in->whole_pages;
            if (part == plan && !size_class->live_in_count++)
                size_class->first_live_in = i;
        }
}

void ebb_heap_free(ebb_heap *heap) {
    ebb_free_ranges_destroy(&heap->gaps);
    ebb_tree_free(&heap->by_offset);
    ebb_map_free(&heap->class_of_size);
    free(heap->blocks.at);
    free(heap->unused.at);
    free(heap->classes.at);
}

ebb_heap_block *ebb_heap_add(ebb_heap *heap, ebb_heap_block block) {
    if (!heap->unused.count) {
        EBB_PUSH(heap->unused, (uint32_t)heap->blocks.count);
        EBB_PUSH(heap->blocks, {0});
    }
    uint32_t index = heap->unused.at[--heap->unused.count];
    heap->blocks.at[index] = block;
    ebb_tree_insert(&heap->by_offset, (ebb_pair){block.offset_bytes, index});
    return &heap->blocks.at[index];
}

void ebb_heap_remove(ebb_heap *heap, ebb_heap_block *block) {
    uint32_t index = (uint32_t)(block - heap->blocks.at);
    ebb_tree_remove(&heap->by_offset, (ebb_pair){block->offset_bytes, index});
    EBB_PUSH(heap->unused, index);
    block->size_bytes = 0;
}

ebb_heap_block *ebb_heap_find(const ebb_heap *heap, uint64_t offset_bytes) {
    ebb_pair found;
    if (!ebb_tree_floor(&heap->by_offset, (ebb_pair){offset_bytes, UINT64_MAX}, &found))
        return NULL;
    ebb_heap_block *block = &heap->blocks.at[found.second];
    return offset_bytes - block->offset_bytes < block->size_bytes ? block : NULL;
}

bool ebb_heap_expects_swap(const ebb_heap *heap, uint64_t size_bytes) {
    uint32_t index = ebb_map_get(&heap->class_of_size, size_bytes);
    return index != EBB_NONE && heap->classes.at[index].whole_pages;
}

static int by_ordinal(const void *ordinal, const void *live_in) {
    return EBB_COMPARE(*(const uint32_t *)ordinal, ((const ebb_live_in_block *)live_in)->ordinal);
}

ebb_heap_block *ebb_heap_alloc(ebb_heap *heap, uint64_t size_bytes, uint64_t alloc_order,
                               bool whole_pages) {
    ebb_heap_block block = {
        .size_bytes = size_bytes, .alloc_order = alloc_order, .ordinal = EBB_NONE};
    uint64_t unit = whole_pages ? heap->page_bytes : heap->alignment_bytes;
    bool persistent = false;
    uint32_t index = ebb_map_get(&heap->class_of_size, size_bytes);
    if (index != EBB_NONE) {
        ebb_size_class *size_class = &heap->classes.at[index];
        block.ordinal = size_class->allocated;
        size_class->allocated += size_class->allocated < EBB_NONE - 1;
        if (size_class->whole_pages)
            unit = heap->page_bytes;
        else if (size_class->live_in_count && !whole_pages)
            persistent = bsearch(&block.ordinal,
                                 &ebb_compiled_live_ins(heap->plan)[size_class->first_live_in],
                                 size_class->live_in_count, sizeof(ebb_live_in_block), by_ordinal);
    }
    if (heap->plans_late) {
        block.ordinal = EBB_NONE; /* it has not been counted from the start */
        unit = ebb_gets_whole_pages(size_bytes, heap->page_bytes) ? heap->page_bytes : unit;
    }
    block.held_bytes = ebb_round_up(size_bytes, unit);
    if (persistent && heap->packed_used_bytes + block.held_bytes <= heap->packed_bytes) {
        block.offset_bytes = heap->page_bytes + heap->packed_used_bytes;
        heap->packed_used_bytes += block.held_bytes;
    } else if (!ebb_free_ranges_take_best_fit(&heap->gaps, block.held_bytes, unit,
                                              &block.offset_bytes)) {
        return NULL;
    }
    return ebb_heap_add(heap, block);
}
