/* Bar charts: the source lines that hold most at the peak, and each strategy's footprint. */
#include "tool/report/figures/internal.h"

#include <string.h>

EBB_EMBED_FILE(ebb_bars_script, "analysis/bar_chart.gp");

enum { MAX_SITES = 8, LABEL_BYTES = 400 };

static const ebb_column columns[] = {{"series", "", EBB_CELL_TEXT},
                                     {"row", "", EBB_CELL_COUNT},
                                     {"bytes", "", EBB_CELL_BYTES},
                                     {"name", "", EBB_CELL_TEXT},
                                     {"note", "", EBB_CELL_TEXT}};

static void put_bar(ebb_figure *figure, const char *series, uint64_t bytes, const char *name,
                    const char *note) {
    ebb_table *table = figure->data.at;
    size_t row = ebb_table_rows(table) + 1, length = strlen(name);
    EBB_ADD_ROW(table, EBB_TEXT_CELL(series), EBB_NUMBER_CELL(row), EBB_NUMBER_CELL(bytes),
                EBB_TEXT_CELL(name), EBB_TEXT_CELL(note));
    ebb_figure_set_text(figure, ebb_indexed_name("name", row).text, "%s",
                        name + length - EBB_MIN(length, LABEL_BYTES));
    ebb_figure_set_text(figure, ebb_indexed_name("note", row).text, "%s", note);
    ebb_figure_set_size(figure, ebb_indexed_name("size", row).text, bytes);
}

static void finish_bars(ebb_figure *figure, uint64_t widest_bytes, uint64_t bound_bytes) {
    ebb_figure_set_number(figure, "rows", (double)ebb_table_rows(figure->data.at));
    ebb_figure_set_size(figure, "widest", EBB_MAX(widest_bytes, 1));
    ebb_figure_set_size(figure, "bound", bound_bytes);
}

static ebb_cell cell_of(const ebb_table *table, size_t row, const char *key) {
    for (size_t i = 0; i < table->width; i++)
        if (strcmp(table->columns[i].key, key) == 0)
            return table->cells.at[row * table->width + i];
    return EBB_TEXT_CELL(NULL);
}

bool ebb_top_sites_figure(const ebb_report *report, ebb_figure *figure) {
    const ebb_table *sites =
        report->document ? ebb_table_find(&report->document->tables, "sites") : NULL;
    if (!sites)
        return false;
    uint64_t widest_bytes = (uint64_t)cell_of(sites, 0, "bytes").number, shown_bytes = 0;
    *figure = (ebb_figure){"The source lines that hold the most memory at the peak",
                           .script = ebb_bars_script};
    EBB_BEGIN_FIGURE(figure, widest_bytes, columns);
    for (size_t row = 0; row < EBB_MIN(ebb_table_rows(sites), MAX_SITES); row++) {
        uint64_t bytes = (uint64_t)cell_of(sites, row, "bytes").number;
        const char *site = cell_of(sites, row, "site").text;
        const char *kind = cell_of(sites, row, "kind").text;
        put_bar(figure, "site", bytes, site ? site : "", kind ? kind : "");
        shown_bytes += bytes;
    }
    finish_bars(figure, widest_bytes, 0);
    figure->caption = ebb_format("These lines hold %s of the %s that is live at the peak.",
                                 ebb_size_text(shown_bytes).text,
                                 ebb_size_text(report->analyzed->trace.peak_load_bytes).text);
    return true;
}

/* Drawn only if no plan swaps or recomputes, so that every strategy takes the same time. */
bool ebb_footprints_figure(const ebb_report *report, ebb_figure *figure) {
    const ebb_strategy_result *shown = ebb_shown_result(report);
    uint64_t peak_bytes = report->analyzed->trace.peak_load_bytes, widest_bytes = peak_bytes;
    if (!shown || !peak_bytes)
        return false;
    size_t count = 0;
    EBB_EACH (result, report->comparison->results) {
        if (ebb_plan_evicts(&result->plan))
            return false;
        count += result->plan.budget_bytes == shown->plan.budget_bytes;
    }
    if (count < 2)
        return false;
    *figure = (ebb_figure){"What each strategy needs", .script = ebb_bars_script};
    EBB_BEGIN_FIGURE(figure, peak_bytes, columns);
    EBB_EACH (result, report->comparison->results) {
        const ebb_plan *plan = &result->plan;
        if (plan->budget_bytes != shown->plan.budget_bytes ||
            (!result->external && strcmp(plan->swap_name, shown->plan.swap_name) != 0 &&
             !result->baseline))
            continue;
        char *note =
            ebb_format("+%.1f%%", 100 * ((double)plan->footprint_bytes / (double)peak_bytes - 1));
        put_bar(figure,
                result->baseline   ? "model"
                : result->external ? "given"
                                   : "plan",
                plan->footprint_bytes, result->external ? plan->swap_name : plan->place_name, note);
        free(note);
        widest_bytes = EBB_MAX(widest_bytes, plan->footprint_bytes);
    }
    finish_bars(figure, widest_bytes, peak_bytes);
    figure->caption = ebb_format("With nothing swapped, no placement needs less than the peak "
                                 "load. The percentages show how much more each needs.%s",
                                 report->analyzed->oom_need_bytes
                                     ? " The trace ends at a failure, so a whole step needs more."
                                     : "");
    return true;
}
