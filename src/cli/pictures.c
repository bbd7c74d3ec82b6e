#include "cli/pictures.h"

#include "report/figure.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { OPTION_FIGURES = EBB_OPTION_OWN };

static const char *const formats[] = {"html", "svg", "png", "pdf", "gp"};

static const char *format_of(const char *path) {
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < EBB_LENGTH(formats); i++)
        if (strcasecmp(dot + 1, formats[i]) == 0)
            return formats[i];
    return NULL;
}

static error_t parse(int key, char *text, struct argp_state *state) {
    ebb_pictures *pictures = state->input;
    if (key == 'o' && !format_of(text))
        argp_error(state, "-o: the name must end in .html, .svg, .png, .pdf or .gp");
    if (key != 'o' && key != OPTION_FIGURES)
        return ARGP_ERR_UNKNOWN;
    *(key == 'o' ? &pictures->output : &pictures->figures) = text;
    return 0;
}

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0,
     "Also write a page (.html), or the picture of memory over time (.svg, .png, .pdf)", 0},
    {"figures", OPTION_FIGURES, "DIR", 0,
     "Also write the picture, and its gnuplot script with the data, here", 0},
    {0},
};

const struct argp ebb_pictures_parser = {.options = options, parse};

ebb_status ebb_pictures_open(ebb_pictures *o, bool force, ebb_error *err) {
    if (o->output)
        o->paths[0] = ebb_format("%s", o->output);
    if (o->figures) {
        if (mkdir(o->figures, 0777) != 0 && errno != EEXIST)
            return ebb_fail(err, EBB_IO, "cannot make %s: %s", o->figures, strerror(errno));
        o->paths[1] = ebb_format("%s/memory.gp", o->figures);
        o->paths[2] = ebb_format("%s/memory.svg", o->figures);
    }
    for (size_t i = 0; i < EBB_LENGTH(o->paths); i++)
        if (o->paths[i])
            EBB_TRY(ebb_output_open(&o->outputs[i], o->paths[i], force, err));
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

ebb_status ebb_pictures_close(ebb_pictures *o, const ebb_report *report, ebb_status status,
                              ebb_error *err) {
    for (size_t i = 0; i < EBB_LENGTH(o->outputs); i++) {
        if (status == EBB_OK && o->paths[i])
            status = write_output(report, &o->outputs[i], err);
        status = ebb_output_close(&o->outputs[i], status, err);
        free(o->paths[i]);
    }
    return status;
}
