/* The "pool-map" figure: the addresses at which PyTorch's allocator kept each block, and what it
 * had reserved around them. */
#include "tool/report/figures/address_grid.h"
#include "tool/trace/pool_cursor.h"

enum { CACHED = EBB_PHASES };
static const char *const series[] = {"live", "setup", "forward", "backward", "optimizer", "cached"};

/* A range of addresses that were ever in use, and its offset once the unused ranges are removed. */
typedef struct {
    uint64_t begin, end, offset_bytes;
} address_range;

typedef struct {
    const ebb_trace *trace;
    ebb_address_grid *grid;
    EBB_VEC(address_range) ranges;
    bool has_segments;
} pool_mapper;

static int by_begin(const void *left, const void *right) {
    return EBB_COMPARE(((const address_range *)left)->begin, ((const address_range *)right)->begin);
}

/* Samples the moment of a failed request in its own column or, if that holds the peak, in the
 * next. */
static void sample_failure(const ebb_trace *trace, ebb_curve *curve) {
    const ebb_pool_change *failure = ebb_last_oom(&trace->history);
    if (!failure || !failure->event)
        return;
    uint32_t moment = failure->event - 1;
    size_t column = ebb_column_at(&curve->axis, ebb_axis_at(&curve->axis, moment));
    column += curve->columns[column].moment == trace->peak_event && trace->peak_event < moment;
    if (column < EBB_CURVE_COLUMNS && curve->columns[column].moment != trace->peak_event &&
        (column + 1 == EBB_CURVE_COLUMNS || moment <= curve->columns[column + 1].moment))
        curve->columns[column].moment = moment;
}

static bool find_columns(const pool_mapper *m, size_t block, size_t *begin, size_t *end) {
    *begin = ebb_grid_column_from(m->grid, m->trace->blocks.at[block].alloc_event);
    *end = ebb_grid_column_from(m->grid, m->trace->blocks.at[block].free_event);
    return *begin < *end && m->trace->history.locations.at[block].address;
}

/* Uses the segments, or without them the blocks that will be visible. */
static void find_ranges(pool_mapper *m) {
    const ebb_allocator_history *history = &m->trace->history;
    EBB_EACH (change, history->changes)
        if (change->address && ebb_reserved_change(change) > 0)
            EBB_PUSH(m->ranges, {change->address, ebb_segment_end(change), 0});
    m->has_segments = m->ranges.count;
    for (size_t i = 0, begin, end; !m->has_segments && i < history->locations.count; i++) {
        const ebb_block_location *location = &history->locations.at[i];
        if (find_columns(m, i, &begin, &end))
            EBB_PUSH(m->ranges, {location->address, location->address + location->held_bytes, 0});
    }
    EBB_SORT(m->ranges, by_begin);
    size_t kept = 0;
    uint64_t reach = 0, height_bytes = 0;
    EBB_EACH (next, m->ranges) {
        if (!kept || next->begin > reach) {
            reach = next->begin;
            m->ranges.at[kept++] = (address_range){reach, next->end, height_bytes};
        }
        height_bytes += EBB_MAX(reach, next->end) - reach;
        m->ranges.at[kept - 1].end = reach = EBB_MAX(reach, next->end);
    }
    m->ranges.count = kept;
    m->grid->height_bytes = height_bytes;
}

static uint64_t compacted_offset(const pool_mapper *m, uint64_t address) {
    size_t low = 0, high = m->ranges.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(m->ranges.at[middle].begin <= address ? &low : &high) = middle;
    }
    const address_range *r = &m->ranges.at[low];
    return r->offset_bytes + EBB_MAX(r->begin, EBB_MIN(address, r->end)) - r->begin;
}

static ebb_extent compacted_extent(const pool_mapper *m, uint64_t address, uint64_t size_bytes) {
    uint64_t offset_bytes = compacted_offset(m, address);
    return (ebb_extent){offset_bytes, compacted_offset(m, address + size_bytes) - offset_bytes};
}

static void paint_segments(const pool_mapper *m) {
    const ebb_allocator_history *history = &m->trace->history;
    ebb_segments segments = {0};
    for (size_t begin = 0, end, next = 0; begin < EBB_CURVE_COLUMNS; begin = end) {
        uint32_t moment = m->grid->curve.columns[begin].moment;
        for (; next < history->changes.count &&
               (history->changes.at[next].event <= moment || next < history->initial_changes);
             next++)
            ebb_segments_apply(&segments, &history->changes.at[next], false);
        end = next < history->changes.count
                  ? ebb_grid_column_from(m->grid, history->changes.at[next].event)
                  : EBB_CURVE_COLUMNS;
        EBB_EACH_SEGMENT (segment, &segments) {
            ebb_extent extent = compacted_extent(m, segment->address, segment->size_bytes);
            ebb_grid_paint(m->grid, begin, end, extent, ebb_grid_colour(CACHED, extent));
        }
    }
    ebb_segments_free(&segments);
}

static void paint_blocks(const pool_mapper *m) {
    for (size_t i = 0, begin, end; i < m->trace->blocks.count; i++) {
        if (!find_columns(m, i, &begin, &end))
            continue;
        const ebb_block_location *location = &m->trace->history.locations.at[i];
        ebb_extent extent = compacted_extent(m, location->address, location->held_bytes);
        ebb_grid_paint(m->grid, begin, end, extent,
                       ebb_grid_colour(m->trace->blocks.at[i].phase, extent));
    }
}

static void put_map(const pool_mapper *m, ebb_figure *figure) {
    const ebb_axis *axis = &m->grid->curve.axis;
    const ebb_pool_change *failure = ebb_last_oom(&m->trace->history);
    *figure = (ebb_figure){.title = "Where PyTorch put each block"};
    ebb_grid_to_figure(m->grid, series, figure);
    ebb_figure_set_text(figure, "address_name", "address, gaps removed");
    if (failure)
        ebb_figure_set_x(figure, "failed_at", axis, ebb_axis_at(axis, failure->event));
    bool lacks_addresses = false;
    EBB_EACH (location, m->trace->history.locations)
        lacks_addresses |= !location->address && location->held_bytes;
    figure->caption =
        ebb_format("As recorded, with blocks coloured by the phase that allocated them. %s%s%s",
                   m->has_segments ? "Yellow is reserved but free: where it lasts through the "
                                     "peak, the pool is fragmented. White is not reserved."
                                   : "The file has no segments, so white may be reserved or not.",
                   lacks_addresses ? " Blocks with no recorded address are left out." : "",
                   ebb_axis_note(m->trace, axis));
}

bool ebb_pool_map_figure(const ebb_report *report, ebb_figure *figure) {
    const ebb_trace *trace = &report->analyzed->trace;
    if (!trace->history.locations.count || !ebb_has_history(trace))
        return false;
    pool_mapper m = {trace, .grid = EBB_NEW(ebb_address_grid, 1)};
    ebb_curve_of_trace(trace, &m.grid->curve);
    sample_failure(trace, &m.grid->curve);
    find_ranges(&m);
    bool drawn = m.grid->height_bytes;
    if (drawn) {
        paint_segments(&m);
        paint_blocks(&m);
        put_map(&m, figure);
    }
    free(m.ranges.at);
    free(m.grid);
    return drawn;
}
