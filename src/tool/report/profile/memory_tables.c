/* The tables that say where a trace's memory went. */
#include "tool/report/profile/profile.h"

#include <assert.h>

enum { STEP_ROWS = 100 };

#define NUMBER EBB_NUMBER_CELL
#define TEXT EBB_TEXT_CELL

static void add_failure(const ebb_profile *p, ebb_sheets *sheets) {
    static const ebb_column failure_columns[] = {
        {"request_bytes", "request", EBB_CELL_BYTES},
        {"largest_free_bytes", "largest free block", EBB_CELL_BYTES},
        {"device_free_bytes", "device free", EBB_CELL_BYTES},
        {"site", "requested at", EBB_CELL_PLACE}};
    static const ebb_column holder_columns[] = {{"free_bytes", "free", EBB_CELL_BYTES},
                                                {"segment_bytes", "segment", EBB_CELL_BYTES},
                                                {"blocks", "blocks", EBB_CELL_COUNT},
                                                {"block_bytes", "largest", EBB_CELL_BYTES},
                                                {"site", "allocated at", EBB_CELL_PLACE}};
    const ebb_trace *trace = &p->study->trace;
    const ebb_oom *f = &p->diagnosis.oom;
    if (!f->change)
        return;
    EBB_ROW(EBB_SHEET(sheets, "failure", "The request that failed", failure_columns),
            NUMBER(f->change->size_bytes), ebb_known_cell(f->largest_free_bytes),
            ebb_known_cell(f->change->device_free_bytes),
            TEXT(f->change->site == EBB_NONE ? NULL : ebb_name(&trace->names, f->change->site)));
    ebb_sheet *sheet = EBB_SHEET(sheets, "holders", "Blocks that kept segments from being released",
                                 holder_columns);
    for (size_t i = 0; i < EBB_MIN(f->holders.count, EBB_SHEET_ROWS); i++) {
        const ebb_segment_holder *holder = &f->holders.at[i];
        const ebb_block *block = &trace->blocks.at[holder->block];
        EBB_ROW(sheet, NUMBER(holder->free_bytes), NUMBER(holder->segment_bytes),
                NUMBER(holder->block_count), NUMBER(block->size_bytes),
                TEXT(ebb_site_name(trace, block)));
    }
}

static void put_ledger(ebb_sheet *sheet, const char *when, const ebb_memory_breakdown *l,
                       bool rounded) {
    EBB_ROW(sheet, TEXT(when), NUMBER(l->live_bytes),
            ebb_known_cell(rounded ? -1 : l->rounding_bytes), ebb_known_cell(l->cached_bytes),
            NUMBER(l->reserved_bytes), ebb_known_cell(l->outside_bytes),
            ebb_known_cell(l->outside_bytes < 0 ? -1 : l->reserved_bytes + l->outside_bytes));
}

static void add_ledger(const ebb_profile *p, ebb_sheets *sheets) {
    static const ebb_column columns[] = {{"when", "when", EBB_CELL_TEXT},
                                         {"live_bytes", "live", EBB_CELL_BYTES},
                                         {"rounding_bytes", "+ rounding", EBB_CELL_BYTES},
                                         {"cached_bytes", "+ cached", EBB_CELL_BYTES},
                                         {"reserved_bytes", "= reserved", EBB_CELL_BYTES},
                                         {"outside_bytes", "+ outside", EBB_CELL_BYTES},
                                         {"used_bytes", "= in use", EBB_CELL_BYTES}};
    const ebb_memory_summary *a = &p->diagnosis.memory;
    bool rounded = p->study->trace.origin.source == EBB_SOURCE_PROFILE;
    if (a->peak.reserved_bytes < 0)
        return;
    ebb_sheet *sheet = EBB_SHEET(sheets, "ledger", "Where the memory went", columns);
    put_ledger(sheet, "peak load", &a->peak, rounded);
    if (a->most_reserved.reserved_bytes != a->peak.reserved_bytes)
        put_ledger(sheet, "peak reserved", &a->most_reserved, rounded);
    if (p->diagnosis.oom.change)
        put_ledger(sheet, "failure", &p->diagnosis.oom.breakdown, rounded);
}

static const ebb_column site_columns[] = {{"bytes", "size", EBB_CELL_BYTES},
                                          {"share", "share", EBB_CELL_SHARE},
                                          {"blocks", "blocks", EBB_CELL_COUNT},
                                          {"kind", "kind", EBB_CELL_TEXT},
                                          {"site", "allocated at", EBB_CELL_PLACE}};

/* A line that makes blocks of several kinds gets a row for each. */
static void add_sites(const ebb_profile *p, ebb_sheet *sheet, bool kept) {
    const ebb_trace *trace = &p->study->trace;
    const ebb_diagnosis *d = &p->diagnosis;
    ebb_tallies sites = {0};
    ebb_names names = {0};
    bool named = kept;
    EBB_EACH (block, trace->blocks)
        if (kept ? ebb_is_retained(&d->growth, block) : ebb_is_live_at_peak(trace, block)) {
            uint64_t site = ebb_names_add(&names, ebb_site_name(trace, block));
            uint32_t index = (uint32_t)(block - trace->blocks.at);
            ebb_tensor_role kind =
                ebb_can_classify_roles(&d->roles) ? ebb_role_of(&d->roles, index) : 0;
            ebb_count_in(&sites, site * EBB_ROLES + kind, block->size_bytes, 0);
            named |= block->site != EBB_NONE;
        }
    ebb_keep_top(&sites, named ? EBB_SHEET_ROWS : 0);
    assert(names.starts.at || !sites.rows.count);
    EBB_EACH (row, sites.rows)
        EBB_ROW(
            sheet, NUMBER(row->total), ebb_share_cell((double)row->total, (double)sites.all.total),
            NUMBER(row->count),
            TEXT(ebb_can_classify_roles(&d->roles) ? ebb_role_names[row->key % EBB_ROLES] : NULL),
            TEXT(ebb_name(&names, (uint32_t)(row->key / EBB_ROLES))));
    free(sites.rows.at);
    ebb_names_free(&names);
}

static void add_peak(const ebb_profile *p, ebb_sheets *sheets) {
    static const ebb_column size_columns[] = {{"bytes", "size", EBB_CELL_BYTES},
                                              {"share", "share", EBB_CELL_SHARE},
                                              {"blocks", "blocks", EBB_CELL_COUNT},
                                              {"block_bytes", "each", EBB_CELL_BYTES}};
    const ebb_trace *trace = &p->study->trace;
    const ebb_role_classifier *classifier = &p->diagnosis.roles;
    double peak_bytes = (double)trace->peak_load_bytes;
    ebb_tallies kinds = {0}, sizes = {0};
    for (uint32_t i = 0; i < trace->blocks.count; i++) {
        uint64_t size_bytes = trace->blocks.at[i].size_bytes;
        if (!ebb_is_live_at_peak(trace, &trace->blocks.at[i]))
            continue;
        ebb_count_in(&sizes, size_bytes, size_bytes, 0);
        if (ebb_can_classify_roles(classifier))
            ebb_count_in(&kinds, ebb_role_of(classifier, i), size_bytes, 0);
    }
    ebb_keep_top(&kinds, EBB_ROLES);
    ebb_keep_top(&sizes, EBB_SHEET_ROWS);
    ebb_sheet *sheet = ebb_sheet_add(sheets, "kinds", "Live at the peak, by kind (inferred)",
                                     site_columns, EBB_LENGTH(site_columns) - 1);
    EBB_EACH (row, kinds.rows)
        EBB_ROW(sheet, NUMBER(row->total), ebb_share_cell((double)row->total, peak_bytes),
                NUMBER(row->count), TEXT(ebb_role_names[row->key]));
    add_sites(p, EBB_SHEET(sheets, "sites", "Live at the peak, by source line", site_columns),
              false);
    sheet = EBB_SHEET(sheets, "sizes", "Live at the peak, by block size", size_columns);
    EBB_EACH (row, sizes.rows)
        EBB_ROW(sheet, NUMBER(row->total), ebb_share_cell((double)row->total, peak_bytes),
                NUMBER(row->count), NUMBER(row->key));
    free(kinds.rows.at);
    free(sizes.rows.at);
}

/* Of very many, the first, the last and the highest. */
static void add_steps(const ebb_profile *p, ebb_sheets *sheets) {
    static const ebb_column columns[] = {{"step", "step", EBB_CELL_COUNT},
                                         {"time_ns", "time", EBB_CELL_NS},
                                         {"allocations", "allocations", EBB_CELL_COUNT},
                                         {"peak_bytes", "peak", EBB_CELL_BYTES},
                                         {"end_bytes", "live at end", EBB_CELL_BYTES},
                                         {"growth_bytes", "growth", EBB_CELL_BYTES}};
    const ebb_growth *growth = &p->diagnosis.growth;
    const ebb_step_memory *all = growth->steps.at;
    size_t count = growth->steps.count, worst = 0;
    if (count < 2 || !p->study->trace.blocks.count)
        return;
    for (size_t i = 0; i < count; i++)
        worst = all[i].peak_bytes > all[worst].peak_bytes ? i : worst;
    ebb_sheet *sheet = EBB_SHEET(sheets, "steps", "Step by step", columns);
    for (size_t i = 0; i < count; i++) {
        if (i >= STEP_ROWS / 2 && i + STEP_ROWS / 2 < count && i != worst)
            continue;
        EBB_ROW(sheet, NUMBER(all[i].number), ebb_known_cell(all[i].time_ns),
                NUMBER(all[i].allocations), NUMBER(all[i].peak_bytes), NUMBER(all[i].end_bytes),
                NUMBER(i ? all[i].end_bytes - all[i - 1].end_bytes : EBB_UNKNOWN));
        sheet->marked_row = i == worst ? ebb_sheet_rows(sheet) : sheet->marked_row;
    }
}

static void add_allocations(const ebb_trace *trace, ebb_sheets *sheets) {
    static const ebb_column columns[] = {{"most_bytes", "up to", EBB_CELL_BYTES},
                                         {"count", "count", EBB_CELL_COUNT},
                                         {"share", "share", EBB_CELL_SHARE},
                                         {"bytes", "total", EBB_CELL_BYTES}};
    enum { CLASSES = 12, CLASS_BITS = 4 };
    ebb_tally classes[CLASSES] = {0};
    size_t first = trace->history.initial_blocks;
    for (size_t i = first; i < trace->blocks.count; i++) {
        size_t rank = 0;
        while (trace->blocks.at[i].size_bytes > UINT64_C(256) << CLASS_BITS * rank)
            rank++;
        classes[rank].count++;
        classes[rank].total += trace->blocks.at[i].size_bytes;
    }
    ebb_sheet *sheet = EBB_SHEET(sheets, "allocations", "Allocations, by size", columns);
    for (size_t i = CLASSES; i-- > 0;)
        if (classes[i].count)
            EBB_ROW(sheet, NUMBER(UINT64_C(256) << CLASS_BITS * i), NUMBER(classes[i].count),
                    ebb_share_cell((double)classes[i].count, (double)(trace->blocks.count - first)),
                    NUMBER(classes[i].total));
}

void ebb_add_memory_sheets(const ebb_profile *profile, ebb_sheets *sheets) {
    add_failure(profile, sheets);
    add_ledger(profile, sheets);
    if (profile->diagnosis.growth.step_bytes > 0)
        add_sites(profile, EBB_SHEET(sheets, "leaks", "Kept from step to step", site_columns),
                  true);
    add_peak(profile, sheets);
    add_steps(profile, sheets);
    add_allocations(&profile->study->trace, sheets);
}
