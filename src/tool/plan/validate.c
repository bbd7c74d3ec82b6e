/* The plan validator. It simulates the plan from the first step, for long enough that every pair of
 * places has been live together, and keeps the resident ranges in address order. The strategies
 * instead treat lifetimes as wrapping around one step, so the two do not share mistakes. */
#include "base/btree.h"
#include "base/radix_sort.h"
#include "tool/plan/validate_rebuilds.h"

typedef struct {
    const ebb_plan *plan;
    const ebb_cycle *cycle;
    ebb_swaps swaps;            /* by block, then time */
    EBB_VEC(ebb_keyed) changes; /* of places; key: 2 * tick, plus 1 on becoming resident */
} validator;

static const char *label(const validator *v, uint32_t block) {
    return ebb_name(&v->cycle->names, v->cycle->blocks.at[block].label);
}

static ebb_status bad_block(const validator *v, uint32_t block, const char *what, ebb_error *err) {
    return ebb_fail(err, EBB_BAD_INPUT, "block %s %s", label(v, block), what);
}

static ebb_status bad_swap(const validator *v, const ebb_swap *swap, const char *what,
                           ebb_error *err) {
    return ebb_fail(
        err, EBB_BAD_INPUT, "block %s %s (out_after %u, out_by %u, in_after %u, in_by %u)",
        label(v, swap->block), what, swap->out_after, swap->out_by, swap->in_after, swap->in_by);
}

/* The first tick of an op's span, or with `begin` of the op itself. The op may be in any step. */
static uint64_t tick_of(const ebb_cycle *cycle, uint64_t op, bool begin) {
    const ebb_cycle_op *at = &cycle->ops.at[op % cycle->ops.count];
    return op / cycle->ops.count * cycle->tick_count + (begin ? at->begin : at->span);
}

static ebb_status check_swap(const validator *v, const ebb_swap *swap, ebb_error *err) {
    const ebb_cycle *cycle = v->cycle;
    const ebb_cycle_block *block = &cycle->blocks.at[swap->block];
    uint64_t ops = cycle->ops.count;
    bool persistent = block->life == EBB_LIFE_PERSISTENT;
    if (!ops || !cycle->page_bytes || block->unswappable || block->life == EBB_LIFE_LEAKED)
        return bad_swap(v, swap, "cannot be swapped", err);
    if (!(swap->out_after < swap->out_by && swap->out_by <= swap->in_after &&
          swap->in_after < swap->in_by && swap->in_by - swap->out_after <= ops))
        return bad_swap(v, swap, "has a swap whose ops are out of order", err);
    if (persistent ? swap->out_after >= ops
                   : tick_of(cycle, (uint64_t)swap->out_after + 1, false) <= block->birth_tick ||
                         tick_of(cycle, swap->in_by, true) >= block->death_tick)
        return bad_swap(v, swap, "has a swap outside its lifetime", err);
    for (uint32_t i = 0; i < block->use_count; i++) {
        uint64_t use = cycle->uses.at[block->first_use + i];
        if (persistent && use <= swap->out_after)
            use += ops;
        if (swap->out_after < use && use < swap->in_by)
            return bad_swap(v, swap, "is used while it is swapped out", err);
    }
    return EBB_OK;
}

static ebb_status check_swaps(const validator *v, size_t first, size_t end, ebb_error *err) {
    const ebb_swap *swaps = v->swaps.at;
    for (size_t i = first; i < end; i++) {
        EBB_TRY(check_swap(v, &swaps[i], err));
        uint64_t next = UINT64_MAX;
        if (i + 1 < end)
            next = swaps[i + 1].out_after;
        else if (v->cycle->blocks.at[swaps[i].block].life == EBB_LIFE_PERSISTENT)
            next = swaps[first].out_after + v->cycle->ops.count;
        if (swaps[i].in_by > next)
            return bad_swap(v, &swaps[i], "is swapped out again before it is swapped in", err);
    }
    return EBB_OK;
}

static ebb_status check_extents(const validator *v, const ebb_place *place, bool evicted,
                                ebb_error *err) {
    const ebb_plan *plan = v->plan;
    bool window = evicted || place->extent_count > 1;
    uint64_t unit = window ? v->cycle->page_bytes : v->cycle->alignment_bytes, total_bytes = 0;
    for (uint32_t i = 0; i < place->extent_count; i++) {
        const ebb_extent *extent = &plan->extents.at[place->first_extent + i];
        if (!unit || !extent->size_bytes || extent->offset_bytes % unit ||
            extent->size_bytes % unit)
            return bad_block(v, place->block, window ? "is not on whole pages" : "is misaligned",
                             err);
        if (extent->size_bytes > plan->footprint_bytes ||
            extent->offset_bytes > plan->footprint_bytes - extent->size_bytes)
            return bad_block(v, place->block, "lies beyond the footprint", err);
        total_bytes += extent->size_bytes;
    }
    if (total_bytes < v->cycle->blocks.at[place->block].size_bytes)
        return bad_block(v, place->block, "is larger than its extents", err);
    return EBB_OK;
}

static void add_resident_range(validator *v, uint32_t place, uint64_t from, uint64_t to) {
    if (from >= to)
        return;
    EBB_PUSH(v->changes, {2 * from + 1, place});
    EBB_PUSH(v->changes, {2 * to, place});
}

/* Lists when a place is resident, given its block's swaps [first, end). */
static void simulate_place(validator *v, uint32_t index, size_t first, size_t end) {
    const ebb_cycle *cycle = v->cycle;
    const ebb_place *place = &v->plan->places.at[index];
    const ebb_cycle_block *block = &cycle->blocks.at[place->block];
    bool persistent = block->life == EBB_LIFE_PERSISTENT;
    uint64_t steps = cycle->kind == EBB_STEPS_NONE ? 1 : 2 * (uint64_t)cycle->buffer_copies + 1;
    uint64_t from = 0; /* a swapped persistent block starts at its first swap-in */
    if (persistent && first < end)
        from = UINT64_MAX;
    for (uint64_t step = place->buffer_copy; step < steps;
         step += ebb_block_buffer_copies(cycle, block)) {
        uint64_t base = step * cycle->tick_count;
        if (!persistent)
            from = base + block->birth_tick;
        for (size_t i = first; i < end; i++) {
            add_resident_range(v, index, from, base + tick_of(cycle, v->swaps.at[i].out_by, false));
            from = base + tick_of(cycle, (uint64_t)v->swaps.at[i].in_after + 1, false);
        }
        if (!persistent)
            add_resident_range(v, index, from, base + block->death_tick);
    }
    if (persistent)
        add_resident_range(v, index, from, steps * cycle->tick_count);
}

static ebb_status check_blocks(validator *v, ebb_error *err) {
    const ebb_plan *plan = v->plan;
    uint32_t place = 0;
    size_t end = 0;
    for (uint32_t block = 0; block < v->cycle->blocks.count; block++) {
        size_t first = end;
        while (end < v->swaps.count && v->swaps.at[end].block == block)
            end++;
        EBB_TRY(check_swaps(v, first, end, err));
        uint32_t copies = ebb_block_buffer_copies(v->cycle, &v->cycle->blocks.at[block]);
        for (uint32_t copy = 0; copy < copies; copy++, place++) {
            if (place == plan->places.count || plan->places.at[place].block != block ||
                plan->places.at[place].buffer_copy != copy)
                return bad_block(v, block, "has no address", err);
            EBB_TRY(check_extents(v, &plan->places.at[place],
                                  first < end || v->cycle->blocks.at[block].rebuilt, err));
            simulate_place(v, place, first, end);
        }
    }
    if (place != plan->places.count || end != v->swaps.count)
        return ebb_fail(err, EBB_BAD_INPUT, "it lists a block that is not in the planned step");
    return EBB_OK;
}

static ebb_status overlap(const validator *v, uint32_t a, uint32_t b, uint32_t tick,
                          ebb_error *err) {
    size_t op = 0, ops = v->cycle->ops.count;
    while (op + 1 < ops && v->cycle->ops.at[op + 1].span <= tick)
        op++;
    return ebb_fail(err, EBB_BAD_INPUT, "blocks %s and %s overlap at %s %zu", label(v, a),
                    label(v, b), ops ? "op" : "tick", ops ? op : tick);
}

static ebb_status check_overlaps(validator *v, ebb_tree *in_use, ebb_error *err) {
    const ebb_plan *plan = v->plan;
    ebb_sort_keyed(v->changes.at, v->changes.count);
    EBB_EACH (next, v->changes) {
        const ebb_place *place = &plan->places.at[next->index];
        for (uint32_t i = 0; i < place->extent_count; i++) {
            const ebb_extent *extent = &plan->extents.at[place->first_extent + i];
            /* Keyed by end: only the first range that ends above our start can overlap us. */
            uint64_t end = extent->offset_bytes + extent->size_bytes;
            ebb_pair entry = {end, (uint64_t)next->index << 32 | (place->first_extent + i)}, other;
            if (next->key % 2 == 0) {
                ebb_tree_remove(in_use, entry);
                continue;
            }
            if (ebb_tree_ceiling(in_use, (ebb_pair){extent->offset_bytes + 1, 0}, &other) &&
                plan->extents.at[(uint32_t)other.second].offset_bytes < end)
                return overlap(v, plan->places.at[other.second >> 32].block, place->block,
                               (uint32_t)(next->key / 2 % v->cycle->tick_count), err);
            ebb_tree_insert(in_use, entry);
        }
    }
    return EBB_OK;
}

static ebb_status check_part(const ebb_plan *plan, ebb_error *err) {
    validator v = {.plan = plan, .cycle = plan->cycle, .swaps = ebb_swaps_copy(&plan->swaps)};
    ebb_tree in_use = {0};
    ebb_swaps_sort(&v.swaps);
    ebb_status status = check_blocks(&v, err);
    if (status == EBB_OK)
        status = check_overlaps(&v, &in_use, err);
    if (status == EBB_OK && plan->rebuilds)
        status = ebb_validate_rebuilds(plan, err);
    ebb_tree_free(&in_use);
    free(v.swaps.at);
    free(v.changes.at);
    return status == EBB_OK ? status : ebb_fail(err, status, "invalid plan: %s", err->message);
}

static bool are_compatible(const ebb_cycle *a, const ebb_cycle *b) {
    return a->source == b->source && a->kind == b->kind && a->page_bytes == b->page_bytes &&
           a->alignment_bytes == b->alignment_bytes && !a->usage.workers == !b->usage.workers &&
           (a->kind == EBB_STEPS_MARKED || a->kind == EBB_STEPS_REPEATED);
}

ebb_status ebb_plan_validate(const ebb_plan *plan, ebb_error *err) {
    EBB_EACH_PLAN (part, plan) {
        EBB_TRY(check_part(part, err));
        if (part->cycle->flexible && part->cycle->usage.workers)
            return ebb_fail(err, EBB_BAD_INPUT, "invalid plan: a thread's part cannot be flexible");
        if ((plan->next || plan->cycle->usage.workers) &&
            (!are_compatible(plan->cycle, part->cycle) ||
             part->footprint_bytes > plan->footprint_bytes))
            return ebb_fail(err, EBB_BAD_INPUT,
                            "invalid plan: its parts for different threads or steps do not match");
    }
    return EBB_OK;
}
