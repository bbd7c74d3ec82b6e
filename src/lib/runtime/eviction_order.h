/* Chooses the pages that the pager evicts off plan: those whose next use is furthest away. A block
 * with no prediction, or an overdue one, is expected to stay idle for as long as it has been, so
 * with no history the least recently used go first. A page is needed as soon as any of its blocks.
 *
 * This only orders pages that the pager could evict anyway, so it cannot change a result. */
#ifndef EBB_LIB_RUNTIME_EVICTION_ORDER_H
#define EBB_LIB_RUNTIME_EVICTION_ORDER_H

#include "lib/runtime/executor.h"
#include "lib/runtime/use_history.h"

typedef struct {
    uint64_t alloc_order; /* of the block that this describes */
    ebb_past_use last;
    uint64_t idle_since, due; /* the second is 0 if unknown */
    bool listed;              /* in a tree; every block that may have a page to evict is */
    bool evicted;             /* in that tree */
} ebb_block_forecast;

typedef struct {
    ebb_pager *pager;
    const ebb_heap *heap;
    ebb_use_history history;
    bool tracking; /* from when half of the pool is in use, until a plan attaches */
    EBB_VEC(ebb_block_forecast) forecasts; /* by the heap's record */
    ebb_tree by_due, by_idle_since;        /* (time, record); the second if `due` is unknown */
    ebb_tree evicted; /* (due, record) of the blocks that have lost pages since their last use */
} ebb_eviction_order;

void ebb_eviction_order_free(ebb_eviction_order *order);

static inline bool ebb_eviction_order_wants_uses(const ebb_eviction_order *order) {
    return order->tracking || 2 * order->pager->frames.count >= order->pager->frame_limit;
}

/* Call the first whenever the latest op allocates or uses a block of the heap. */
void ebb_eviction_order_note_use(ebb_eviction_order *order, const ebb_heap_block *block);
void ebb_eviction_order_note_free(ebb_eviction_order *order, const ebb_heap_block *block);

/* Nothing is noted on plan. Call once the executor's arena is closed, to take predictions for its
 * blocks from the rest of the plan. */
void ebb_eviction_order_resume(ebb_eviction_order *order, const ebb_executor *executor);

/* Offers pages to the pager, best first, until it has enough or the rest are needed in fewer than
 * `least_ops`. */
void ebb_eviction_order_choose(ebb_eviction_order *order, ebb_victims *victims, uint64_t least_ops);

/* The pages of this record's block are being fetched ahead of its use. */
void ebb_eviction_order_note_fetch(ebb_eviction_order *order, uint32_t record);

/* These pages were chosen, and have not been evicted after all. */
void ebb_eviction_order_note_resident(ebb_eviction_order *order, ebb_page_range range);

#endif
