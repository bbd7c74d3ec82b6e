/* The difference between two traces: their main figures, and the peak by tensor kind and by source
 * line. */
#include "tool/report/profile/profile.h"

typedef struct {
    uint32_t name;
    int64_t bytes[2]; /* before, after */
} peak_change;

typedef struct {
    ebb_names names;
    EBB_VEC(peak_change) all;
} peak_changes;

static const ebb_column columns[] = {{"before", "before", EBB_CELL_BYTES},
                                     {"after", "after", EBB_CELL_BYTES},
                                     {"change", "change", EBB_CELL_BYTES},
                                     {"share", "of before", EBB_CELL_SHARE},
                                     {"name", "what", EBB_CELL_PATH}};

/* Rows differ in their units, so each cell carries its own text. Figures are -1 when unknown. */
static void add_change(ebb_table *table, const char *figure, ebb_cell_type type, int64_t before,
                       int64_t after) {
    bool both = before >= 0 && after >= 0;
    ebb_cell cells[] = {ebb_optional_cell(before), ebb_optional_cell(after),
                        EBB_NUMBER_CELL(both ? after - before : EBB_UNKNOWN)};
    ebb_text texts[EBB_LENGTH(cells)];
    for (size_t i = 0; i < EBB_LENGTH(cells); i++)
        if (cells[i].number != EBB_UNKNOWN)
            cells[i].text = ebb_cell_text(cells[i], type, &texts[i]);
    if (before >= 0 || after >= 0)
        EBB_ADD_ROW(table, cells[0], cells[1], cells[2],
                    ebb_share_cell((double)(after - before), both ? (double)before : 0),
                    EBB_TEXT_CELL(figure));
}

static void count_peak(const ebb_profile *profile, size_t side, bool by_kind, peak_changes *s) {
    const ebb_trace *trace = &profile->analyzed->trace;
    for (uint32_t i = 0; i < trace->blocks.count; i++) {
        const ebb_block *block = &trace->blocks.at[i];
        if (!ebb_is_live_at_peak(trace, block))
            continue;
        uint32_t name = ebb_names_add(
            &s->names, by_kind ? ebb_role_names[ebb_role_of(&profile->diagnosis.roles, i)]
                               : ebb_site_name(trace, block));
        if (name >= s->all.count)
            EBB_PUSH(s->all, {.name = name});
        s->all.at[name].bytes[side] += (int64_t)block->size_bytes;
    }
}

static int largest_change_first(const void *left, const void *right) {
    const peak_change *a = left, *b = right;
    EBB_ORDER_BY(llabs(b->bytes[1] - b->bytes[0]), llabs(a->bytes[1] - a->bytes[0]));
    return EBB_COMPARE(a->name, b->name);
}

static void add_peak_changes(const ebb_profile *before, const ebb_profile *after, bool by_kind,
                             ebb_table *table) {
    peak_changes s = {0};
    count_peak(before, 0, by_kind, &s);
    count_peak(after, 1, by_kind, &s);
    EBB_SORT(s.all, largest_change_first);
    EBB_EACH (row, s.all)
        if (row->bytes[0] != row->bytes[1] && ebb_table_rows(table) < EBB_TOP_ROWS &&
            (by_kind || s.all.count > 1))
            add_change(table, ebb_name(&s.names, row->name), EBB_CELL_BYTES, row->bytes[0],
                       row->bytes[1]);
    ebb_names_free(&s.names);
    free(s.all.at);
}

enum { LOAD, RESERVED, GROWTH, STEP, KERNEL_TIME, ALLOCATIONS, KERNELS, STEPS, FIGURES };

static void list_figures(const ebb_profile *p, int64_t *figures) {
    const ebb_trace *trace = &p->analyzed->trace;
    figures[LOAD] = trace->blocks.count ? (int64_t)trace->peak_load_bytes : -1;
    figures[RESERVED] = p->diagnosis.memory.most_reserved.reserved_bytes;
    figures[GROWTH] = trace->blocks.count ? p->diagnosis.growth.step_bytes : -1;
    figures[STEP] = p->analyzed->steps.step_ns;
    figures[KERNELS] = p->gpu.kernel_count;
    figures[KERNEL_TIME] =
        figures[KERNELS] < 0 ? -1 : (int64_t)p->gpu.work[EBB_WORK_KERNEL].all.total;
    figures[ALLOCATIONS] = (int64_t)(trace->blocks.count - trace->history.initial_blocks);
    figures[STEPS] = (int64_t)p->analyzed->steps.count;
}

void ebb_add_difference(const ebb_profile *before, const ebb_profile *after,
                        ebb_document *document) {
    static const char *const names[FIGURES] = {"peak load", "peak reserved", "growth a step",
                                               "step",      "kernel time",   "allocations",
                                               "kernels",   "steps"};
    int64_t old_values[FIGURES], new_values[FIGURES];
    list_figures(before, old_values);
    list_figures(after, new_values);
    ebb_add_fact(&document->facts, "Before", "%s", before->analyzed->trace.title);
    if (old_values[LOAD] >= 0 && new_values[LOAD] >= 0) {
        if (ebb_can_classify_roles(&before->diagnosis.roles) &&
            ebb_can_classify_roles(&after->diagnosis.roles))
            add_peak_changes(before, after, true,
                             EBB_ADD_TABLE(&document->tables, "kind_changes",
                                           "The change at the peak, by kind", columns));
        add_peak_changes(before, after, false,
                         EBB_ADD_TABLE(&document->tables, "site_changes",
                                       "The change at the peak, by source line", columns));
        ebb_add_line(&document->verdict, "The peak load went from %s to %s (%+.1f%%).",
                     ebb_size_text((uint64_t)old_values[LOAD]).text,
                     ebb_size_text((uint64_t)new_values[LOAD]).text,
                     old_values[LOAD] ? 100 * (double)(new_values[LOAD] - old_values[LOAD]) /
                                            (double)old_values[LOAD]
                                      : 0);
    }
    ebb_table *table = EBB_ADD_TABLE(&document->tables, "difference",
                                     "From the first trace to the second", columns);
    for (size_t i = 0; i < FIGURES; i++)
        add_change(table, names[i],
                   i < STEP          ? EBB_CELL_BYTES
                   : i < ALLOCATIONS ? EBB_CELL_NS
                                     : EBB_CELL_COUNT,
                   old_values[i], new_values[i]);
}

static void copy_rows(const ebb_table *from, size_t begin, size_t end, const char *by,
                      ebb_table *summary) {
    for (size_t i = begin; i < end; i++) {
        const ebb_cell *row = &from->cells.at[i * from->width];
        EBB_ADD_ROW(summary, row[0], row[1], row[2], row[3], EBB_TEXT_CELL(by), row[4]);
    }
}

static size_t rows_of(const ebb_table *table, size_t most) {
    return table ? EBB_MIN(ebb_table_rows(table), most) : 0;
}

void ebb_add_difference_summary(const ebb_table_list *whole, size_t max_rows,
                                ebb_table_list *tables) {
    enum { MIN_BREAKDOWN_ROWS = 2, MAX_BREAKDOWN_ROWS = 6 };
    static const ebb_column summary_columns[] = {
        {"before", "before", EBB_CELL_BYTES}, {"after", "after", EBB_CELL_BYTES},
        {"change", "change", EBB_CELL_BYTES}, {"share", "of before", EBB_CELL_SHARE},
        {"by", "by", EBB_CELL_TEXT},          {"name", "what", EBB_CELL_PATH}};
    const ebb_table *figures = ebb_table_find(whole, "difference");
    const ebb_table *kinds = ebb_table_find(whole, "kind_changes");
    const ebb_table *sites = ebb_table_find(whole, "site_changes");
    size_t breakdown_rows =
        rows_of(kinds, MAX_BREAKDOWN_ROWS / 2) + rows_of(sites, MAX_BREAKDOWN_ROWS / 2);
    size_t spare = max_rows - rows_of(figures, max_rows);
    breakdown_rows =
        EBB_MIN(breakdown_rows, EBB_MAX(spare, EBB_MIN(max_rows - 1, MIN_BREAKDOWN_ROWS)));
    size_t kind_rows = rows_of(kinds, breakdown_rows - rows_of(sites, breakdown_rows / 2));
    ebb_table *summary = EBB_ADD_TABLE(tables, "digest", figures->title, summary_columns);
    copy_rows(figures, 0, 1, NULL, summary);
    copy_rows(kinds, 0, kind_rows, "kind", summary);
    copy_rows(sites, 0, rows_of(sites, breakdown_rows - kind_rows), "site", summary);
    copy_rows(figures, 1, rows_of(figures, max_rows - breakdown_rows), NULL, summary);
}
