#include "lib/runtime/heap.h"

#include "protocol/planner_ipc.h"

void ebb_heap_init(ebb_heap *heap, const ebb_compiled_plan *script, uint64_t reserved_bytes,
                   uint64_t page_bytes, uint64_t alignment_bytes) {
    *heap = (ebb_heap){NULL, page_bytes, alignment_bytes,
                       .packed_bytes = script && !script->workers ? script->packed_bytes : 0};
    uint64_t bottom = ebb_round_up(heap->packed_bytes, page_bytes);
    ebb_free_ranges_add(&heap->gaps, bottom, reserved_bytes - bottom);
}

static ebb_size_class *class_for(ebb_heap *heap, uint64_t size_bytes) {
    if (ebb_map_get(&heap->class_of_size, size_bytes) == EBB_NONE) {
        ebb_map_put(&heap->class_of_size, size_bytes, (uint32_t)heap->classes.count);
        EBB_PUSH(heap->classes, {0});
    }
    return &heap->classes.at[ebb_map_get(&heap->class_of_size, size_bytes)];
}

void ebb_heap_set_plan(ebb_heap *heap, const ebb_compiled_plan *script) {
    heap->script = script;
    EBB_EACH (alike, heap->classes)
        *alike = (ebb_size_class){.made = alike->made};
    EBB_EACH_COMPILED_VARIANT (part, script)
        for (uint32_t i = 0; i < part->live_in_count; i++) {
            const ebb_live_in_block *survivor = &ebb_compiled_live_ins(part)[i];
            ebb_size_class *alike = class_for(heap, survivor->size_bytes);
            alike->whole_pages |= survivor->whole_pages;
            if (part == script && !alike->survivor_count++)
                alike->first_survivor = i;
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

static int by_ordinal(const void *ordinal, const void *survivor) {
    return EBB_COMPARE(*(const uint32_t *)ordinal, ((const ebb_live_in_block *)survivor)->ordinal);
}

ebb_heap_block *ebb_heap_alloc(ebb_heap *heap, uint64_t size_bytes, uint64_t birth) {
    ebb_heap_block block = {.size_bytes = size_bytes, .birth = birth, .ordinal = EBB_NONE};
    uint64_t unit = heap->alignment_bytes;
    bool kept = false;
    uint32_t index = ebb_map_get(&heap->class_of_size, size_bytes);
    if (index != EBB_NONE) {
        ebb_size_class *alike = &heap->classes.at[index];
        block.ordinal = alike->made;
        alike->made += alike->made < EBB_NONE - 1;
        if (alike->whole_pages)
            unit = heap->page_bytes;
        else if (alike->survivor_count)
            kept =
                bsearch(&block.ordinal, &ebb_compiled_live_ins(heap->script)[alike->first_survivor],
                        alike->survivor_count, sizeof(ebb_live_in_block), by_ordinal);
    }
    if (heap->plans_late) {
        block.ordinal = EBB_NONE; /* it has not been counted from the start */
        unit = ebb_gets_whole_pages(size_bytes, heap->page_bytes) ? heap->page_bytes : unit;
    }
    block.held_bytes = ebb_round_up(size_bytes, unit);
    if (kept && heap->kept_bytes + block.held_bytes <= heap->packed_bytes) {
        block.offset_bytes = heap->kept_bytes;
        heap->kept_bytes += block.held_bytes;
    } else if (!ebb_free_ranges_take_best_fit(&heap->gaps, block.held_bytes, unit,
                                              &block.offset_bytes)) {
        return NULL;
    }
    return ebb_heap_add(heap, block);
}
