/* `ebbtide ctl stats`: a recorder's statistics, as text or JSON. */
#include "tool/cli/commands/ctl.h"
#include "tool/report/output/terminal.h"

#include <inttypes.h>

enum { TOP_ROWS = 10 };

static const char *const memories[] = {"cpu", "gpu"};
static const char *const timed_keys[EBB_TIMED_KINDS] = {"ops", "kernels", "copies"};

static bool is_used(const ebb_spool_memory_stats *memory) {
    return memory->peak_bytes || memory->allocations.count;
}

static int64_t mean_of(const ebb_spool_stat *a) {
    return a->count ? (int64_t)(a->total / a->count) : -1;
}

static void add_table(ebb_table_list *tables, ebb_column *columns, size_t width,
                      const char *heading, ebb_cell_type type) {
    static const char *const headings[] = {NULL, "On", "Count", "Total", "Min", "Mean", "Max"};
    for (size_t i = 0; i < width; i++)
        columns[i] = (ebb_column){"", i ? headings[i] : heading,
                                  i < 2    ? EBB_CELL_TEXT
                                  : i == 2 ? EBB_CELL_COUNT
                                           : type};
    ebb_table_add(tables, heading, heading, columns, width);
}

static void add_row(ebb_table *table, const char *name, const char *on, const ebb_spool_stat *a) {
    if (a->count)
        EBB_ADD_ROW(table, EBB_TEXT_CELL(name), EBB_TEXT_CELL(on), EBB_NUMBER_CELL(a->count),
                    EBB_NUMBER_CELL(a->total), EBB_NUMBER_CELL(a->min), EBB_NUMBER_CELL(mean_of(a)),
                    EBB_NUMBER_CELL(a->max));
}

static void print_tables(const ebb_spool_stats *stats, bool all) {
    enum { BLOCKS, STEPS, TIMED, TABLES = TIMED + EBB_TIMED_KINDS, WIDTH = 7 };
    static const char *const headings[TABLES] = {"Blocks", "Steps", "Op", "Kernel",
                                                 "Copy or memset"};
    ebb_column columns[TABLES][WIDTH];
    ebb_table_list tables = {0};
    for (size_t i = 0; i < TABLES; i++)
        add_table(&tables, columns[i], WIDTH, headings[i], i ? EBB_CELL_NS : EBB_CELL_BYTES);
    for (size_t i = 0; i < EBB_LENGTH(memories); i++) {
        add_row(&tables.at[BLOCKS], "allocated", memories[i], &stats->memory[i].allocations);
        add_row(&tables.at[BLOCKS], "freed", memories[i], &stats->memory[i].frees);
    }
    add_row(&tables.at[STEPS], "whole steps", NULL, &stats->steps);
    EBB_EACH (row, stats->timings)
        add_row(&tables.at[TIMED + row->kind], ebb_name(&stats->names, row->name),
                memories[row->on_device], &row->ns);
    EBB_EACH (table, tables) {
        ebb_print_table(table, false, all ? SIZE_MAX : TOP_ROWS, stdout);
        if (!all && ebb_table_rows(table) > TOP_ROWS)
            printf("  and %zu more, which --all lists\n", ebb_table_rows(table) - TOP_ROWS);
    }
    ebb_table_list_free(&tables);
}

void ebb_recorder_stats_print(const ebb_ctl_call *call, const ebb_spool_stats *stats, bool all) {
    printf("Process %d", call->address.pid);
    if (call->address.id.rank >= 0)
        printf(", rank %" PRId64, call->address.id.rank);
    printf(", %s: %s since %s\n", ebb_recorder_state_names[call->reply.state],
           call->reply.order > call->reply.stats_order ? "statistics" : "nothing",
           call->reply.stats_order ? "the last reset" : "it began");
    for (size_t i = 0; i < EBB_LENGTH(memories); i++)
        if (is_used(&stats->memory[i]))
            printf("  Live on the %s: %s, peak %s\n", i ? "GPU" : "CPU",
                   ebb_size_text(stats->memory[i].live_bytes).text,
                   ebb_size_text(stats->memory[i].peak_bytes).text);
    print_tables(stats, all);
}

static void put_stat_fields(yajl_gen json, const ebb_spool_stat *a, const char *unit) {
    static const char *const keys[] = {"total", "min", "mean", "max"};
    int64_t figures[] = {(int64_t)a->total, (int64_t)a->min, mean_of(a), (int64_t)a->max};
    ebb_json_number(json, "count", (int64_t)a->count);
    for (size_t i = 0; i < EBB_LENGTH(keys); i++) {
        char key[16];
        snprintf(key, sizeof key, "%s_%s", keys[i], unit);
        ebb_json_number(json, key, a->count || !i ? figures[i] : -1);
    }
}

static void put_stat(yajl_gen json, const char *key, const ebb_spool_stat *a, const char *unit) {
    ebb_json_object(json, key);
    put_stat_fields(json, a, unit);
    yajl_gen_map_close(json);
}

void ebb_recorder_stats_json(const ebb_spool_stats *stats, yajl_gen json) {
    ebb_json_object(json, "stats");
    put_stat(json, "steps", &stats->steps, "ns");
    for (size_t i = 0; i < EBB_LENGTH(memories); i++) {
        const ebb_spool_memory_stats *memory = &stats->memory[i];
        ebb_json_object(json, memories[i]);
        put_stat(json, "allocations", &memory->allocations, "bytes");
        put_stat(json, "frees", &memory->frees, "bytes");
        ebb_json_number(json, "live_bytes", (int64_t)memory->live_bytes);
        ebb_json_number(json, "peak_bytes", (int64_t)memory->peak_bytes);
        yajl_gen_map_close(json);
    }
    for (ebb_spool_timing_kind kind = 0; kind < EBB_TIMED_KINDS; kind++) {
        ebb_json_array(json, timed_keys[kind]);
        EBB_EACH (row, stats->timings) {
            if (row->kind != kind)
                continue;
            ebb_json_object(json, NULL);
            ebb_json_text(json, "name", ebb_name(&stats->names, row->name));
            ebb_json_text(json, "on", memories[row->on_device]);
            put_stat_fields(json, &row->ns, "ns");
            yajl_gen_map_close(json);
        }
        yajl_gen_array_close(json);
    }
    yajl_gen_map_close(json);
}
