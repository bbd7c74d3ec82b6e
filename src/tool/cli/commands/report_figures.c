#include "tool/cli/commands/report_figures.h"

#include "base/progress.h"
#include "tool/report/html/page.h"
#include "tool/report/output/csv_and_json.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { OPTION_FIGURES = EBB_OPTION_FIRST_LOCAL, OPTION_FORMAT };
enum { CSV, SCRIPT, SVG, PNG, PDF, HTML, KINDS };

static const char *const extensions[KINDS + 1] = {"csv", "gp", "svg", "png", "pdf", "html", ""};

/* KINDS if the name is unknown. */
static size_t kind_named(const char *name, size_t length) {
    size_t kind = 0;
    while (kind < KINDS &&
           (strlen(extensions[kind]) != length || strncasecmp(name, extensions[kind], length) != 0))
        kind++;
    return kind;
}

static size_t kind_of(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot ? kind_named(dot + 1, strlen(dot + 1)) : KINDS;
}

static void parse_formats(ebb_figure_output *figure_output, const char *list,
                          struct argp_state *state) {
    do {
        size_t length = strcspn(list, ","), kind = kind_named(list, length);
        if (kind < SVG || kind > PDF)
            argp_error(state, "--figure-format: give svg, png or pdf, or several with commas");
        else
            figure_output->formats[kind] = true;
        list += length;
    } while (*list++);
}

static error_t parse(int key, char *text, struct argp_state *state) {
    ebb_figure_output *o = state->input;
    bool chosen = o->formats[SVG] || o->formats[PNG] || o->formats[PDF];
    switch (key) {
    case 'o':
        if (kind_of(text) == KINDS || kind_of(text) == CSV)
            argp_error(state, "-o: the name must end in .html, .svg, .png, .pdf or .gp");
        o->output = text;
        return 0;
    case OPTION_FIGURES:
        o->figures = text;
        return 0;
    case OPTION_FORMAT:
        parse_formats(o, text, state);
        return 0;
    case ARGP_KEY_END:
        if (chosen && !o->figures)
            argp_error(state, "--figure-format needs --figures DIR");
        o->formats[CSV] = o->formats[SCRIPT] = true;
        o->formats[SVG] |= !chosen;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0,
     "Also write the report as a web page (.html), or a figure of memory over time (.svg, .png, "
     ".pdf)",
     0},
    {"figures", OPTION_FIGURES, "DIR", 0,
     "Also write each figure here, with its data and its gnuplot script", 0},
    {"figure-format", OPTION_FORMAT, "LIST", 0,
     "Formats for --figures: svg (the default), png or pdf, separated by commas", 0},
    {0},
};

const struct argp ebb_figure_output_parser = {.options = options, parse};

/* The input has not been read yet, so files are opened for every figure that it might allow. */
ebb_status ebb_figure_output_open(ebb_figure_output *o, bool force, ebb_error *err) {
    if (o->figures && mkdir(o->figures, 0777) != 0 && errno != EEXIST)
        return ebb_fail(err, EBB_IO, "cannot make %s: %s", o->figures, strerror(errno));
    if (o->output)
        EBB_TRY(ebb_output_open(&o->page, o->output, force, err));
    for (size_t kind = 0; o->figures && kind < EBB_FIGURE_FILES; kind++)
        for (size_t i = 0; o->formats[kind] && i < EBB_FIGURE_TYPES; i++) {
            o->paths[kind][i] =
                ebb_format("%s/%s.%s", o->figures, ebb_figure_types[i].name, extensions[kind]);
            EBB_TRY(ebb_output_open(&o->files[kind][i], o->paths[kind][i], force, err));
        }
    return EBB_OK;
}

static ebb_status write_figure(const ebb_figure *figure, size_t kind, FILE *file, ebb_error *err) {
    if (kind == CSV)
        ebb_table_csv(figure->data.at, file);
    else if (kind == SCRIPT)
        ebb_figure_script(figure, file);
    else
        return ebb_figure_draw(figure, extensions[kind], EBB_PAPER_WIDTH, file, err);
    return EBB_OK;
}

static ebb_status write_page(const ebb_figure_output *o, const ebb_report *report,
                             const ebb_figure *figures, ebb_error *err) {
    if (kind_of(o->output) == HTML) {
        ebb_report_html(report, figures, o->page.file);
        return EBB_OK;
    }
    if (!figures[EBB_MEMORY_FIGURE].title)
        return ebb_fail(
            err, EBB_BAD_INPUT,
            "%s has no history to draw over time; use -o FILE.html or --figures instead",
            report->input);
    return write_figure(&figures[EBB_MEMORY_FIGURE], kind_of(o->output), o->page.file, err);
}

/* The data and the scripts come first, so they are kept even if gnuplot fails. */
static ebb_status close_figures(ebb_figure_output *o, const ebb_figure *figures, ebb_status status,
                                ebb_error *err) {
    for (size_t kind = 0; kind < EBB_FIGURE_FILES; kind++)
        for (size_t i = 0; i < EBB_FIGURE_TYPES; i++) {
            ebb_output *out = &o->files[kind][i];
            if (status == EBB_OK && out->file && figures[i].title)
                status =
                    ebb_output_close(out, write_figure(&figures[i], kind, out->file, err), err);
            else
                ebb_output_close(out, EBB_BAD_INPUT, err); /* which discards it */
            free(o->paths[kind][i]);
        }
    return status;
}

ebb_status ebb_figure_output_close(ebb_figure_output *o, const ebb_report *report,
                                   ebb_status status, ebb_error *err) {
    ebb_figure figures[EBB_FIGURE_TYPES] = {0};
    bool all = o->figures || (o->output && kind_of(o->output) == HTML);
    if (status == EBB_OK && (all || o->output)) {
        fflush(stdout);
        ebb_progress_begin("drawing the figures");
        for (size_t i = 0; i < EBB_FIGURE_TYPES; i++)
            if (report->comparison && (all || i == EBB_MEMORY_FIGURE))
                ebb_figure_types[i].make(report, &figures[i]);
        if (o->output)
            status = write_page(o, report, figures, err);
    }
    status = close_figures(o, figures, ebb_output_close(&o->page, status, err), err);
    ebb_progress_end();
    for (size_t i = 0; i < EBB_FIGURE_TYPES; i++)
        ebb_figure_free(&figures[i]);
    return status;
}
