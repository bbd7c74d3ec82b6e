/* The tables of a trace's memory: the failed request, the breakdown, the peak, leaks, steps and
 * allocation sizes. */
#include "tool/report/profile/profile.h"

#include <assert.h>

enum { STEP_ROWS = 100 };

#define NUMBER EBB_NUMBER_CELL
#define TEXT EBB_TEXT_CELL

static void add_failure(const ebb_profile *p, ebb_table_list *tables) {
    static const ebb_column failure_columns[] = {
        {"request_bytes", "request", EBB_CELL_BYTES},
        {"largest_free_bytes", "largest free block", EBB_CELL_BYTES},
        {"device_free_bytes", "device free", EBB_CELL_BYTES},
        {"site", "requested at", EBB_CELL_PATH}};
    static const ebb_column holder_columns[] = {{"free_bytes", "free", EBB_CELL_BYTES},
                                                {"segment_bytes", "segment", EBB_CELL_BYTES},
                                                {"blocks", "blocks", EBB_CELL_COUNT},
                                                {"block_bytes", "largest", EBB_CELL_BYTES},
                                                {"site", "allocated at", EBB_CELL_PATH}};
    const ebb_trace *trace = &p->analyzed->trace;
    const ebb_oom *f = &p->diagnosis.oom;
    if (!f->change)
        return;
    EBB_ADD_ROW(
        EBB_ADD_TABLE(tables, "failure", "The request that failed", failure_columns),
        NUMBER(f->change->size_bytes), ebb_optional_cell(f->largest_free_bytes),
        ebb_optional_cell(f->change->device_free_bytes),
        TEXT(f->change->site == EBB_NONE ? NULL : ebb_name(&trace->names, f->change->site)));
    ebb_table *table = EBB_ADD_TABLE(
        tables, "holders", "Blocks that kept segments from being released", holder_columns);
    for (size_t i = 0; i < EBB_MIN(f->free.holders.count, EBB_TOP_ROWS); i++) {
        const ebb_segment_holder *holder = &f->free.holders.at[i];
        const ebb_block *block = &trace->blocks.at[holder->block];
        EBB_ADD_ROW(table, NUMBER(holder->free_bytes), NUMBER(holder->segment_bytes),
                    NUMBER(holder->block_count), NUMBER(block->size_bytes),
                    TEXT(ebb_site_name(trace, block)));
    }
}

static void add_breakdown_row(ebb_table *table, const char *when, const ebb_memory_breakdown *l,
                              bool rounded) {
    EBB_ADD_ROW(
        table, TEXT(when), NUMBER(l->live_bytes),
        ebb_optional_cell(rounded ? -1 : l->rounding_bytes), ebb_optional_cell(l->cached_bytes),
        NUMBER(l->reserved_bytes), ebb_optional_cell(l->outside_bytes),
        ebb_optional_cell(l->outside_bytes < 0 ? -1 : l->reserved_bytes + l->outside_bytes));
}

static void add_breakdown(const ebb_profile *p, ebb_table_list *tables) {
    static const ebb_column columns[] = {{"when", "when", EBB_CELL_TEXT},
                                         {"live_bytes", "live", EBB_CELL_BYTES},
                                         {"rounding_bytes", "+ rounding", EBB_CELL_BYTES},
                                         {"cached_bytes", "+ cached", EBB_CELL_BYTES},
                                         {"reserved_bytes", "= reserved", EBB_CELL_BYTES},
                                         {"outside_bytes", "+ outside", EBB_CELL_BYTES},
                                         {"used_bytes", "= in use", EBB_CELL_BYTES}};
    const ebb_memory_summary *a = &p->diagnosis.memory;
    bool rounded = p->analyzed->trace.origin.source == EBB_SOURCE_PROFILE;
    if (a->peak.reserved_bytes < 0)
        return;
    ebb_table *table = EBB_ADD_TABLE(tables, "ledger", "Where the memory went", columns);
    add_breakdown_row(table, "peak load", &a->peak, rounded);
    if (a->most_reserved.reserved_bytes != a->peak.reserved_bytes)
        add_breakdown_row(table, "peak reserved", &a->most_reserved, rounded);
    if (p->diagnosis.oom.change)
        add_breakdown_row(table, "failure", &p->diagnosis.oom.breakdown, rounded);
}

static const ebb_column site_columns[] = {{"bytes", "size", EBB_CELL_BYTES},
                                          {"share", "share", EBB_CELL_SHARE},
                                          {"blocks", "blocks", EBB_CELL_COUNT},
                                          {"kind", "kind", EBB_CELL_TEXT},
                                          {"site", "allocated at", EBB_CELL_PATH}};

/* A new array, by block: the name of the op that allocated it, or EBB_NONE. */
static uint32_t *allocating_ops(const ebb_trace *trace) {
    uint32_t *ops = EBB_NEW(uint32_t, trace->blocks.count);
    uint32_t *open = EBB_NEW(uint32_t, UINT16_MAX + 1); /* by thread: 1 + its op's name, or 0 */
    EBB_EACH (event, trace->events)
        if (event->kind == EBB_EVENT_OP || event->kind == EBB_EVENT_OP_END)
            open[event->thread] = event->kind == EBB_EVENT_OP ? event->subject + 1 : 0;
        else if (event->kind == EBB_EVENT_ALLOC)
            ops[event->subject] = open[event->thread] - 1;
    free(open);
    return ops;
}

/* A source line that allocates several kinds of tensor gets a row for each. With `ops`, those stand
 * in for the lines. */
static void add_sites(const ebb_profile *p, ebb_table *table, bool retained, const uint32_t *ops) {
    const ebb_trace *trace = &p->analyzed->trace;
    const ebb_diagnosis *d = &p->diagnosis;
    ebb_totals sites = {0};
    ebb_names names = {0};
    bool named = retained;
    EBB_EACH (block, trace->blocks)
        if (retained ? ebb_is_retained(&d->growth, block) : ebb_is_live_at_peak(trace, block)) {
            uint32_t index = (uint32_t)(block - trace->blocks.at);
            uint32_t name = ops ? ops[index] : block->site;
            uint64_t site =
                ebb_names_add(&names, !ops               ? ebb_site_name(trace, block)
                                      : name == EBB_NONE ? "(outside any op)"
                                                         : ebb_name(&trace->names, name));
            ebb_tensor_role kind =
                ebb_can_classify_roles(&d->roles) ? ebb_role_of(&d->roles, index) : 0;
            ebb_totals_add(&sites, site * EBB_ROLES + kind, block->size_bytes, 0);
            named |= name != EBB_NONE;
        }
    ebb_totals_keep_top(&sites, named ? EBB_TOP_ROWS : 0);
    assert(names.starts.at || !sites.rows.count);
    EBB_EACH (row, sites.rows)
        EBB_ADD_ROW(
            table, NUMBER(row->total), ebb_share_cell((double)row->total, (double)sites.all.total),
            NUMBER(row->count),
            TEXT(ebb_can_classify_roles(&d->roles) ? ebb_role_names[row->key % EBB_ROLES] : NULL),
            TEXT(ebb_name(&names, (uint32_t)(row->key / EBB_ROLES))));
    free(sites.rows.at);
    ebb_names_free(&names);
}

static void add_peak(const ebb_profile *p, ebb_table_list *tables) {
    static const ebb_column size_columns[] = {{"bytes", "size", EBB_CELL_BYTES},
                                              {"share", "share", EBB_CELL_SHARE},
                                              {"blocks", "blocks", EBB_CELL_COUNT},
                                              {"block_bytes", "each", EBB_CELL_BYTES}};
    const ebb_trace *trace = &p->analyzed->trace;
    const ebb_role_classifier *classifier = &p->diagnosis.roles;
    double peak_bytes = (double)trace->peak_load_bytes;
    ebb_totals kinds = {0}, sizes = {0};
    for (uint32_t i = 0; i < trace->blocks.count; i++) {
        uint64_t size_bytes = trace->blocks.at[i].size_bytes;
        if (!ebb_is_live_at_peak(trace, &trace->blocks.at[i]))
            continue;
        ebb_totals_add(&sizes, size_bytes, size_bytes, 0);
        if (ebb_can_classify_roles(classifier))
            ebb_totals_add(&kinds, ebb_role_of(classifier, i), size_bytes, 0);
    }
    ebb_totals_keep_top(&kinds, EBB_ROLES);
    ebb_totals_keep_top(&sizes, EBB_TOP_ROWS);
    ebb_table *table = ebb_table_add(tables, "kinds", "Live at the peak, by kind (inferred)",
                                     site_columns, EBB_LENGTH(site_columns) - 1);
    EBB_EACH (row, kinds.rows)
        EBB_ADD_ROW(table, NUMBER(row->total), ebb_share_cell((double)row->total, peak_bytes),
                    NUMBER(row->count), TEXT(ebb_role_names[row->key]));
    add_sites(p, EBB_ADD_TABLE(tables, "sites", "Live at the peak, by source line", site_columns),
              false, NULL);
    if (trace->origin.source == EBB_SOURCE_HOST) { /* which records no source lines */
        uint32_t *ops = allocating_ops(trace);
        add_sites(p,
                  EBB_ADD_TABLE(tables, "operators", "Live at the peak, by the op that made it",
                                site_columns),
                  false, ops);
        free(ops);
    }
    table = EBB_ADD_TABLE(tables, "sizes", "Live at the peak, by block size", size_columns);
    EBB_EACH (row, sizes.rows)
        EBB_ADD_ROW(table, NUMBER(row->total), ebb_share_cell((double)row->total, peak_bytes),
                    NUMBER(row->count), NUMBER(row->key));
    free(kinds.rows.at);
    free(sizes.rows.at);
}

/* A long trace shows only its first steps, its last steps and the one with the highest peak. */
static void add_steps(const ebb_profile *p, ebb_table_list *tables) {
    static const ebb_column columns[] = {{"step", "step", EBB_CELL_COUNT},
                                         {"time_ns", "as recorded", EBB_CELL_NS},
                                         {"allocations", "allocations", EBB_CELL_COUNT},
                                         {"peak_bytes", "peak", EBB_CELL_BYTES},
                                         {"end_bytes", "live at end", EBB_CELL_BYTES},
                                         {"growth_bytes", "growth", EBB_CELL_BYTES}};
    const ebb_growth *growth = &p->diagnosis.growth;
    const ebb_step_memory *all = growth->steps.at;
    size_t count = growth->steps.count, worst = 0;
    if (count < 2 || !p->analyzed->trace.blocks.count)
        return;
    for (size_t i = 0; i < count; i++)
        worst = all[i].peak_bytes > all[worst].peak_bytes ? i : worst;
    ebb_table *table = EBB_ADD_TABLE(tables, "steps", "Step by step", columns);
    for (size_t i = 0; i < count; i++) {
        if (i >= STEP_ROWS / 2 && i + STEP_ROWS / 2 < count && i != worst)
            continue;
        EBB_ADD_ROW(table, NUMBER(all[i].number), ebb_optional_cell(all[i].time_ns),
                    NUMBER(all[i].allocations), NUMBER(all[i].peak_bytes), NUMBER(all[i].end_bytes),
                    NUMBER(i ? all[i].end_bytes - all[i - 1].end_bytes : EBB_UNKNOWN));
        table->marked_row = i == worst ? ebb_table_rows(table) : table->marked_row;
    }
}

static void add_allocations(const ebb_trace *trace, ebb_table_list *tables) {
    static const ebb_column columns[] = {{"most_bytes", "up to", EBB_CELL_BYTES},
                                         {"count", "count", EBB_CELL_COUNT},
                                         {"share", "share", EBB_CELL_SHARE},
                                         {"bytes", "total", EBB_CELL_BYTES}};
    enum { CLASSES = 12, CLASS_BITS = 4 };
    ebb_total classes[CLASSES] = {0};
    size_t first = trace->history.initial_blocks;
    for (size_t i = first; i < trace->blocks.count; i++) {
        size_t rank = 0;
        while (trace->blocks.at[i].size_bytes > UINT64_C(256) << CLASS_BITS * rank)
            rank++;
        classes[rank].count++;
        classes[rank].total += trace->blocks.at[i].size_bytes;
    }
    ebb_table *table = EBB_ADD_TABLE(tables, "allocations", "Allocations, by size", columns);
    for (size_t i = CLASSES; i-- > 0;)
        if (classes[i].count)
            EBB_ADD_ROW(
                table, NUMBER(UINT64_C(256) << CLASS_BITS * i), NUMBER(classes[i].count),
                ebb_share_cell((double)classes[i].count, (double)(trace->blocks.count - first)),
                NUMBER(classes[i].total));
}

const ebb_table *ebb_main_sites(const ebb_table_list *tables) {
    const ebb_table *leaks = ebb_table_find(tables, "leaks"),
                    *sites = ebb_table_find(tables, "sites");
    const ebb_table *operators = ebb_table_find(tables, "operators");
    return leaks && !operators ? leaks : sites ? sites : operators;
}

void ebb_add_memory_tables(const ebb_profile *profile, ebb_table_list *tables) {
    add_failure(profile, tables);
    add_breakdown(profile, tables);
    if (profile->diagnosis.growth.step_bytes > 0)
        add_sites(profile, EBB_ADD_TABLE(tables, "leaks", "Kept from step to step", site_columns),
                  true, NULL);
    add_peak(profile, tables);
    add_steps(profile, tables);
    add_allocations(&profile->analyzed->trace, tables);
}
