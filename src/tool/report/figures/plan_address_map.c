/* Where the winning plan keeps each block during a step. */
#include "tool/report/figures/address_grid.h"

enum { PERSISTENT, TRANSIENT, SWAPPED };
static const char *const series[] = {"persistent", "transient", "swapped"};

typedef struct {
    const ebb_plan *plan;
    const ebb_place *place;
    ebb_canvas *canvas;
    size_t series;
} painter;

/* The step shown is one of turn 0. What reaches into it from earlier steps is of earlier turns. */
static void paint_stay(const painter *p, int64_t from, int64_t to) {
    const ebb_cycle *cycle = p->plan->cycle;
    uint32_t turns = ebb_block_buffer_copies(cycle, &cycle->blocks.at[p->place->block]);
    for (uint32_t ago = 0; to > 0; ago++, from -= cycle->tick_count, to -= cycle->tick_count) {
        if ((p->place->buffer_copy + ago) % turns)
            continue;
        size_t begin = ebb_column_from(p->canvas, from), end = ebb_column_from(p->canvas, to);
        for (uint32_t i = 0; begin < end && i < p->place->extent_count; i++) {
            const ebb_extent *extents = &p->plan->extents.at[p->place->first_extent];
            ebb_paint(p->canvas, begin, end, extents[i], ebb_ink(p->series, extents[0]));
        }
    }
}

static void paint_place(painter *p, const ebb_swaps *swaps, size_t first) {
    const ebb_cycle *cycle = p->plan->cycle;
    const ebb_cycle_block *block = &cycle->blocks.at[p->place->block];
    bool persistent = block->life == EBB_LIFE_PERSISTENT;
    int64_t from = block->birth_tick, death = block->death_tick;
    p->series = persistent ? PERSISTENT : TRANSIENT;
    for (size_t i = first; i < swaps->count && swaps->at[i].block == p->place->block; i++) {
        int64_t gone = ebb_span_tick(cycle, swaps->at[i].out_by);
        p->series = SWAPPED;
        if (persistent && i == first) /* it stays from its last return until this comes round */
            death = gone + cycle->tick_count;
        else
            paint_stay(p, from, gone);
        from = ebb_span_tick(cycle, swaps->at[i].in_after + 1);
    }
    paint_stay(p, from, death);
}

bool ebb_make_plan_map(const ebb_report *report, ebb_figure *figure) {
    const ebb_strategy_result *winner = report->comparison ? report->comparison->winner : NULL;
    if (!winner || !winner->plan.extents.count || !ebb_has_history(&report->study->trace))
        return false;
    const ebb_plan *plan = &winner->plan;
    ebb_canvas *canvas = EBB_NEW(ebb_canvas, 1);
    ebb_outline_step(report, &plan->swaps, &canvas->outline);
    canvas->height_bytes = plan->footprint_bytes;
    ebb_swaps swaps = ebb_swaps_copy(&plan->swaps);
    ebb_swaps_sort(&swaps);
    size_t first = 0;
    EBB_EACH (place, plan->places) {
        while (first < swaps.count && swaps.at[first].block < place->block)
            first++;
        paint_place(&(painter){plan, place, .canvas = canvas}, &swaps, first);
    }
    free(swaps.at);

    bool once = plan->cycle->kind == EBB_STEPS_NONE;
    *figure = (ebb_figure){.title = "Where the plan puts each block"};
    ebb_put_canvas(canvas, series, figure);
    ebb_set_text(figure, "address_name", "offset");
    ebb_set_text(figure, "transient_name", "%s", once ? "live" : "allocated in each step");
    ebb_set_size(figure, "footprint", plan->footprint_bytes);
    figure->caption =
        ebb_format("The plan of --swap %s --place %s, over %s. White is unused.%s", plan->swap_name,
                   plan->place_name, once ? "the whole trace" : "one step",
                   plan->swaps.count ? " While a block is swapped out, other blocks use its pages; "
                                       "it returns to the same ones. Times are simulated."
                                     : "");
    free(canvas);
    return true;
}
