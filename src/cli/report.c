#include "cli/planning.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { OPTION_FIGURES = EBB_OPTION_OWN };

typedef struct {
    ebb_planning planning; /* first, so that the shared parsers can take this for it */
    const char *figures;
    char *paths[3];
    ebb_output outputs[3];
} report_options;

static const char *const formats[] = {"html", "svg", "png", "pdf", "gp"};

static const char *format_of(const char *path) {
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < EBB_LENGTH(formats); i++)
        if (strcasecmp(dot + 1, formats[i]) == 0)
            return formats[i];
    return NULL;
}

static error_t parse(int key, char *text, struct argp_state *state) {
    if (key == 'o' && !format_of(text))
        argp_error(state, "-o: the name must end in .html, .svg, .png, .pdf or .gp");
    if (key != OPTION_FIGURES)
        return ebb_parse_analysis(key, text, state);
    ((report_options *)state->input)->figures = text;
    return 0;
}

static ebb_status open_outputs(report_options *o, ebb_error *err) {
    const ebb_analysis *common = &o->planning.common;
    if (common->output)
        o->paths[0] = ebb_format("%s", common->output);
    if (o->figures) {
        if (mkdir(o->figures, 0777) != 0 && errno != EEXIST)
            return ebb_fail(err, EBB_IO, "cannot make %s: %s", o->figures, strerror(errno));
        o->paths[1] = ebb_format("%s/memory.gp", o->figures);
        o->paths[2] = ebb_format("%s/memory.svg", o->figures);
    }
    for (size_t i = 0; i < EBB_LENGTH(o->paths); i++)
        if (o->paths[i])
            EBB_TRY(ebb_output_open(&o->outputs[i], o->paths[i], common->force, err));
    return EBB_OK;
}

static ebb_status write_output(const ebb_report *report, const ebb_output *out, ebb_error *err) {
    const char *format = format_of(out->path);
    if (strcmp(format, "html") == 0)
        ebb_comparison_html(report, out->file);
    else if (strcmp(format, "gp") == 0)
        ebb_figure_script(report, out->file);
    else
        return ebb_figure_draw(report, format, out->file, err);
    return EBB_OK;
}

/* The `plan` command that gives the winner, or else the smallest plan there is. */
static char *next_command(const ebb_planning *p) {
    const ebb_result *best = p->comparison.winner;
    best = best ? best : ebb_smallest_result(&p->comparison);
    if (!best)
        return NULL;
    char budget[24], pid[24], ordinal[24];
    snprintf(budget, sizeof budget, "%" PRIu64,
             best->fits ? best->plan.budget_bytes : best->plan.footprint_bytes);
    snprintf(pid, sizeof pid, "%" PRId64, p->common.pick.pid);
    EBB_VEC(const char *) words = {0};
    EBB_PUSH(words, p->common.input);
    for (size_t i = 0; i < p->repeated.count; i++) {
        bool is_budget = i % 2 && strcmp(p->repeated.at[i - 1], "--budget") == 0;
        EBB_PUSH(words,
                 is_budget && (p->budget_parts > 1 || !best->fits) ? budget : p->repeated.at[i]);
    }
    if (p->common.pick.pid) {
        EBB_PUSH(words, "--pid");
        EBB_PUSH(words, pid);
    }
    if (p->common.pick.memory != EBB_PICK_ANY) {
        snprintf(ordinal, sizeof ordinal, "%" PRId64, p->common.pick.ordinal);
        EBB_PUSH(words, "--device");
        EBB_PUSH(words, p->common.pick.memory == EBB_PICK_CPU ? "cpu" : ordinal);
    }
    if (p->study.swap_scanned)
        EBB_PUSH(words, "--swap-scanned");
    EBB_PUSH(words, NULL);
    char *middle = ebb_command_line((char *const *)words.at);
    char *line = ebb_format("ebbtide plan %s -o plan.db", middle);
    free(middle);
    free(words.at);
    return line;
}

int ebb_command_report(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"output", 'o', "FILE", 0,
         "Also write a page (.html), or the picture of memory over time (.svg, .png, .pdf)", 0},
        {"figures", OPTION_FIGURES, "DIR", 0,
         "Also write the picture, and its gnuplot script with the data, here", 0},
        EBB_FORCE_OPTION,
        EBB_JSON_OPTION,
        {0},
    };
    static const struct argp_child children[] = {{.argp = &ebb_planning_parser}, {0}};
    static const struct argp parser = {own, parse, .doc = "Compare every strategy on a trace.",
                                       .children = children};
    report_options o = {0};
    ebb_planning *p = &o.planning;
    argp_parse(&parser, argc, argv, 0, NULL, &o);

    ebb_error err = {0};
    char *next = NULL;
    ebb_status status = open_outputs(&o, &err);
    if (status == EBB_OK)
        status = ebb_planning_run(p, &err);
    if (status == EBB_OK) {
        p->report.next_command = next = next_command(p);
        (p->common.json ? ebb_comparison_json : ebb_comparison_text)(&p->report, stdout);
    }
    for (size_t i = 0; i < EBB_LENGTH(o.outputs); i++) {
        if (status == EBB_OK && o.paths[i])
            status = write_output(&p->report, &o.outputs[i], &err);
        status = ebb_output_close(&o.outputs[i], status, &err);
        free(o.paths[i]);
    }
    bool fits = false;
    EBB_EACH (result, p->comparison.results)
        fits |= result->fits;
    if (status == EBB_OK && !fits) { /* the text has said so already */
        char *verdict = ebb_verdict(&p->report);
        status = ebb_fail(&err, EBB_NO_FIT, "%s", p->common.json ? verdict : "");
        free(verdict);
    }
    free(next);
    ebb_planning_free(p);
    return ebb_finish(status, &err);
}
