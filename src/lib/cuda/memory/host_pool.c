#include "lib/cuda/memory/host_pool.h"

#include "base/numbers.h"

enum { FOOTPRINT_PER_START = 16 };

void ebb_host_pool_open(ebb_host_pool *pool, CUcontext context, CUdevice device,
                        uint64_t page_bytes, CUstream stream) {
    *pool = (ebb_host_pool){.page_bytes = page_bytes};
    ebb_host_page_alloc_open(&pool->allocator, context, device, page_bytes, stream);
    pool->mappable = pool->allocator.mappable;
}

void ebb_host_pool_close(ebb_host_pool *pool) {
    ebb_host_page_alloc_close(&pool->allocator, &pool->pages);
    free(pool->pages.at);
    *pool = (ebb_host_pool){0};
}

/* Counts as the planner does: from the start of a copy out to the end of the op that needs the
 * block back. It plays two steps, to include the blocks that are swapped out when a step begins. */
static size_t most_pages_held(const ebb_compiled_plan *part) {
    const ebb_plan_slot *slots = ebb_compiled_slots(part);
    bool *swapped_out = EBB_NEW(bool, part->slot_count);
    size_t held = 0, returned = 0, most = 0;
    for (uint64_t i = 0; i < 2 * (uint64_t)part->instr_count; i++) {
        const ebb_plan_instr *instr = &ebb_compiled_instrs(part)[i % part->instr_count];
        if (instr->kind == EBB_INSTR_OUT_START && !swapped_out[instr->slot]) {
            swapped_out[instr->slot] = true;
            held += slots[instr->slot].window_pages;
        } else if (instr->kind == EBB_INSTR_IN_WAIT && swapped_out[instr->slot]) {
            swapped_out[instr->slot] = false;
            returned += slots[instr->slot].window_pages;
        } else if (instr->kind == EBB_INSTR_OP_END) {
            most = EBB_MAX(most, held);
            held -= returned;
            returned = 0;
        }
    }
    free(swapped_out);
    return most;
}

/* Threads run their parts concurrently, whereas a whole program runs one at a time. */
void ebb_host_pool_expect_plan(ebb_host_pool *pool, const ebb_compiled_plan *plan,
                               uint64_t held_bytes) {
    size_t count = 0;
    EBB_EACH_COMPILED_PART (part, plan) {
        size_t held = most_pages_held(part);
        count = part->workers ? count + part->workers * held : EBB_MAX(count, held);
    }
    pool->expected_count = count;
    pool->starting_bytes = plan ? plan->footprint_bytes / FOOTPRINT_PER_START : 0;
    ebb_host_pool_note_gpu_bytes(pool, held_bytes);
}

void ebb_host_pool_note_gpu_bytes(ebb_host_pool *pool, uint64_t held_bytes) {
    if (!pool->expected_count || held_bytes < pool->starting_bytes)
        return;
    ebb_host_page_alloc_ahead(&pool->allocator, pool->expected_count);
    pool->expected_count = 0;
}

/* The first page of the lowest free run that is long enough; failing that, the lowest free page. */
static size_t find_run(const ebb_host_pool *pool, uint32_t count) {
    for (size_t page = pool->lowest_free, length = 0; page < pool->pages.count; page++) {
        length = pool->pages.at[page].in_use              ? 0
                 : pool->pages.at[page].starts_allocation ? 1
                                                          : length + 1;
        if (length == count)
            return page + 1 - count;
    }
    return pool->lowest_free;
}

bool ebb_host_pool_alloc(ebb_host_pool *pool, uint32_t count, uint32_t *pages) {
    if (!ebb_host_page_alloc_collect(&pool->allocator, &pool->pages, pool->used_count + count))
        return false;
    for (size_t page = find_run(pool, count), i = 0; i < count; page++)
        if (!pool->pages.at[page].in_use) {
            pool->pages.at[page].in_use = true;
            pages[i++] = (uint32_t)page;
        }
    while (pool->lowest_free < pool->pages.count && pool->pages.at[pool->lowest_free].in_use)
        pool->lowest_free++;
    pool->used_count += count;
    return true;
}

void ebb_host_pool_free(ebb_host_pool *pool, uint32_t page) {
    pool->pages.at[page].in_use = false;
    pool->used_count--;
    pool->lowest_free = EBB_MIN(pool->lowest_free, page);
}

size_t ebb_host_pool_free_count(ebb_host_pool *pool) {
    ebb_host_page_alloc_collect(&pool->allocator, &pool->pages, 0);
    return pool->pages.count - pool->used_count;
}

bool ebb_host_pool_copy(const ebb_host_pool *pool, ebb_direction direction, CUdeviceptr address,
                        uint32_t count, const uint32_t *pages, CUstream stream) {
    for (uint32_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && pages[end] == pages[end - 1] + 1 &&
                              !pool->pages.at[pages[end]].starts_allocation;)
            end++;
        CUdeviceptr fast = address + first * pool->page_bytes,
                    slow = pool->pages.at[pages[first]].address;
        if (!EBB_CU(cuMemcpyAsync, direction == EBB_OUT ? slow : fast,
                    direction == EBB_OUT ? fast : slow, (end - first) * pool->page_bytes, stream))
            return false;
    }
    return true;
}
