#include "lib/runtime/eviction_order.h"

/* A use may come this many ops late, as in a step with extra ops, before it is overdue. */
enum { GRACE_OPS = 16 };

static const ebb_pair LAST_PAIR = {UINT64_MAX, UINT64_MAX};

void ebb_eviction_order_free(ebb_eviction_order *o) {
    ebb_history_free(&o->history);
    free(o->forecasts.at);
    ebb_tree_free(&o->by_due);
    ebb_tree_free(&o->evicted);
    ebb_tree_free(&o->by_idle_since);
}

static void set_listed(ebb_eviction_order *o, ebb_block_forecast *f, bool listed) {
    ebb_tree *tree = f->due ? &o->by_due : &o->by_idle_since;
    ebb_pair pair = {f->due ? f->due : f->idle_since, (uint64_t)(f - o->forecasts.at)};
    if (listed != f->listed)
        (listed ? ebb_tree_insert : ebb_tree_remove)(tree, pair);
    f->listed = listed;
}

static void set_evicted(ebb_eviction_order *o, ebb_block_forecast *f, bool evicted) {
    ebb_pair pair = {f->due, (uint64_t)(f - o->forecasts.at)};
    if (evicted != f->evicted)
        (evicted ? ebb_tree_insert : ebb_tree_remove)(&o->evicted, pair);
    f->evicted = evicted;
}

static void set_due(ebb_eviction_order *o, ebb_block_forecast *f, uint64_t idle_since,
                    uint64_t due) {
    set_listed(o, f, false);
    set_evicted(o, f, false);
    f->idle_since = idle_since;
    f->due = due;
    set_listed(o, f, true);
}

static void forget(ebb_eviction_order *o, ebb_block_forecast *f, uint64_t alloc_order) {
    set_listed(o, f, false);
    set_evicted(o, f, false);
    *f = (ebb_block_forecast){alloc_order, .idle_since = o->history.now};
}

/* A record may have passed to another block while a plan was attached. */
static ebb_block_forecast *forecast_of(ebb_eviction_order *o, const ebb_heap_block *block) {
    while (o->forecasts.count < o->heap->blocks.count)
        EBB_PUSH(o->forecasts, {.alloc_order = UINT64_MAX});
    ebb_block_forecast *f = &o->forecasts.at[block - o->heap->blocks.at];
    if (f->alloc_order != block->alloc_order)
        forget(o, f, block->alloc_order);
    return f;
}

static void track_all(ebb_eviction_order *o) {
    o->tracking = true;
    EBB_EACH (block, o->heap->blocks) {
        ebb_block_forecast *f = forecast_of(o, block);
        forget(o, f, block->alloc_order);
        set_listed(o, f, block->size_bytes > 0);
    }
}

void ebb_eviction_order_note_use(ebb_eviction_order *o, const ebb_heap_block *block) {
    if (!ebb_eviction_order_wants_uses(o))
        return;
    if (!o->tracking)
        track_all(o);
    ebb_block_forecast *f = forecast_of(o, block);
    if (f->last.at && f->last.at == o->history.now)
        set_listed(o, f, true);
    else
        set_due(o, f, o->history.now, ebb_history_note_use(&o->history, &f->last));
}

void ebb_eviction_order_note_free(ebb_eviction_order *o, const ebb_heap_block *block) {
    if (!o->tracking)
        return;
    ebb_block_forecast *f = forecast_of(o, block);
    ebb_history_note_free(&o->history, f->last);
    forget(o, f, UINT64_MAX);
}

/* A plan does not list uses, but each of these comes just before or after one. */
static bool shows_use(const ebb_plan_instr *instr) {
    return instr->kind == EBB_INSTR_FREE || instr->kind == EBB_INSTR_OUT_START ||
           instr->kind == EBB_INSTR_IN_WAIT || instr->kind == EBB_INSTR_DROP;
}

static uint64_t ops_into_step(const ebb_executor *e) {
    uint64_t count = 0;
    for (const ebb_plan_instr *at = e->next; at > e->instrs && at[-1].kind != EBB_INSTR_STEP; at--)
        count += at[-1].kind == EBB_INSTR_OP;
    return count;
}

void ebb_eviction_order_resume(ebb_eviction_order *o, const ebb_executor *e) {
    ebb_history_resume(&o->history, ops_into_step(e));
    track_all(o);
    uint64_t now = o->history.now, due = now + 1;
    size_t count = e->arena.plan->instr_count, first = (size_t)(e->next - e->instrs);
    for (size_t i = 0; i < count; i++) {
        const ebb_plan_instr *instr = &e->instrs[(first + i) % count];
        due += instr->kind == EBB_INSTR_OP;
        if (!shows_use(instr) || e->arena.slots[instr->slot].residency == EBB_SLOT_EMPTY)
            continue;
        ebb_block_forecast *f =
            forecast_of(o, ebb_heap_find(o->heap, e->arena.slots[instr->slot].offset_bytes));
        if (f->due)
            continue;
        set_due(o, f, now, due);
        set_evicted(o, f, e->arena.slots[instr->slot].residency == EBB_SWAPPED);
    }
}

static bool is_overdue(const ebb_eviction_order *o, uint64_t due) {
    return due + GRACE_OPS < o->history.now;
}

static void drop_overdue(ebb_eviction_order *o) {
    ebb_pair first;
    while (ebb_tree_ceiling(&o->by_due, (ebb_pair){0, 0}, &first) && is_overdue(o, first.first))
        set_due(o, &o->forecasts.at[first.second], o->forecasts.at[first.second].idle_since, 0);
}

static uint64_t ops_until_use(const ebb_eviction_order *o, const ebb_block_forecast *f) {
    uint64_t now = o->history.now;
    return !f->due || is_overdue(o, f->due) ? now - f->idle_since : f->due - EBB_MIN(f->due, now);
}

/* The listed block whose next use is furthest away, or NULL. */
static ebb_block_forecast *furthest(ebb_eviction_order *o) {
    ebb_pair pair;
    drop_overdue(o);
    ebb_block_forecast *known =
        ebb_tree_floor(&o->by_due, LAST_PAIR, &pair) ? &o->forecasts.at[pair.second] : NULL;
    if (!ebb_tree_ceiling(&o->by_idle_since, (ebb_pair){0, 0}, &pair))
        return known;
    ebb_block_forecast *unknown = &o->forecasts.at[pair.second];
    return known && ops_until_use(o, known) > ops_until_use(o, unknown) ? known : unknown;
}

/* If a block on the page is needed sooner than this, lists it, so that the page is offered in that
 * block's turn. */
static bool is_needed_sooner(ebb_eviction_order *o, uint32_t page, uint64_t ops) {
    uint64_t begin = (uint64_t)page << o->pager->page_shift;
    ebb_pair at = {begin + o->pager->backend->page_bytes, 0};
    while (at.first > begin &&
           ebb_tree_floor(&o->heap->by_offset, (ebb_pair){at.first - 1, UINT64_MAX}, &at)) {
        const ebb_heap_block *block = &o->heap->blocks.at[at.second];
        ebb_block_forecast *f = forecast_of(o, block);
        if (block->offset_bytes + block->held_bytes > begin && ops_until_use(o, f) < ops) {
            set_listed(o, f, true);
            return true;
        }
    }
    return false;
}

/* Returns whether the block has resident pages left to offer. */
static bool offer_pages(ebb_eviction_order *o, const ebb_heap_block *block, ebb_victims *victims) {
    ebb_page_range range = ebb_pager_known_range(o->pager, block->offset_bytes, block->held_bytes);
    ebb_block_forecast *f = forecast_of(o, block);
    uint64_t ops = ops_until_use(o, f);
    bool left = ebb_pager_is_copying(o->pager, range);
    for (uint32_t page = range.first; page < range.end; page++) {
        const ebb_page *entry = &o->pager->pages.at[page];
        if (entry->frame >= EBB_SLOW || (entry->users > 1 && is_needed_sooner(o, page, ops)))
            continue;
        if (victims->pages.count == victims->wanted)
            return true;
        if (ebb_pager_offer(o->pager, victims, page))
            set_evicted(o, f, f->due > 0);
        else
            left = true;
    }
    return left;
}

void ebb_eviction_order_choose(ebb_eviction_order *o, ebb_victims *victims, uint64_t least_ops) {
    EBB_VEC(uint32_t) passed = {0};
    if (!o->tracking)
        track_all(o);
    for (ebb_block_forecast *f; victims->pages.count < victims->wanted && (f = furthest(o)) &&
                                ops_until_use(o, f) >= least_ops;) {
        uint32_t record = (uint32_t)(f - o->forecasts.at);
        const ebb_heap_block *block = &o->heap->blocks.at[record];
        set_listed(o, f, false);
        bool may_be_fetched = f->idle_since == o->history.now;
        if (block->size_bytes && (offer_pages(o, block, victims) || may_be_fetched))
            EBB_PUSH(passed, record);
    }
    EBB_EACH (record, passed)
        set_listed(o, &o->forecasts.at[*record], true);
    free(passed.at);
}

void ebb_eviction_order_note_fetch(ebb_eviction_order *o, uint32_t record) {
    set_evicted(o, &o->forecasts.at[record], false);
    set_listed(o, &o->forecasts.at[record], true);
}

void ebb_eviction_order_note_resident(ebb_eviction_order *o, ebb_page_range range) {
    uint64_t begin = (uint64_t)range.first << o->pager->page_shift;
    for (ebb_pair at = {(uint64_t)range.end << o->pager->page_shift, 0};
         at.first > begin &&
         ebb_tree_floor(&o->heap->by_offset, (ebb_pair){at.first - 1, UINT64_MAX}, &at);)
        set_listed(o, forecast_of(o, &o->heap->blocks.at[at.second]), true);
}
