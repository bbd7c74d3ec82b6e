/* The "plan-map" figure: the addresses at which the best plan keeps each block during a step. */
#include "tool/report/figures/address_grid.h"

enum { PERSISTENT, TRANSIENT, SWAPPED, REBUILT, SCRATCH };
static const char *const series[] = {"persistent", "transient", "swapped", "rebuilt", "scratch"};

typedef struct {
    const ebb_plan *plan;
    const ebb_place *place;
    ebb_address_grid *grid;
    size_t series;
} block_painter;

/* The step shown uses buffer copy 0. A block that survives from an earlier step uses an earlier
 * copy. */
static void paint_interval(const block_painter *p, int64_t from, int64_t to) {
    const ebb_cycle *cycle = p->plan->cycle;
    uint32_t copies = ebb_block_buffer_copies(cycle, &cycle->blocks.at[p->place->block]);
    for (uint32_t ago = 0; to > 0; ago++, from -= cycle->tick_count, to -= cycle->tick_count) {
        if ((p->place->buffer_copy + ago) % copies)
            continue;
        size_t begin = ebb_grid_column_from(p->grid, from), end = ebb_grid_column_from(p->grid, to);
        for (uint32_t i = 0; begin < end && i < p->place->extent_count; i++) {
            const ebb_extent *extents = &p->plan->extents.at[p->place->first_extent];
            ebb_grid_paint(p->grid, begin, end, extents[i], ebb_grid_colour(p->series, extents[0]));
        }
    }
}

static void paint_place(block_painter *p, const ebb_swaps *swaps, size_t first) {
    const ebb_cycle *cycle = p->plan->cycle;
    const ebb_cycle_block *block = &cycle->blocks.at[p->place->block];
    bool persistent = block->life == EBB_LIFE_PERSISTENT;
    int64_t from = block->birth_tick, death = block->death_tick;
    p->series = persistent ? PERSISTENT : TRANSIENT;
    if (block->rebuilt || block->rebuilt_as)
        p->series = REBUILT;
    else if (p->plan->rebuilds && ebb_is_scratch(p->plan->rebuilds, p->place->block))
        p->series = SCRATCH;
    for (size_t i = first; i < swaps->count && swaps->at[i].block == p->place->block; i++) {
        int64_t gone = ebb_span_tick(cycle, swaps->at[i].out_by);
        p->series = SWAPPED;
        if (persistent && i == first) /* resident from its last swap-in, into the next step */
            death = gone + cycle->tick_count;
        else
            paint_interval(p, from, gone);
        from = ebb_span_tick(cycle, swaps->at[i].in_after + 1);
    }
    paint_interval(p, from, death);
}

bool ebb_plan_map_figure(const ebb_report *report, ebb_figure *figure) {
    const ebb_strategy_result *winner = report->comparison ? report->comparison->winner : NULL;
    if (!winner || !winner->plan.extents.count || !ebb_has_history(&report->analyzed->trace))
        return false;
    const ebb_plan *plan = &winner->plan;
    ebb_address_grid *grid = EBB_NEW(ebb_address_grid, 1);
    ebb_curve_of_step(report, plan, &grid->curve);
    grid->height_bytes = plan->footprint_bytes;
    ebb_swaps swaps = ebb_swaps_copy(&plan->swaps);
    ebb_swaps_sort(&swaps);
    size_t first = 0;
    EBB_EACH (place, plan->places) {
        while (first < swaps.count && swaps.at[first].block < place->block)
            first++;
        paint_place(&(block_painter){plan, place, .grid = grid}, &swaps, first);
    }
    free(swaps.at);

    bool once = plan->cycle->kind == EBB_STEPS_NONE;
    *figure = (ebb_figure){.title = "Where the plan puts each block"};
    ebb_grid_to_figure(grid, series, figure);
    ebb_figure_set_text(figure, "address_name", "offset");
    ebb_figure_set_text(figure, "transient_name", "%s", once ? "live" : "allocated in each step");
    ebb_figure_set_size(figure, "footprint", plan->footprint_bytes);
    figure->caption = ebb_format(
        "The plan of --swap %s --place %s, over %s. White is unused.%s", plan->swap_name,
        plan->place_name, once ? "the whole trace" : "one step",
        ebb_is_estimate(plan) ? " While a block is dropped or swapped out, other blocks use its "
                                "pages; it returns to the same ones. This plan is an estimate."
        : plan->rebuilds ? " While a block is dropped or swapped out, other blocks use its pages; "
                           "it returns to the same ones. Times are simulated."
        : plan->swaps.count ? " While a block is swapped out, other blocks use its pages; "
                              "it returns to the same ones. Times are simulated."
                            : "");
    free(grid);
    return true;
}
