#include "lib/runtime/runtime.h"

#include "base/units.h"
#include "lib/runtime/copy_ahead.h"
#include "lib/runtime/heap_slots.h"
#include "lib/runtime/idle_frames.h"
#include "lib/runtime/mapped_gaps.h"
#include "lib/runtime/vacate.h"
#include "lib/runtime/worker_registry.h"

void ebb_runtime_set_plan(ebb_runtime *r, const ebb_compiled_plan *plan) {
    EBB_EACH (w, r->workers)
        ebb_worker_clear(*w);
    r->plan = plan;
    r->threaded = plan && plan->workers;
    r->replays = false;
    EBB_EACH_COMPILED_PART (part, plan)
        r->replays |= part->replay_count > 0;
    ebb_heap_set_plan(&r->heap, plan);
    EBB_EACH (w, r->workers)
        if (r->threaded ? (*w)->thread : w == r->workers.at)
            ebb_worker_prepare(r, *w);
    if (!plan)
        return;
    r->stats->predicted_bytes = plan->footprint_bytes;
    r->stats->predicted_step_ns = plan->step_ns;
    uint64_t limit_bytes = r->stats->limit_bytes;
    uint64_t over_bytes = limit_bytes - EBB_MIN(limit_bytes, plan->footprint_bytes);
    r->unplanned_limit_bytes = plan->spare_bytes + over_bytes / EBB_MAX(plan->workers, 1);
}

/* The pager goes by age on plan, where uses are not noted, and while an open op has lost its pins,
 * since a prediction begins at the op's end. */
static void choose_victims(ebb_pager *pager, ebb_victims *victims) {
    ebb_runtime *r = (ebb_runtime *)((char *)pager - offsetof(ebb_runtime, pager));
    if (!ebb_runtime_is_on_plan(r) && (!r->open_ops || r->sole_op_epoch == pager->epoch))
        ebb_eviction_order_choose(&r->eviction_order, victims, 0);
}

static void note_cancelled(ebb_pager *pager, uint32_t first, uint32_t count) {
    ebb_runtime *r = (ebb_runtime *)((char *)pager - offsetof(ebb_runtime, pager));
    ebb_eviction_order_note_resident(&r->eviction_order, (ebb_page_range){first, first + count});
}

static void take_idle_frames(ebb_pager *pager, size_t wanted) {
    ebb_runtime *r = (ebb_runtime *)((char *)pager - offsetof(ebb_runtime, pager));
    if (ebb_worker_is_flexible(r->workers.at[0]))
        ebb_give_up_idle_frames(&r->workers.at[0]->executor, wanted);
}

void ebb_runtime_init(ebb_runtime *r, ebb_backend *backend, const ebb_compiled_plan *plan,
                      uint64_t budget_bytes, ebb_run_stats *stats) {
    uint64_t limit_bytes = budget_bytes ? budget_bytes : plan->footprint_bytes;
    *r = (ebb_runtime){.stats = stats,
                       .strict = budget_bytes,
                       .warn_above_bytes = EBB_MAX(limit_bytes, plan ? plan->budget_bytes : 0)};
    stats->limit_bytes = limit_bytes;
    ebb_pager_init(&r->pager, backend, limit_bytes, stats);
    ebb_heap_init(&r->heap, plan, backend->reserved_bytes, backend->page_bytes,
                  backend->alignment_bytes);
    r->pager.choose = choose_victims;
    r->pager.note_cancelled = note_cancelled;
    r->pager.take_idle = take_idle_frames;
    r->eviction_order = (ebb_eviction_order){.pager = &r->pager, &r->heap};
    EBB_PUSH(r->workers, EBB_NEW(ebb_worker, 1));
    ebb_runtime_set_plan(r, plan);
    if (plan && plan->boundary == EBB_BEGINS_AT_START)
        ebb_worker_attach(r, r->workers.at[0], 0);
}

void ebb_runtime_free(ebb_runtime *r) {
    EBB_EACH (w, r->workers) {
        ebb_worker_clear(*w);
        free(*w);
    }
    free(r->workers.at);
    r->workers.count = 0;
    ebb_eviction_order_free(&r->eviction_order);
    ebb_heap_free(&r->heap);
    ebb_pager_free(&r->pager);
    free(r->named.at);
    ebb_map_free(&r->pinned_until_freed);
}

void ebb_runtime_lift_limit(ebb_runtime *r) {
    r->strict = false;
    r->warn_above_bytes = UINT64_MAX;
    r->pager.frame_limit = EBB_SLOW;
}

static ebb_worker *worker_of(ebb_runtime *r, const ebb_open_op *op) {
    return op->open ? op->worker : ebb_own_worker(r);
}

static ebb_page_range pages_of(ebb_runtime *r, const ebb_heap_block *block) {
    return ebb_pager_range(&r->pager, block->offset_bytes, block->held_bytes);
}

/* Plans are detached before the limit is raised. I/O pins cost time, never memory. */
static bool fetch(ebb_runtime *r, ebb_worker *w, ebb_page_range range) {
    do {
        if (ebb_pager_fetch(&r->pager, range, false))
            return true;
    } while (ebb_workers_make_room(r, w));
    if (ebb_pager_map_beside_io_pins(&r->pager, range))
        return true;
    bool fetched = (!r->strict || r->rebuilding) && ebb_pager_fetch(&r->pager, range, true);
    if (r->stats->peak_bytes > r->warn_above_bytes) {
        ebb_log(r->strict ? "warning: exceeding the budget of %s to rebuild a dropped block"
                          : "warning: the program needs more than the plan's %s at once, and is "
                            "being given it; use --budget for a strict limit",
                ebb_size_text(r->warn_above_bytes).text);
        r->warn_above_bytes = UINT64_MAX;
    }
    return fetched;
}

static void release(ebb_runtime *r, ebb_heap_block *block) {
    ebb_worker *w = block->unplanned ? r->workers.at[block->unplanned - 1] : NULL;
    if (w && block->alloc_order >= w->executor.step_alloc_order && !ebb_worker_is_flexible(w))
        w->unplanned_bytes -= EBB_MIN(block->size_bytes, w->unplanned_bytes);
    ebb_eviction_order_note_free(&r->eviction_order, block);
    if (!ebb_runtime_is_on_plan(r))
        ebb_history_note_load(&r->eviction_order.history, -(int64_t)block->held_bytes);
    ebb_page_range range = pages_of(r, block);
    ebb_pager_release(&r->pager, range);
    const ebb_page *pages = r->pager.pages.at; /* other blocks may share the first and the last */
    ebb_backend_free_slow(r->pager.backend, range.first + (pages[range.first].users > 0),
                          range.end - (pages[range.end - 1].users > 0));
    const ebb_worker *owner = r->workers.at[0];
    if (!owner->on_plan || !ebb_arena_has_reserved(&owner->executor.arena, block->offset_bytes))
        ebb_free_ranges_add(&r->heap.gaps, block->offset_bytes, block->held_bytes);
    ebb_heap_remove(&r->heap, block);
}

static void note_use(ebb_runtime *r, const ebb_worker *w, uint64_t offset_bytes) {
    const ebb_heap_block *block = w->on_plan ? NULL : ebb_heap_find(&r->heap, offset_bytes);
    if (block)
        ebb_eviction_order_note_use(&r->eviction_order, block);
}

static void count_block(ebb_runtime *r, ebb_worker *w, ebb_heap_block *block, bool unplanned) {
    block->thread = ebb_own_tid();
    if (w->thread && block->ordinal != EBB_NONE) {
        block->ordinal = ebb_map_get(&w->allocated, block->size_bytes) + 1; /* absent is -1 */
        ebb_map_put(&w->allocated, block->size_bytes, EBB_MIN(block->ordinal, EBB_NONE - 2));
    }
    for (uint32_t i = 0; unplanned && i < r->workers.count; i++)
        block->unplanned = r->workers.at[i] == w ? i + 1 : block->unplanned;
    w->unplanned_bytes += unplanned ? block->size_bytes : 0;
}

static bool exceeds_unplanned_limit(const ebb_runtime *r, const ebb_worker *w,
                                    uint64_t size_bytes) {
    return w->on_plan && !ebb_worker_is_flexible(w) &&
           w->unplanned_bytes + size_bytes > r->unplanned_limit_bytes;
}

/* Concurrent ops share their pins, but only an op's own pins may make its allocation fail. */
static bool fetch_new(ebb_runtime *r, ebb_worker *w, const ebb_open_op *op, ebb_page_range range) {
    if (fetch(r, w, range))
        return true;
    if (r->overflows)
        return ebb_pager_map_slow(&r->pager, range, &r->stats->paged_bytes);
    if (!op->open || op->own_epoch == r->pager.epoch)
        return false;
    r->pager.epoch++;
    return fetch(r, w, range);
}

static void *alloc_in_heap(ebb_runtime *r, ebb_worker *w, const ebb_open_op *op,
                           uint64_t size_bytes, uint64_t alloc_order, ebb_planned_alloc planned) {
    ebb_detach_on_mismatch(r, w);
    if (size_bytes > (r->strict ? r->stats->limit_bytes : r->pager.backend->reserved_bytes))
        return NULL;
    if (!planned.expected && exceeds_unplanned_limit(r, w, size_bytes))
        ebb_worker_detach(r, w, EBB_UNPLANNED_MISMATCH);
    ebb_arena *arena = &w->executor.arena;
    bool flexible = ebb_worker_is_flexible(w), binds = flexible && planned.slot != EBB_NONE;
    ebb_heap_block *block = ebb_heap_alloc(&r->heap, size_bytes, alloc_order,
                                           binds && arena->slots[planned.slot].frames);
    if (!block)
        return NULL;
    if (r->pager.backend->start_move && !r->plan && ebb_runtime_is_paging(r))
        block = ebb_move_to_mapped_gap(&r->heap, &r->pager, block);
    count_block(r, w, block, w->on_plan && !planned.expected && (op->open || !flexible));
    if (binds)
        ebb_heap_slot_bind(arena, planned.slot, block);
    uint64_t offset_bytes = block->offset_bytes; /* detaching the plan moves the records */
    uint64_t held_bytes = block->held_bytes;
    ebb_pager_use(&r->pager, pages_of(r, block));
    if (!fetch_new(r, w, op, pages_of(r, block))) {
        ebb_runtime_release(r, r->pager.backend->base + offset_bytes);
        return NULL;
    }
    note_use(r, w, offset_bytes);
    if (!w->on_plan)
        ebb_history_note_load(&r->eviction_order.history, (int64_t)held_bytes);
    r->stats->allocations_off_plan++;
    return r->pager.backend->base + offset_bytes;
}

void *ebb_runtime_alloc_slow(ebb_runtime *r, uint64_t size_bytes) {
    ebb_pager *p = &r->pager;
    ebb_heap_block *block = ebb_heap_alloc(&r->heap, size_bytes, r->alloc_count++, false);
    if (!block)
        return NULL;
    count_block(r, ebb_own_worker(r), block, false);
    ebb_page_range range = pages_of(r, block);
    ebb_pager_use(p, range);
    if (!ebb_pager_map_slow(p, range, NULL)) {
        release(r, block);
        return NULL;
    }
    r->stats->allocations_off_plan++;
    return p->backend->base + block->offset_bytes;
}

static void end_unplanned_op(ebb_worker *w) {
    if (--w->open_unplanned_ops == 0)
        ebb_executor_unpin(&w->executor);
}

/* The plan would be detached otherwise, so a wrong guess costs little. True if the op is
 * matched. */
static bool seek_op(ebb_worker *w, ebb_open_op *op) {
    if (!op->open || op->is_replay || w->executor.mismatch)
        return false;
    if (ebb_op_is_matched(op))
        return true;
    if (!ebb_executor_seek_op(&w->executor, op->name_hash))
        return false;
    op->attach_id = w->attach_id;
    end_unplanned_op(w);
    return true;
}

static ebb_planned_alloc take_replay_slot(ebb_open_op *op, uint64_t size_bytes,
                                          uint64_t alloc_order) {
    uint32_t slot = op->next_slot;
    op->next_slot = EBB_NONE;
    if (slot == EBB_NONE || !ebb_op_is_matched(op))
        return EBB_UNPLANNED_ALLOC;
    ebb_executor *e = &op->worker->executor;
    return (ebb_planned_alloc){slot, ebb_executor_fill(e, slot, size_bytes, alloc_order),
                               ebb_executor_is_flexible(e)};
}

void *ebb_runtime_alloc(ebb_runtime *r, ebb_open_op *op, uint64_t size_bytes) {
    ebb_worker *w = worker_of(r, op);
    uint64_t alloc_order = r->alloc_count++;
    ebb_planned_alloc planned = EBB_UNPLANNED_ALLOC;
    r->pager.epoch += !op->open;
    w->totals.allocated_bytes += op->is_replay ? 0 : size_bytes;
    if (op->is_replay)
        planned = take_replay_slot(op, size_bytes, alloc_order);
    else if (op->open ? ebb_op_is_matched(op) : w->on_plan)
        planned = ebb_executor_alloc(&w->executor, size_bytes, alloc_order);
    if (!planned.placed && !planned.expected && exceeds_unplanned_limit(r, w, size_bytes) &&
        seek_op(w, op))
        planned = ebb_executor_seek_alloc(&w->executor, size_bytes, alloc_order);
    if (!planned.placed)
        return alloc_in_heap(r, w, op, size_bytes, alloc_order, planned);
    ebb_slot *slot = &w->executor.arena.slots[planned.slot];
    slot->thread = ebb_own_tid();
    r->stats->allocations_on_plan++;
    return r->pager.backend->base + slot->offset_bytes;
}

static uint64_t offset_of(const ebb_runtime *r, const void *address) {
    return (uintptr_t)address - (uintptr_t)r->pager.backend->base;
}

/* Ends the pin that ebb_io_pins_begin_until_freed began, if the block has one. */
static void unpin_at_free(ebb_runtime *r, uint64_t block_offset_bytes) {
    uint32_t first = (uint32_t)(block_offset_bytes >> r->pager.page_shift);
    uint32_t end = ebb_map_take(&r->pinned_until_freed, block_offset_bytes);
    if (end != EBB_NONE)
        ebb_pager_io_unpin(&r->pager, (ebb_page_range){first, end}, false);
}

bool ebb_runtime_release(ebb_runtime *r, void *address) {
    uint64_t offset_bytes = offset_of(r, address);
    if (r->pinned_until_freed.count)
        unpin_at_free(r, offset_bytes);
    EBB_EACH (w, r->workers) {
        if ((*w)->on_plan && ebb_executor_release(&(*w)->executor, offset_bytes))
            return true;
        ebb_detach_on_mismatch(r, *w);
    }
    ebb_heap_block *block = ebb_heap_find(&r->heap, offset_bytes);
    if (!block || block->offset_bytes != offset_bytes)
        return false;
    release(r, block);
    return true;
}

static inline const ebb_page *page_at(const ebb_runtime *r, uint64_t offset_bytes) {
    uint64_t page = offset_bytes >> r->pager.page_shift;
    return page < r->pager.pages.count ? &r->pager.pages.at[page] : NULL;
}

/* After any other owner has been detached, a window at the address is this worker's. */
static inline void check_access(ebb_runtime *r, ebb_worker *w, ebb_open_op *op,
                                uint64_t offset_bytes) {
    if (r->threaded || w->thread)
        ebb_workers_share_block(r, w, offset_bytes);
    const ebb_page *page = w->on_plan ? page_at(r, offset_bytes) : NULL;
    uint32_t slot = page ? page->slot : EBB_NONE;
    if (page && page->users && !ebb_op_is_matched(op) && ebb_worker_is_flexible(w))
        slot = ebb_slot_holding(&w->executor.arena, offset_bytes);
    if (slot == EBB_NONE)
        return;
    if (ebb_executor_is_swapped(&w->executor, slot) && seek_op(w, op) &&
        ebb_executor_is_swapped(&w->executor, slot)) /* seeking may have brought it back */
        ebb_executor_note_early_use(&w->executor, r->alloc_count);
    ebb_executor_access(&w->executor, slot, ebb_op_is_matched(op));
}

/* Pins or fetches those blocks that are in the heap. Returns whether all are fetched. */
static bool pin_blocks(ebb_runtime *r, ebb_worker *w, const ebb_extent *blocks, size_t count,
                       bool fetching) {
    bool all = true;
    for (size_t i = 0; i < count; i++) {
        const ebb_page *page = page_at(r, blocks[i].offset_bytes);
        if (!page || !page->users)
            continue;
        ebb_page_range range =
            ebb_pager_range(&r->pager, blocks[i].offset_bytes, blocks[i].size_bytes);
        all &= fetching ? fetch(r, w, range)
                        : ebb_pager_pin(&r->pager, range) || ebb_pager_is_fetched(&r->pager, range);
    }
    return all;
}

/* All are pinned before any is fetched, so that none is evicted for another. A fetch may detach the
 * plan, which moves more blocks to the heap, so a second round may be needed. */
static bool make_resident(ebb_runtime *r, ebb_worker *w, const ebb_extent *blocks, size_t count) {
    if (!w->on_plan && ebb_eviction_order_wants_uses(&r->eviction_order))
        for (size_t i = 0; i < count; i++)
            note_use(r, w, blocks[i].offset_bytes);
    for (int round = 0; round < 2; round++) {
        if (pin_blocks(r, w, blocks, count, false))
            return true;
        if (!pin_blocks(r, w, blocks, count, true))
            break;
    }
    return pin_blocks(r, w, blocks, count, false);
}

bool ebb_runtime_use(ebb_runtime *r, ebb_open_op *op, const ebb_extent *blocks, size_t count) {
    ebb_worker *w = worker_of(r, op);
    for (size_t i = 0; i < count; i++)
        check_access(r, w, op, blocks[i].offset_bytes);
    ebb_detach_on_mismatch(r, w);
    if (w->on_plan && !r->pager.slow_count && op->needs_no_pins)
        return true;
    return make_resident(r, w, blocks, count);
}

void ebb_runtime_warn_op_too_large(ebb_runtime *r) {
    if (r->warn_above_bytes != UINT64_MAX)
        ebb_log("warning: one op's blocks do not fit in %s together, so some stay in slow memory "
                "while it runs; raise the budget to avoid this",
                ebb_size_text(r->stats->limit_bytes).text);
    r->warn_above_bytes = UINT64_MAX;
}

void ebb_runtime_access(ebb_runtime *r, ebb_open_op *op, const ebb_access *accesses, size_t count) {
    ebb_worker *w = worker_of(r, op);
    for (size_t i = 0; i < count; i++)
        check_access(r, w, op, offset_of(r, accesses[i].address));
    ebb_detach_on_mismatch(r, w);
    r->named.count = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t offset_bytes = offset_of(r, accesses[i].address);
        const ebb_page *page = page_at(r, offset_bytes);
        const ebb_heap_block *block =
            page && page->users ? ebb_heap_find(&r->heap, offset_bytes) : NULL;
        if (block)
            EBB_PUSH(r->named, {block->offset_bytes, block->held_bytes});
    }
    if (!make_resident(r, w, r->named.at, r->named.count))
        ebb_runtime_warn_op_too_large(r);
}

static uint32_t find_slot(const ebb_arena *arena, uint64_t offset_bytes) {
    uint32_t index = ebb_map_get(&arena->slot_by_offset, offset_bytes);
    if (index != EBB_NONE || !ebb_arena_contains(arena, offset_bytes) ||
        ebb_heap_find(arena->heap, offset_bytes))
        return index;
    for (index = 0; index < arena->plan->slot_count; index++) {
        const ebb_slot *slot = &arena->slots[index];
        if (slot->residency != EBB_SLOT_EMPTY &&
            offset_bytes - slot->offset_bytes < slot->size_bytes)
            return index;
    }
    return EBB_NONE;
}

ebb_found_block ebb_runtime_find_block(const ebb_runtime *r, uint64_t offset_bytes) {
    EBB_EACH (w, r->workers) {
        const ebb_arena *arena = &(*w)->executor.arena;
        uint32_t slot = (*w)->on_plan ? find_slot(arena, offset_bytes) : EBB_NONE;
        if (slot != EBB_NONE)
            return (ebb_found_block){
                {arena->slots[slot].offset_bytes, arena->slots[slot].size_bytes}, slot, true};
    }
    const ebb_heap_block *block = ebb_heap_find(&r->heap, offset_bytes);
    if (!block)
        return (ebb_found_block){.slot = EBB_NONE};
    return (ebb_found_block){
        {block->offset_bytes, block->size_bytes},
        ebb_map_get(&r->workers.at[0]->executor.arena.slot_by_heap_offset, block->offset_bytes),
        false};
}

void ebb_runtime_forbid_swap(ebb_runtime *r, const void *address) {
    uint64_t offset_bytes = offset_of(r, address);
    EBB_EACH (w, r->workers) {
        ebb_arena *arena = &(*w)->executor.arena;
        uint32_t slot =
            (*w)->on_plan ? ebb_map_get(&arena->slot_by_offset, offset_bytes) : EBB_NONE;
        if (slot == EBB_NONE)
            continue;
        arena->slots[slot].no_swap = true;
        if (arena->slots[slot].residency != EBB_RESIDENT &&
            !ebb_executor_vacate(&(*w)->executor, slot))
            ebb_worker_detach(r, *w, EBB_NO_SWAP_MISMATCH);
        return;
    }
    ebb_heap_block *block = ebb_heap_find(&r->heap, offset_bytes);
    if (block)
        block->no_swap = true;
}

void ebb_runtime_detach(ebb_runtime *r, const char *reason) {
    EBB_EACH (w, r->workers)
        if ((*w)->on_plan) {
            ebb_worker_detach(r, *w, reason);
            (*w)->reason_is_specific = true;
        }
}

void ebb_runtime_end_backoff(ebb_runtime *r) {
    EBB_EACH (w, r->workers)
        (*w)->failed_attaches = (*w)->boundaries_to_skip = 0;
}

void ebb_runtime_copy_ahead(ebb_runtime *r, const ebb_open_op *op) {
    if (op->own_epoch == r->pager.epoch && !r->has_lineage && !ebb_runtime_is_on_plan(r))
        ebb_copy_ahead(&r->eviction_order);
}

void ebb_runtime_op_begin(ebb_runtime *r, ebb_open_op *op, uint64_t name_hash,
                          const ebb_access *accesses, size_t count) {
    ebb_worker *w = ebb_own_worker(r);
    r->pager.epoch++;
    ebb_worker_sort_frames_once(w);
    bool matched = w->on_plan && ebb_executor_op_begin(&w->executor, name_hash, op->operands);
    if (!w->on_plan)
        ebb_history_note_op(&r->eviction_order.history, name_hash);
    *op = (ebb_open_op){name_hash, matched ? w->attach_id : 0, w, .open = true};
    op->own_epoch = r->sole_op_epoch = r->open_ops++ ? 0 : r->pager.epoch;
    w->open_unplanned_ops += !matched;
    if (count)
        ebb_runtime_access(r, op, accesses, count);
    else
        ebb_detach_on_mismatch(r, w);
    if (!w->on_plan && r->pager.backend->remaps)
        ebb_runtime_copy_ahead(r, op);
}

void ebb_runtime_replay_begin(ebb_runtime *r, ebb_open_op *op) {
    ebb_worker *w = r->workers.at[0];
    r->pager.epoch++;
    *op =
        (ebb_open_op){.attach_id = w->attach_id, w, true, .is_replay = true, .next_slot = EBB_NONE};
    op->own_epoch = r->sole_op_epoch = r->open_ops++ ? 0 : r->pager.epoch;
}

bool ebb_runtime_restore(ebb_runtime *r, ebb_open_op *op, const void *address) {
    ebb_worker *w = op->worker;
    ebb_found_block found = ebb_runtime_find_block(r, offset_of(r, address));
    bool is_due = op->next_slot != EBB_NONE;
    op->next_slot = EBB_NONE;
    if (found.in_arena) {
        ebb_executor *e = &w->executor;
        const ebb_slot *slot = &e->arena.slots[found.slot];
        if (is_due && ebb_executor_fill(e, found.slot, slot->size_bytes, slot->alloc_order))
            return true;
        if (!ebb_executor_vacate(e, found.slot))
            ebb_worker_detach(r, w, e->mismatch ? e->mismatch : EBB_LATE_FREE_MISMATCH);
    }
    note_use(r, w, offset_of(r, address));
    return fetch_new(r, w, op, pages_of(r, ebb_heap_find(&r->heap, offset_of(r, address))));
}

static void end_own_op(ebb_runtime *r, const ebb_open_op *op) {
    ebb_worker *w = op->worker;
    bool matched = ebb_op_is_matched(op);
    if (matched)
        ebb_executor_op_end(&w->executor);
    else
        end_unplanned_op(w);
    ebb_detach_on_mismatch(r, w);
    ebb_worker_note_op(r, w, op->name_hash, matched);
}

void ebb_runtime_op_end(ebb_runtime *r, ebb_open_op *op) {
    if (!op->is_replay)
        end_own_op(r, op);
    *op = (ebb_open_op){0};
    r->open_ops--;
}

void ebb_runtime_step(ebb_runtime *r) {
    ebb_worker_step(r, ebb_own_worker(r));
    ebb_history_note_step(&r->eviction_order.history);
}

typedef void (*visitor)(ebb_backend *backend, ebb_page_range range, bool slow);

static void visit_arena(ebb_runtime *r, ebb_worker *w, visitor visit) {
    ebb_arena *arena = &w->executor.arena;
    for (uint32_t slot = 0; w->on_plan && slot < arena->plan->slot_count; slot++)
        if (!ebb_arena_await(arena, slot))
            ebb_worker_detach(r, w, "a swap failed");
    for (uint32_t slot = 0; w->on_plan && slot < arena->plan->slot_count; slot++)
        if (arena->slots[slot].residency != EBB_SLOT_EMPTY)
            visit(r->pager.backend, ebb_arena_filled_pages(arena, slot),
                  arena->slots[slot].residency == EBB_SWAPPED);
}

void ebb_runtime_visit(ebb_runtime *r, visitor visit) {
    ebb_pager_finish_copies(&r->pager);
    EBB_EACH (w, r->workers)
        visit_arena(r, *w, visit);
    const ebb_page *pages = r->pager.pages.at;
    for (uint32_t first = 0, end; first < r->pager.pages.count; first = end) {
        bool slow = pages[first].frame == EBB_SLOW;
        for (end = first + 1; end < r->pager.pages.count &&
                              !pages[end].users == !pages[first].users &&
                              (pages[end].frame == EBB_SLOW) == slow;)
            end++;
        if (pages[first].users)
            visit(r->pager.backend, (ebb_page_range){first, end}, slow);
    }
}
