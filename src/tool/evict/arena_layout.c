#include "tool/evict/arena_layout.h"

#include "tool/sim/memory_loads.h"

typedef struct {
    const ebb_cycle *cycle;
    bool *swapped;
    ebb_map paged_sizes; /* the runtime gives whole pages to every live-in block of these sizes */
} rules;

static rules make_rules(const ebb_cycle *cycle, const ebb_swaps *swaps) {
    rules r = {cycle, ebb_swapped_blocks(cycle, swaps), {0}};
    EBB_EACH (swap, *swaps) {
        const ebb_cycle_block *block = &cycle->blocks.at[swap->block];
        if (ebb_is_recording(cycle->source) &&
            (block->life == EBB_LIFE_PERSISTENT || block->death_tick > cycle->tick_count))
            ebb_map_put(&r.paged_sizes, block->size_bytes, 1);
    }
    return r;
}

static void free_rules(rules *r) {
    free(r->swapped);
    ebb_map_free(&r->paged_sizes);
}

static bool is_fixed(const rules *r, uint32_t block) {
    return r->cycle->blocks.at[block].life == EBB_LIFE_PERSISTENT && !r->swapped[block];
}

/* Blocks whose sizes vary apart share one region, below the arena, that is sized for their sum. */
static bool is_in_region(const rules *r, uint32_t block) {
    return r->cycle->blocks.at[block].size_varies && !r->swapped[block];
}

/* A rebuilt block is part of the item of the dropped block that it continues. */
static bool is_packed(const rules *r, uint32_t block, uint32_t copy) {
    return !is_fixed(r, block) && !is_in_region(r, block) && !r->cycle->blocks.at[block].rebuilt &&
           copy < ebb_block_buffer_copies(r->cycle, &r->cycle->blocks.at[block]);
}

static uint64_t unit_bytes(const rules *r, uint32_t block) {
    bool paged = r->swapped[block] ||
                 (is_fixed(r, block) &&
                  ebb_map_get(&r->paged_sizes, r->cycle->blocks.at[block].size_bytes) != EBB_NONE);
    return paged ? r->cycle->page_bytes : r->cycle->alignment_bytes;
}

static uint64_t padded_bytes(const rules *r, uint32_t block) {
    if (r->swapped[block])
        return ebb_window_bytes(r->cycle, &r->cycle->blocks.at[block]);
    return ebb_round_up(r->cycle->blocks.at[block].size_bytes, unit_bytes(r, block));
}

/* Returns the region's height, and a new array of its blocks' offsets, in order. These only stand
 * for the addresses that the heap will choose. */
static uint64_t place_region(const rules *r, uint64_t **offsets_bytes) {
    ebb_packing packing = {.length = r->cycle->tick_count + 1};
    for (uint32_t index = 0; r->cycle->flexible && index < r->cycle->blocks.count; index++) {
        const ebb_cycle_block *block = &r->cycle->blocks.at[index];
        if (!is_in_region(r, index))
            continue;
        EBB_PUSH(packing.items,
                 {padded_bytes(r, index), unit_bytes(r, index), (uint32_t)packing.spans.count, 1});
        EBB_PUSH(packing.spans, {block->birth_tick, block->death_tick});
    }
    *offsets_bytes = EBB_NEW(uint64_t, packing.items.count);
    uint64_t height_bytes =
        packing.items.count ? ebb_placer_smartpool.place(&packing, &(ebb_effort){0}, *offsets_bytes)
                            : 0;
    ebb_packing_free(&packing);
    return height_bytes;
}

static uint64_t base_bytes(const rules *r, const ebb_swaps *swaps) {
    uint64_t *offsets_bytes, total_bytes = place_region(r, &offsets_bytes);
    free(offsets_bytes);
    for (uint32_t block = 0; block < r->cycle->blocks.count; block++)
        total_bytes += is_fixed(r, block) ? padded_bytes(r, block) : 0;
    bool paged = swaps->count || r->cycle->has_drops || ebb_is_recording(r->cycle->source);
    return paged ? ebb_round_up(total_bytes, r->cycle->page_bytes) : total_bytes;
}

/* A running program needs room for unplanned allocations; an imported trace is only simulated. */
static uint64_t spare_bytes(const ebb_cycle *cycle, uint64_t height_bytes) {
    if (!ebb_is_recording(cycle->source))
        return 0;
    uint64_t page_bytes = cycle->page_bytes,
             bytes = ebb_unplanned_allowance_bytes(cycle, height_bytes);
    if (!cycle->max_footprint_bytes)
        return bytes;
    height_bytes = ebb_round_up(height_bytes, page_bytes);
    uint64_t left_bytes =
        cycle->max_footprint_bytes - EBB_MIN(cycle->max_footprint_bytes, height_bytes);
    return EBB_MIN(bytes, left_bytes / page_bytes * page_bytes);
}

/* The widest op's size includes a margin (a page for each block), so it is capped like spare pages.
 */
uint64_t ebb_layout_widest_op_bytes(const ebb_cycle *cycle) {
    uint64_t bytes = cycle->widest_op_bytes;
    return cycle->max_footprint_bytes ? EBB_MIN(bytes, cycle->max_footprint_bytes) : bytes;
}

uint64_t ebb_layout_footprint_bytes(const ebb_cycle *cycle, uint64_t height_bytes) {
    if (!ebb_is_recording(cycle->source))
        return height_bytes;
    height_bytes = EBB_MAX(height_bytes, ebb_layout_widest_op_bytes(cycle));
    height_bytes = ebb_round_up(height_bytes, cycle->page_bytes);
    return height_bytes + spare_bytes(cycle, height_bytes);
}

/* Adds a span to the last item, split where it wraps around the end of the cycle. */
static void add_span(ebb_packing *packing, uint32_t from, uint32_t to) {
    while (from < to) {
        uint32_t wrap_start = from / packing->length * packing->length;
        uint32_t end = EBB_MIN(to, wrap_start + packing->length);
        EBB_PUSH(packing->spans, {from - wrap_start, end - wrap_start});
        packing->items.at[packing->items.count - 1].span_count++;
        from = end;
    }
}

/* The spans of one step in which a block is resident, given its swaps [first, end). */
static void add_resident_spans(ebb_packing *packing, const ebb_cycle *cycle,
                               const ebb_cycle_block *block, uint32_t copy, const ebb_swap *first,
                               const ebb_swap *end) {
    uint32_t shift = copy * cycle->tick_count, from = block->birth_tick, to = block->death_tick;
    if (block->life == EBB_LIFE_PERSISTENT && first < end) { /* start at its first swap-in */
        from = ebb_span_tick(cycle, first->in_after + 1);
        to = ebb_span_tick(cycle, first->out_by) + cycle->tick_count;
        first++;
    }
    for (const ebb_swap *swap = first; swap < end; swap++) {
        add_span(packing, shift + from, shift + ebb_span_tick(cycle, swap->out_by));
        from = ebb_span_tick(cycle, swap->in_after + 1);
    }
    add_span(packing, shift + from, shift + to);
}

/* The spans of the blocks that continue a dropped one. */
static void add_rebuilt_spans(ebb_packing *packing, const ebb_cycle *cycle,
                              const ebb_cycle_block *block, uint32_t copy, const ebb_swap *first,
                              const ebb_swap *last) {
    for (; block->rebuilt_as; block = &cycle->blocks.at[block->rebuilt_as]) {
        for (const ebb_swap *high = last; first < high;) {
            const ebb_swap *middle = first + (high - first) / 2;
            if (middle->block < block->rebuilt_as)
                first = middle + 1;
            else
                high = middle;
        }
        const ebb_swap *end = first;
        while (end < last && end->block == block->rebuilt_as)
            end++;
        add_resident_spans(packing, cycle, &cycle->blocks.at[block->rebuilt_as], copy, first, end);
    }
}

/* Items are added one buffer copy at a time, so that they are in allocation order. */
static ebb_packing make_packing(const rules *r, const ebb_swaps *swaps) {
    const ebb_cycle *cycle = r->cycle;
    ebb_packing packing = {.length = cycle->buffer_copies * cycle->tick_count};
    static const ebb_swap none;
    const ebb_swap *all = swaps->count ? swaps->at : &none;
    for (uint32_t copy = 0; copy < cycle->buffer_copies; copy++) {
        const ebb_swap *end = all;
        for (uint32_t index = 0; index < cycle->blocks.count; index++) {
            const ebb_cycle_block *block = &cycle->blocks.at[index];
            const ebb_swap *first = end;
            while (end < all + swaps->count && end->block == index)
                end++;
            uint32_t copies = ebb_block_buffer_copies(cycle, block);
            if (!is_packed(r, index, copy))
                continue;
            EBB_PUSH(packing.items, {padded_bytes(r, index), unit_bytes(r, index),
                                     (uint32_t)packing.spans.count, 0});
            for (uint32_t step = copy; step < cycle->buffer_copies; step += copies)
                add_resident_spans(&packing, cycle, block, step, first, end);
            add_rebuilt_spans(&packing, cycle, block, copy, end, all + swaps->count);
        }
    }
    return packing;
}

/* An unswappable block must keep one address, and a block that outlives the step already has its
 * address when the runtime attaches. */
static bool may_stitch(const rules *r, uint32_t index) {
    const ebb_cycle_block *block = &r->cycle->blocks.at[index];
    return r->swapped[index] || (!block->unswappable && block->life == EBB_LIFE_TRANSIENT &&
                                 block->death_tick <= r->cycle->tick_count);
}

/* A cycle and its swaps, as a problem for the placers. */
typedef struct {
    ebb_packing packing;
    uint64_t base_bytes;
    bool *stitchable;
    uint64_t spare_pages; /* mappings still available */
} problem;

static problem make_problem(const ebb_cycle *cycle, const ebb_swaps *swaps) {
    rules r = make_rules(cycle, swaps);
    uint64_t pages = ebb_window_pages(cycle, swaps);
    problem p = {make_packing(&r, swaps), base_bytes(&r, swaps), NULL,
                 EBB_MAX_WINDOW_PAGES - EBB_MIN(pages, EBB_MAX_WINDOW_PAGES)};
    bool *next = p.stitchable = EBB_NEW(bool, p.packing.items.count);
    for (uint32_t copy = 0; copy < cycle->buffer_copies; copy++)
        for (uint32_t block = 0; block < cycle->blocks.count; block++)
            if (is_packed(&r, block, copy))
                *next++ = may_stitch(&r, block);
    free_rules(&r);
    return p;
}

static ebb_stitch_rules stitch_rules_of(const ebb_cycle *cycle, const problem *p) {
    return (ebb_stitch_rules){&p->packing, cycle->page_bytes, p->stitchable, p->spare_pages};
}

static uint64_t room_bytes(const ebb_cycle *cycle, const problem *p, uint64_t max_bytes) {
    uint64_t height_bytes = ebb_layout_height_within(cycle, max_bytes);
    return height_bytes - EBB_MIN(height_bytes, p->base_bytes);
}

static ebb_layout finish_layout(const ebb_cycle *cycle, problem *p, ebb_placement placement) {
    ebb_packing_free(&p->packing);
    free(p->stitchable);
    return (ebb_layout){placement,
                        ebb_layout_footprint_bytes(cycle, p->base_bytes + placement.height_bytes)};
}

ebb_layout ebb_lay_out(const ebb_cycle *cycle, const ebb_swaps *swaps, const ebb_placer *placer,
                       ebb_effort effort) {
    problem p = make_problem(cycle, swaps);
    ebb_stitch_rules stitching = stitch_rules_of(cycle, &p);
    bool stitches = placer == &ebb_placer_search && (swaps->count || cycle->has_drops);
    effort.target_bytes = room_bytes(cycle, &p, effort.target_bytes);
    ebb_effort whole = effort;
    whole.greedy_only |= stitches;
    ebb_placement placement = {.offsets_bytes = EBB_NEW(uint64_t, p.packing.items.count)};
    placement.height_bytes = placer->place(&p.packing, &whole, placement.offsets_bytes);
    if (stitches)
        ebb_stitch(&stitching, &effort, &placement);
    return finish_layout(cycle, &p, placement);
}

ebb_layout ebb_lay_out_once(const ebb_cycle *cycle, const ebb_swaps *swaps, ebb_stitch_pass *pass) {
    problem p = make_problem(cycle, swaps);
    ebb_stitch_rules stitching = stitch_rules_of(cycle, &p);
    ebb_stitch_pass above_base = *pass;
    above_base.ceiling_bytes = room_bytes(cycle, &p, pass->ceiling_bytes);
    ebb_placement placement = ebb_stitch_once(&stitching, &above_base);
    pass->overflow_bytes = above_base.overflow_bytes;
    return finish_layout(cycle, &p, placement);
}

ebb_layout ebb_layout_unstitched(const ebb_cycle *cycle, const ebb_swaps *swaps,
                                 const ebb_layout *layout) {
    problem p = make_problem(cycle, swaps);
    return finish_layout(cycle, &p, ebb_unstitch(&p.packing, &layout->placement));
}

uint64_t ebb_layout_height_within(const ebb_cycle *cycle, uint64_t max_bytes) {
    uint64_t low = 0, high = max_bytes;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;
        if (ebb_layout_footprint_bytes(cycle, middle) <= max_bytes)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

uint64_t ebb_layout_floor_bytes(const ebb_cycle *cycle, const ebb_swaps *swaps) {
    return ebb_layout_footprint_bytes(cycle, ebb_resident_peak_bytes(cycle, swaps, true));
}

/* `next` is the first piece of an item no earlier than this. */
static void add_extents(const ebb_layout *layout, size_t item, ebb_extent whole, size_t *next,
                        ebb_plan *plan) {
    const ebb_placement *p = &layout->placement;
    while (*next < p->pieces.count && p->pieces.at[*next].item < item)
        ++*next;
    size_t first = *next;
    for (; *next < p->pieces.count && p->pieces.at[*next].item == item; ++*next)
        EBB_PUSH(plan->extents, {whole.offset_bytes + p->pieces.at[*next].offset_bytes,
                                 p->pieces.at[*next].size_bytes});
    if (*next == first && whole.size_bytes)
        EBB_PUSH(plan->extents, {whole.offset_bytes + p->offsets_bytes[item], whole.size_bytes});
}

/* Gives each rebuilt block the extents of the dropped block that it continues. */
static void share_extents(ebb_plan *plan) {
    const ebb_cycle *cycle = plan->cycle;
    ebb_place *end = plan->places.at + plan->places.count;
    EBB_EACH (place, plan->places) {
        uint32_t next = cycle->blocks.at[place->block].rebuilt_as;
        if (!next)
            continue;
        /* The blocks from that one on are transient, so they have equally many places. */
        ebb_place *same =
            end - (cycle->blocks.count - next) * cycle->buffer_copies + place->buffer_copy;
        same->first_extent = place->first_extent;
        same->extent_count = place->extent_count;
    }
}

void ebb_layout_apply(const ebb_layout *layout, ebb_plan *plan) {
    const ebb_cycle *cycle = plan->cycle;
    rules r = make_rules(cycle, &plan->swaps);
    size_t next_item[EBB_MAX_BUFFER_COPIES] = {0}, next_piece[EBB_MAX_BUFFER_COPIES] = {0};
    for (uint32_t block = 0; block < cycle->blocks.count; block++)
        for (uint32_t copy = 0; is_packed(&r, block, copy); copy++)
            for (uint32_t later = copy + 1; later < cycle->buffer_copies; later++)
                next_item[later]++;

    uint64_t base = base_bytes(&r, &plan->swaps), height_bytes = base, *region_offsets;
    uint64_t stacked_bytes = place_region(&r, &region_offsets), *next_in_region = region_offsets;
    for (uint32_t block = 0; block < cycle->blocks.count; block++)
        for (uint32_t copy = 0; copy < ebb_block_buffer_copies(cycle, &cycle->blocks.at[block]);
             copy++) {
            uint32_t first = (uint32_t)plan->extents.count;
            uint64_t size_bytes = padded_bytes(&r, block);
            if (is_packed(&r, block, copy)) {
                add_extents(layout, next_item[copy]++, (ebb_extent){base, size_bytes},
                            &next_piece[copy], plan);
            } else if (is_in_region(&r, block)) {
                EBB_PUSH(plan->extents, {*next_in_region, size_bytes});
                next_in_region += copy + 1 == cycle->buffer_copies;
            } else if (is_fixed(&r, block) && size_bytes) {
                EBB_PUSH(plan->extents, {stacked_bytes, size_bytes});
                stacked_bytes += size_bytes;
            }
            EBB_PUSH(plan->places, {block, copy, first, (uint32_t)plan->extents.count - first});
        }
    if (cycle->has_drops)
        share_extents(plan);
    EBB_EACH (extent, plan->extents)
        height_bytes = EBB_MAX(height_bytes, extent->offset_bytes + extent->size_bytes);
    plan->footprint_bytes = layout->footprint_bytes;
    plan->spare_bytes = spare_bytes(cycle, height_bytes);
    free(region_offsets);
    free_rules(&r);
}

uint64_t ebb_whole_trace_bytes(const ebb_trace *trace, const ebb_placer *placer,
                               ebb_effort effort) {
    ebb_packing packing = {.length = (uint32_t)trace->events.count};
    uint64_t unit = trace->origin.alignment_bytes;
    EBB_EACH (block, trace->blocks) {
        EBB_PUSH(packing.items,
                 {ebb_round_up(block->size_bytes, unit), unit, (uint32_t)packing.spans.count, 0});
        add_span(&packing, block->alloc_event, EBB_MIN(block->free_event, packing.length));
    }
    uint64_t *offsets_bytes = EBB_NEW(uint64_t, packing.items.count);
    uint64_t height_bytes = placer->place(&packing, &effort, offsets_bytes);
    free(offsets_bytes);
    ebb_packing_free(&packing);
    return height_bytes;
}
