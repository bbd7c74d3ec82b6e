#include "cuda/escaped.h"

#include "cuda/escape.h"
#include "cuda/ops.h"

#include <string.h>

enum { MOST_TABLE_BYTES = 256 << 10 }; /* that are searched for addresses */

void ebb_escape_block(ebb_gpu *g, ebb_gpu_block *block) {
    if (block->escaped_at || block->scanned)
        return;
    EBB_PUSH(g->escaped, (uint32_t)(block - g->blocks.at));
    block->escaped_at = (uint32_t)g->escaped.count;
    g->has_escaped = true;
}

void ebb_escaped_remove(ebb_gpu *g, ebb_gpu_block *block) {
    if (!block->escaped_at)
        return;
    uint32_t last = g->escaped.at[--g->escaped.count];
    g->escaped.at[block->escaped_at - 1] = last;
    g->blocks.at[last].escaped_at = block->escaped_at;
    block->escaped_at = 0;
    g->has_escaped = g->escaped.count > 0;
}

void ebb_gpus_escape(const void *address) {
    ebb_gpu_block *block;
    ebb_gpu *g = ebb_the_cuda.active ? ebb_gpu_lock_holder((uintptr_t)address, &block) : NULL;
    if (!g)
        return;
    ebb_escape_block(g, block);
    ebb_gpu_unlock(g);
}

static uint64_t word_at(uint64_t address) {
    uint64_t word;
    memcpy(&word, (const void *)(uintptr_t)address, sizeof word);
    return word;
}

typedef struct {
    unsigned type; /* a CUmemorytype, or 0 for pageable memory */
    CUdeviceptr start;
    size_t size_bytes;
} memory_range;

static bool find_range(uint64_t address, memory_range *range) {
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *answers[] = {&range->type, &range->start, &range->size_bytes};
    *range = (memory_range){0};
    return EBB_CU(cuPointerGetAttributes, EBB_LENGTH(asked), asked, answers, address);
}

/* An evicted page of ours is host memory to the driver, and yet the host cannot read it. */
static bool is_served(uint64_t address) {
    EBB_EACH_GPU (g, ebb_the_cuda.running ? ebb_the_cuda.open : 0)
        if (address - g->cuda.space.base < g->cuda.backend.reserved_bytes)
            return true;
    return false;
}

CUresult ebb_escape_in_upload(uint64_t source, size_t size_bytes) {
    memory_range range;
    uint64_t end = ebb_the_cuda.reach.end, lowest = ebb_the_cuda.reach.lowest;
    if (!end || !source || size_bytes < sizeof source || size_bytes > MOST_TABLE_BYTES ||
        is_served(source))
        return CUDA_SUCCESS;
    if (!find_range(source, &range))
        return ebb_driver_last().result;
    if (range.type && range.type != CU_MEMORYTYPE_HOST)
        return CUDA_SUCCESS;
    for (size_t at = 0; at + sizeof source <= size_bytes; at += sizeof source)
        if (word_at(source + at) - lowest < end - lowest)
            ebb_gpus_escape((const void *)(uintptr_t)word_at(source + at));
    return CUDA_SUCCESS;
}

void ebb_note_pinned(uint64_t address, uint64_t size_bytes) {
    ebb_reach_extend(&ebb_the_cuda.pinned, address, size_bytes);
}

static void escape_in_table(ebb_gpu *g, uint64_t table, const memory_range *range) {
    uint64_t end = EBB_MIN(range->start + range->size_bytes, table + MOST_TABLE_BYTES);
    for (uint64_t at = ebb_round_up(table, sizeof at); at + sizeof at <= end; at += sizeof at) {
        ebb_gpu_block *block = ebb_gpu_find(g, word_at(at));
        if (block)
            ebb_escape_block(g, block);
    }
}

bool ebb_escape_in_pinned_tables(ebb_gpu *g, const ebb_gpu_thread *t) {
    for (size_t i = 0; ebb_the_cuda.pinned.end && i < t->clues.count; i++) {
        uint64_t address = t->clues.at[i].address;
        memory_range range;
        if (!ebb_reach_has(&ebb_the_cuda.pinned, address) || is_served(address) ||
            ebb_gpu_find(g, address))
            continue;
        if (!find_range(address, &range))
            return false;
        if (range.type == CU_MEMORYTYPE_HOST)
            escape_in_table(g, address, &range);
    }
    return true;
}

/* An escape is recorded only now, so a job with no foreign launch pays nothing for it. Off plan, an
 * evicted block's address leads to its bytes, so it need not come back, if host memory can be
 * mapped. */
void ebb_escaped_use(ebb_gpu *g, ebb_gpu_op *op, uint32_t stream) {
    bool may_be_away = ebb_the_cuda.running && (!g->cuda.tier.mappable ||
                                                (g->swaps && ebb_runtime_is_on_plan(&g->runtime)));
    EBB_EACH (number, g->escaped) {
        ebb_gpu_block *block = &g->blocks.at[*number];
        block->streams |= ebb_stream_bit(stream);
        if (may_be_away)
            ebb_op_use(g, op, block);
        if (ebb_the_cuda.recording && !block->escape_recorded)
            ebb_record_device_hold(g->device, block->address, EBB_HOLD_ESCAPED);
        block->escape_recorded = true;
    }
    if (ebb_the_cuda.recording && g->escaped.count)
        ebb_record_device_foreign_launch(g->device);
}
