/* What changed from one trace to another. */
#include "tool/report/profile/profile.h"

typedef struct {
    uint32_t name;
    int64_t bytes[2]; /* before, after */
} share;

typedef struct {
    ebb_names names;
    EBB_VEC(share) all;
} shares;

static const ebb_column columns[] = {{"before", "before", EBB_CELL_BYTES},
                                     {"after", "after", EBB_CELL_BYTES},
                                     {"change", "change", EBB_CELL_BYTES},
                                     {"share", "of before", EBB_CELL_SHARE},
                                     {"name", "what", EBB_CELL_PLACE}};

/* Rows differ in their units, so each cell carries its own text. Figures are -1 when unknown. */
static void add_change(ebb_sheet *sheet, const char *figure, ebb_cell_type type, int64_t before,
                       int64_t after) {
    bool both = before >= 0 && after >= 0;
    ebb_cell cells[] = {ebb_known_cell(before), ebb_known_cell(after),
                        EBB_NUMBER_CELL(both ? after - before : EBB_UNKNOWN)};
    ebb_text texts[EBB_LENGTH(cells)];
    for (size_t i = 0; i < EBB_LENGTH(cells); i++)
        if (cells[i].number != EBB_UNKNOWN)
            cells[i].text = ebb_cell_text(cells[i], type, &texts[i]);
    if (before >= 0 || after >= 0)
        EBB_ROW(sheet, cells[0], cells[1], cells[2],
                ebb_share_cell((double)(after - before), both ? (double)before : 0),
                EBB_TEXT_CELL(figure));
}

static void count_peak(const ebb_profile *profile, size_t side, bool by_kind, shares *s) {
    const ebb_trace *trace = &profile->study->trace;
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

static int by_falling_change(const void *left, const void *right) {
    const share *a = left, *b = right;
    EBB_ORDER_BY(llabs(b->bytes[1] - b->bytes[0]), llabs(a->bytes[1] - a->bytes[0]));
    return EBB_COMPARE(a->name, b->name);
}

static void add_shares(const ebb_profile *before, const ebb_profile *after, bool by_kind,
                       ebb_sheet *sheet) {
    shares s = {0};
    count_peak(before, 0, by_kind, &s);
    count_peak(after, 1, by_kind, &s);
    EBB_SORT(s.all, by_falling_change);
    EBB_EACH (row, s.all)
        if (row->bytes[0] != row->bytes[1] && ebb_sheet_rows(sheet) < EBB_SHEET_ROWS &&
            (by_kind || s.all.count > 1))
            add_change(sheet, ebb_name(&s.names, row->name), EBB_CELL_BYTES, row->bytes[0],
                       row->bytes[1]);
    ebb_names_free(&s.names);
    free(s.all.at);
}

enum { LOAD, RESERVED, GROWTH, STEP, KERNEL_TIME, ALLOCATIONS, KERNELS, STEPS, FIGURES };

static void list_figures(const ebb_profile *p, int64_t *figures) {
    const ebb_trace *trace = &p->study->trace;
    figures[LOAD] = trace->blocks.count ? (int64_t)trace->peak_load_bytes : -1;
    figures[RESERVED] = p->diagnosis.memory.most_reserved.reserved_bytes;
    figures[GROWTH] = trace->blocks.count ? p->diagnosis.growth.step_bytes : -1;
    figures[STEP] = p->study->steps.step_ns;
    figures[KERNELS] = p->gpu.kernel_count;
    figures[KERNEL_TIME] =
        figures[KERNELS] < 0 ? -1 : (int64_t)p->gpu.work[EBB_WORK_KERNEL].all.total;
    figures[ALLOCATIONS] = (int64_t)(trace->blocks.count - trace->history.initial_blocks);
    figures[STEPS] = (int64_t)p->study->steps.count;
}

void ebb_add_difference(const ebb_profile *before, const ebb_profile *after, ebb_brief *brief) {
    static const char *const names[FIGURES] = {"peak load", "peak reserved", "growth a step",
                                               "step",      "kernel time",   "allocations",
                                               "kernels",   "steps"};
    int64_t was[FIGURES], is[FIGURES];
    list_figures(before, was);
    list_figures(after, is);
    ebb_add_fact(&brief->facts, "Before", "%s", before->study->trace.title);
    if (was[LOAD] >= 0 && is[LOAD] >= 0) {
        if (ebb_can_classify_roles(&before->diagnosis.roles) &&
            ebb_can_classify_roles(&after->diagnosis.roles))
            add_shares(before, after, true,
                       EBB_SHEET(&brief->sheets, "kind_changes", "The change at the peak, by kind",
                                 columns));
        add_shares(before, after, false,
                   EBB_SHEET(&brief->sheets, "site_changes",
                             "The change at the peak, by source line", columns));
        ebb_add_line(&brief->verdict, "The peak load went from %s to %s (%+.1f%%).",
                     ebb_size_text((uint64_t)was[LOAD]).text,
                     ebb_size_text((uint64_t)is[LOAD]).text,
                     was[LOAD] ? 100 * (double)(is[LOAD] - was[LOAD]) / (double)was[LOAD] : 0);
    }
    ebb_sheet *sheet =
        EBB_SHEET(&brief->sheets, "difference", "From the first trace to the second", columns);
    for (size_t i = 0; i < FIGURES; i++)
        add_change(sheet, names[i],
                   i < STEP          ? EBB_CELL_BYTES
                   : i < ALLOCATIONS ? EBB_CELL_NS
                                     : EBB_CELL_COUNT,
                   was[i], is[i]);
}

static void copy_rows(const ebb_sheet *from, size_t begin, size_t end, const char *by,
                      ebb_sheet *digest) {
    for (size_t i = begin; i < end; i++) {
        const ebb_cell *row = &from->cells.at[i * from->width];
        EBB_ROW(digest, row[0], row[1], row[2], row[3], EBB_TEXT_CELL(by), row[4]);
    }
}

static size_t rows_of(const ebb_sheet *sheet, size_t most) {
    return sheet ? EBB_MIN(ebb_sheet_rows(sheet), most) : 0;
}

void ebb_add_difference_digest(const ebb_sheets *whole, size_t most_rows, ebb_sheets *sheets) {
    enum { LEAST_PARTS = 2, MOST_PARTS = 6 };
    static const ebb_column digest_columns[] = {
        {"before", "before", EBB_CELL_BYTES}, {"after", "after", EBB_CELL_BYTES},
        {"change", "change", EBB_CELL_BYTES}, {"share", "of before", EBB_CELL_SHARE},
        {"by", "by", EBB_CELL_TEXT},          {"name", "what", EBB_CELL_PLACE}};
    const ebb_sheet *figures = ebb_sheet_find(whole, "difference");
    const ebb_sheet *kinds = ebb_sheet_find(whole, "kind_changes");
    const ebb_sheet *sites = ebb_sheet_find(whole, "site_changes");
    size_t parts = rows_of(kinds, MOST_PARTS / 2) + rows_of(sites, MOST_PARTS / 2);
    size_t spare = most_rows - rows_of(figures, most_rows);
    parts = EBB_MIN(parts, EBB_MAX(spare, EBB_MIN(most_rows - 1, LEAST_PARTS)));
    size_t kind_rows = rows_of(kinds, parts - rows_of(sites, parts / 2));
    ebb_sheet *digest = EBB_SHEET(sheets, "digest", figures->title, digest_columns);
    copy_rows(figures, 0, 1, NULL, digest);
    copy_rows(kinds, 0, kind_rows, "kind", digest);
    copy_rows(sites, 0, rows_of(sites, parts - kind_rows), "site", digest);
    copy_rows(figures, 1, rows_of(figures, most_rows - parts), NULL, digest);
}
