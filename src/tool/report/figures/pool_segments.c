/* The "segments" figure: PyTorch's segments at the peak or at a failure, each with its live blocks.
 * It shows why free memory could not be used. */
#include "tool/report/figures/internal.h"
#include "tool/trace/segments.h"

EBB_EMBED_FILE(ebb_segments_script, "analysis/pool_segments.gp");

enum { MAX_SEGMENTS = 12, SLICES = 150 };

typedef struct {
    uint64_t address, size_bytes, free_bytes;
    size_t first, end; /* of the blocks */
    ebb_pool_change owner;
} pool_segment;

typedef struct {
    const ebb_trace *trace;
    const ebb_pool_change *failure;
    EBB_VEC(ebb_block_location) blocks; /* by address */
    EBB_VEC(pool_segment) segments;     /* emptiest first */
} pool_state;

static int by_address(const void *left, const void *right) {
    return EBB_COMPARE(((const ebb_block_location *)left)->address,
                       ((const ebb_block_location *)right)->address);
}

static int emptiest_first(const void *left, const void *right) {
    const pool_segment *a = left, *b = right;
    EBB_ORDER_BY(b->free_bytes, a->free_bytes);
    return EBB_COMPARE(a->address, b->address);
}

/* Mapped ranges that meet are one segment, since a block may lie across them. */
static void list_segments(pool_state *m, size_t events) {
    const ebb_allocator_history *history = &m->trace->history;
    ebb_segments ranges = {0};
    for (size_t i = 0; i < history->changes.count; i++)
        if (m->failure ? &history->changes.at[i] < m->failure
                       : history->changes.at[i].event < events || i < history->initial_changes)
            ebb_segments_apply(&ranges, &history->changes.at[i], false);
    uint64_t mapped_to = 0;
    EBB_EACH_SEGMENT (range, &ranges) {
        if (!m->segments.count || range->kind != EBB_POOL_MAP || range->address != mapped_to)
            EBB_PUSH(m->segments, {.address = range->address, .owner = *range});
        m->segments.at[m->segments.count - 1].size_bytes += range->size_bytes;
        mapped_to = range->kind == EBB_POOL_MAP ? ebb_segment_end(range) : 0;
    }
    ebb_segments_free(&ranges);
}

static void fill_segments(pool_state *m, size_t events) {
    const ebb_trace *trace = m->trace;
    for (size_t i = 0; i < trace->history.locations.count; i++)
        if (trace->blocks.at[i].alloc_event < events && trace->blocks.at[i].free_event >= events)
            EBB_PUSH(m->blocks, trace->history.locations.at[i]);
    EBB_SORT(m->blocks, by_address);
    size_t next = 0;
    EBB_EACH (s, m->segments) {
        uint64_t limit = s->address + s->size_bytes;
        while (next < m->blocks.count && m->blocks.at[next].address < s->address)
            next++;
        s->free_bytes = s->size_bytes;
        for (s->first = next; next < m->blocks.count && m->blocks.at[next].address < limit; next++)
            s->free_bytes -= EBB_MIN(s->free_bytes, m->blocks.at[next].held_bytes);
        s->end = next;
    }
    EBB_SORT(m->segments, emptiest_first);
}

static void put_piece(ebb_table *table, const char *series, size_t row, uint64_t low_bytes,
                      uint64_t high_bytes) {
    if (low_bytes < high_bytes)
        EBB_ADD_ROW(table, EBB_TEXT_CELL(series), EBB_NUMBER_CELL(row), EBB_NUMBER_CELL(low_bytes),
                    EBB_NUMBER_CELL(high_bytes));
}

/* Blocks within one slice of the segment are joined. */
static void put_segment(const pool_state *m, const pool_segment *s, size_t row,
                        ebb_figure *figure) {
    ebb_table *table = figure->data.at;
    uint64_t low_bytes = 0, high_bytes = 0;
    uint64_t block_bytes = s->first < s->end ? m->blocks.at[s->first].held_bytes : 0;
    bool usable =
        !m->failure || ebb_free_kind_of(m->failure, &s->owner, block_bytes) == EBB_FREE_USABLE;
    put_piece(table, usable ? "segment" : "unusable", row, 0, s->size_bytes);
    for (size_t i = s->first; i < s->end; i++) {
        uint64_t begin = m->blocks.at[i].address - s->address;
        uint64_t end = EBB_MIN(begin + m->blocks.at[i].held_bytes, s->size_bytes);
        if (low_bytes == high_bytes || end - low_bytes > s->size_bytes / SLICES) {
            put_piece(table, "live", row, low_bytes, high_bytes);
            low_bytes = begin;
        }
        high_bytes = end;
    }
    put_piece(table, "live", row, low_bytes, high_bytes);
    ebb_figure_set_text(figure, ebb_indexed_name("free", row).text, "%s",
                        ebb_size_text(s->free_bytes).text);
}

static void put_segments(const pool_state *m, ebb_figure *figure) {
    static const ebb_column columns[] = {{"series", "", EBB_CELL_TEXT},
                                         {"row", "", EBB_CELL_COUNT},
                                         {"low_bytes", "", EBB_CELL_BYTES},
                                         {"high_bytes", "", EBB_CELL_BYTES}};
    const ebb_pool_change *failure = m->failure;
    size_t count = 0;
    uint64_t widest_bytes = failure ? failure->size_bytes : 0, free_bytes = 0, shown_bytes = 0;
    EBB_EACH (s, m->segments) {
        free_bytes += s->free_bytes;
        if (count == MAX_SEGMENTS || !s->free_bytes)
            continue;
        count++;
        shown_bytes += s->free_bytes;
        widest_bytes = EBB_MAX(widest_bytes, s->size_bytes);
    }
    *figure = (ebb_figure){failure                     ? "Segments when the request failed"
                           : ebb_has_history(m->trace) ? "Segments at the peak"
                                                       : "Segments",
                           .script = ebb_segments_script};
    EBB_BEGIN_FIGURE(figure, widest_bytes, columns);
    for (size_t i = 0; i < count; i++)
        put_segment(m, &m->segments.at[i], i + 1, figure);
    ebb_figure_set_number(figure, "rows", (double)count);
    ebb_figure_set_size(figure, "widest", widest_bytes);
    ebb_figure_set_size(figure, "request", failure ? failure->size_bytes : 0);
    figure->caption =
        ebb_format("The pool has %s free, and the segments shown (%zu of %zu) have %.0f%% of that. "
                   "A request needs one contiguous free range, and a single live block keeps a "
                   "non-expandable segment from being released to the driver.",
                   ebb_size_text(free_bytes).text, count, m->segments.count,
                   ebb_percent(shown_bytes, free_bytes));
}

bool ebb_segments_figure(const ebb_report *report, ebb_figure *figure) {
    const ebb_trace *trace = &report->analyzed->trace;
    pool_state m = {trace, .failure = ebb_last_oom(&trace->history)};
    size_t events = m.failure ? m.failure->event : trace->peak_event + 1;
    list_segments(&m, events);
    fill_segments(&m, events);
    bool drawn = trace->history.locations.count && m.segments.count && m.segments.at[0].free_bytes;
    if (drawn)
        put_segments(&m, figure);
    free(m.blocks.at);
    free(m.segments.at);
    return drawn;
}
