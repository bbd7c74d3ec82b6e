#include "base/text.h"
#include "tool/report/figures/internal.h"
#include "tool/report/output/html_escape.h"

#include <stdarg.h>
#include <string.h>

EBB_EMBED_FILE(ebb_style_script, "analysis/style.gp");

const ebb_figure_type ebb_figure_types[] = {
    {"memory", ebb_memory_figure},         {"tradeoff", ebb_tradeoff_figure},
    {"footprints", ebb_footprints_figure}, {"top-sites", ebb_top_sites_figure},
    {"segments", ebb_segments_figure},     {"pool-map", ebb_pool_map_figure},
    {"plan-map", ebb_plan_map_figure},     {"lanes", ebb_copy_timeline_figure},
};

const ebb_strategy_result *ebb_shown_result(const ebb_report *report) {
    const ebb_comparison *comparison = report->comparison;
    if (!comparison || !comparison->results.count)
        return NULL;
    const ebb_strategy_result *shown =
        comparison->winner ? comparison->winner : ebb_smallest_result(comparison);
    return shown ? shown : comparison->results.at;
}

ebb_table *ebb_figure_begin(ebb_figure *figure, uint64_t scale_bytes, const ebb_column *columns,
                            size_t width) {
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    while (unit + 1 < EBB_LENGTH(units) && scale_bytes >> (10 * unit) >= 4096)
        unit++;
    figure->unit_bytes = UINT64_C(1) << (10 * unit);
    ebb_figure_set_text(figure, "unit_name", "%s", units[unit]);
    return ebb_table_add(&figure->data, "data", figure->title, columns, width);
}

/* gnuplot reads these sequences as character codes, or copies them into SVG, where they are not
 * allowed. */
static bool begins_special_sequence(const char *text) {
    return ebb_has_prefix(text, "&#") || ebb_has_prefix(text, "\\U+") ||
           ebb_has_prefix(text, "]]>");
}

/* Between single quotes gnuplot runs no command and expands no macro or escape. A quote is spliced
 * in from outside them, since a doubled quote at the start of a string would end it. An invisible
 * word joiner breaks up each special sequence. */
void ebb_figure_set_text(ebb_figure *figure, const char *name, const char *format, ...) {
    static const char quote[] = "'.\"\\047\".'";
    char raw[1024], quoted[sizeof quote * sizeof raw], *end = quoted;
    va_list args;
    va_start(args, format);
    vsnprintf(raw, sizeof raw, format, args);
    va_end(args);
    char *text = ebb_xml_safe_text(raw);
    for (const char *c = text; *c; c++)
        if (*c == '\'')
            end = stpcpy(end, quote);
        else if (begins_special_sequence(c))
            end = stpcpy(mempcpy(end, c, 1), "\u2060");
        else
            *end++ = *c;
    *end = '\0';
    free(text);
    EBB_PUSH(figure->settings, ebb_format("%s = '%s'", name, quoted));
}

void ebb_figure_set_number(ebb_figure *figure, const char *name, double value) {
    ebb_add_line(&figure->settings, "%s = %.15g", name, value);
}

void ebb_figure_set_size(ebb_figure *figure, const char *name, uint64_t bytes) {
    ebb_figure_set_number(figure, name, (double)bytes / (double)figure->unit_bytes);
    ebb_add_line(&figure->settings, "%s_text = '%s'", name, ebb_size_text(bytes).text);
}

ebb_text ebb_indexed_name(const char *name, size_t number) {
    ebb_text out;
    snprintf(out.text, sizeof out.text, "%s_%zu", name, number);
    return out;
}

static void put_row(const ebb_figure *figure, const ebb_cell *row, FILE *file) {
    const ebb_table *table = figure->data.at;
    const char *gap = "";
    for (size_t i = 1; i < table->width; i++) {
        if (row[i].number == EBB_UNKNOWN)
            continue;
        ebb_cell_type type = table->columns[i].type;
        double unit = type == EBB_CELL_BYTES ? (double)figure->unit_bytes
                      : type == EBB_CELL_NS  ? 1e6
                                             : 1;
        fprintf(file, "%s%.15g", gap, (double)row[i].number / unit);
        gap = " ";
    }
    fputc('\n', file);
}

void ebb_figure_script(const ebb_figure *figure, FILE *file) {
    const ebb_table *table = figure->data.at;
    const ebb_cell *cells = table->cells.at;
    ebb_names series = {0};
    fprintf(file, "# %s. To draw it: gnuplot -e \"format='pdf'; width=%d\" THIS.gp >THIS.pdf\n",
            figure->title, EBB_PAPER_WIDTH);
    fputs("set encoding utf8\n", file);
    for (size_t first = 0; first < table->cells.count; first += table->width) {
        const char *name = cells[first].text;
        if (ebb_names_find(&series, name) != EBB_NONE)
            continue;
        ebb_names_add(&series, name);
        fprintf(file, "$%s << END\n", name);
        for (size_t i = first; i < table->cells.count; i += table->width)
            if (strcmp(cells[i].text, name) == 0)
                put_row(figure, &cells[i], file);
        fprintf(file, "END\nhas_%s = 1\n", name);
    }
    ebb_names_free(&series);
    EBB_EACH (line, figure->settings)
        fprintf(file, "%s\n", *line);
    fprintf(file, "\n%s\n%s", ebb_style_script, figure->script);
}

void ebb_figure_free(ebb_figure *figure) {
    EBB_EACH (line, figure->settings)
        free(*line);
    free(figure->settings.at);
    ebb_table_list_free(&figure->data);
    free(figure->caption);
    *figure = (ebb_figure){0};
}
