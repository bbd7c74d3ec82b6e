/* The tables that compare strategies, budgets and PyTorch allocator settings. */
#include "tool/report/report.h"

#include <string.h>

#define NUMBER EBB_NUMBER_CELL
#define TEXT EBB_TEXT_CELL

#define COMMON_COLUMNS                                                                             \
    {"budget_bytes", "budget", EBB_CELL_BYTES}, {"swap", "swap", EBB_CELL_TEXT},                   \
        {"place", "place", EBB_CELL_TEXT}, {"footprint_bytes", "footprint", EBB_CELL_BYTES},       \
        {"of_peak", "of peak", EBB_CELL_SHARE}, {"bound_bytes", "lower bound", EBB_CELL_BYTES},    \
        {"above_bound", "above", EBB_CELL_SHARE}, {"step_ns", "step", EBB_CELL_NS},                \
        {"slowdown", "slowdown", EBB_CELL_SHARE}, {                                                \
        "moved_bytes", "moved", EBB_CELL_BYTES                                                     \
    }

static const ebb_column columns[] = {COMMON_COLUMNS, {"remark", "", EBB_CELL_TEXT}};
static const ebb_column recompute_columns[] = {
    COMMON_COLUMNS, {"recompute_ns", "recompute", EBB_CELL_NS}, {"remark", "", EBB_CELL_TEXT}};

/* With one budget, the first column is left out. */
static ebb_table *add_table(const ebb_report *report, ebb_table_list *tables, const char *name,
                            const char *title) {
    size_t skipped = report->config->budget_count == 1, recompute = report->config->recompute;
    return ebb_table_add(tables, name, title, (recompute ? recompute_columns : columns) + skipped,
                         EBB_LENGTH(columns) + recompute - skipped);
}

static const char *remark(const ebb_strategy_result *result) {
    if (!result->fits)
        return result->plan.budget_bytes ? "over budget" : "over a limit";
    if (ebb_is_estimate(&result->plan))
        return "estimate";
    return result->baseline ? "baseline" : result->external ? "given" : NULL;
}

static void put_result(const ebb_report *report, const ebb_strategy_result *result,
                       ebb_table *table) {
    const ebb_plan *plan = &result->plan;
    bool timed = !ebb_why_no_swaps(report->analyzed);
    double footprint_bytes = (double)plan->footprint_bytes, bound_bytes = (double)plan->bound_bytes;
    ebb_cell row[] = {
        ebb_optional_cell(plan->budget_bytes ? (int64_t)plan->budget_bytes : -1),
        TEXT(plan->swap_name),
        TEXT(plan->place_name),
        NUMBER(plan->footprint_bytes),
        ebb_share_cell(footprint_bytes, (double)report->analyzed->trace.peak_load_bytes),
        NUMBER(plan->bound_bytes),
        ebb_share_cell(footprint_bytes - bound_bytes, bound_bytes),
        ebb_optional_cell(timed ? plan->step_ns : -1),
        ebb_share_cell((double)ebb_added_ns(plan),
                       timed ? (double)ebb_original_cycle(plan)->step_ns : 0),
        ebb_optional_cell(timed ? (int64_t)plan->moved_bytes : -1),
        ebb_optional_cell(plan->rebuilds ? ebb_recompute_ns(plan) : -1),
        TEXT(remark(result))};
    if (!report->config->recompute)
        row[EBB_LENGTH(row) - 2] = row[EBB_LENGTH(row) - 1];
    ebb_table_add_row(table, row + (report->config->budget_count == 1));
    if (result == report->comparison->winner)
        table->marked_row = ebb_table_rows(table);
}

static bool is_plan_of(const ebb_strategy_result *result, const char *swap) {
    return !result->baseline && !result->external && strcmp(result->plan.swap_name, swap) == 0;
}

/* At one budget. Where several strategies swap, each is listed with its best placement. */
static void add_strategies(const ebb_report *report, ebb_table_list *tables) {
    const ebb_comparison *c = report->comparison;
    const ebb_strategy_result *lead = ebb_best_fitting_result(c), *first = c->results.at;
    uint64_t budget_bytes = (lead ? lead : first + c->results.count - 1)->plan.budget_bytes;
    bool several = false;
    while (first->plan.budget_bytes != budget_bytes)
        first++;
    EBB_EACH (result, c->results)
        several |= !report->config->swap && !result->external &&
                   strcmp(result->plan.swap_name, "none") != 0;
    ebb_table *table =
        add_table(report, tables, "strategies",
                  report->config->budget_count > 1 ? "Strategies, at one budget" : "Strategies");
    EBB_EACH (result, c->results) {
        bool beaten = result->plan.budget_bytes != budget_bytes;
        for (const ebb_strategy_result *better = first; several && !beaten && better < result;
             better++)
            beaten = is_plan_of(result, better->plan.swap_name) &&
                     is_plan_of(better, result->plan.swap_name) &&
                     !better->plan.rebuilds == !result->plan.rebuilds;
        if (!beaten)
            put_result(report, result, table);
    }
}

static void add_curve(const ebb_report *report, ebb_table_list *tables) {
    ebb_table *table = add_table(report, tables, "curve", "The best at each budget");
    bool has_plans = ebb_smallest_result(report->comparison);
    const ebb_strategy_result *shown = NULL;
    EBB_EACH (result, report->comparison->results)
        if ((!shown || shown->plan.budget_bytes != result->plan.budget_bytes) &&
            !(has_plans && (result->baseline || result->external)))
            put_result(report, shown = result, table);
}

static void add_settings(const ebb_report *report, ebb_table_list *tables) {
    static const ebb_column setting_columns[] = {
        {"reserved_bytes", "reserves", EBB_CELL_BYTES},
        {"least_bytes", "runs in", EBB_CELL_BYTES},
        {"fits", "fits", EBB_CELL_TEXT},
        {"flushes", "cache flushes", EBB_CELL_COUNT},
        {"setting", "PYTORCH_CUDA_ALLOC_CONF", EBB_CELL_TEXT}};
    ebb_table *table = EBB_ADD_TABLE(
        tables, "settings", "PyTorch's own allocator, by setting (modelled)", setting_columns);
    const ebb_advice *advice = report->advice;
    bool limited = advice->limit_bytes;
    EBB_EACH (setting, advice->settings) {
        EBB_ADD_ROW(table, NUMBER(setting->reserved_bytes),
                    ebb_optional_cell(
                        setting->min_capacity_bytes ? (int64_t)setting->min_capacity_bytes : -1),
                    TEXT(!limited        ? NULL
                         : setting->fits ? "yes"
                                         : "no"),
                    ebb_optional_cell(limited && setting->fits ? (int64_t)setting->flushes : -1),
                    TEXT(*setting->text ? setting->text : "(the default)"));
        if (setting == ebb_suggested_setting(report))
            table->marked_row = ebb_table_rows(table);
    }
}

void ebb_add_strategy_tables(const ebb_report *report, ebb_table_list *tables) {
    add_strategies(report, tables);
    if (report->config->budget_count > 1)
        add_curve(report, tables);
    if (report->all) {
        ebb_table *table = add_table(report, tables, "results", "Every strategy");
        EBB_EACH (result, report->comparison->results)
            put_result(report, result, table);
    }
    add_settings(report, tables);
}
