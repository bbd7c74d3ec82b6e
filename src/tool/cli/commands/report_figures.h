/* The files that `ebbtide report` writes: the HTML page or figure of -o, and those of --figures. */
#ifndef EBB_TOOL_CLI_COMMANDS_REPORT_FIGURES_H
#define EBB_TOOL_CLI_COMMANDS_REPORT_FIGURES_H

#include "base/atomic_output.h"
#include "tool/cli/common/options.h"
#include "tool/report/figures/figure.h"

enum { EBB_FIGURE_FILES = 5 }; /* for each figure: CSV, gnuplot script, SVG, PNG and PDF */

typedef struct {
    const char *output, *figures;
    bool formats[EBB_FIGURE_FILES]; /* those chosen with --figure-format */
    ebb_output page;
    char *paths[EBB_FIGURE_FILES][EBB_FIGURE_TYPES];
    ebb_output files[EBB_FIGURE_FILES][EBB_FIGURE_TYPES];
} ebb_figure_output;

/* Parses -o, --figures and --figure-format into a zeroed ebb_figure_output. */
extern const struct argp ebb_figure_output_parser;

/* Call before planning, so that a bad path fails at once. */
ebb_status ebb_figure_output_open(ebb_figure_output *o, bool force, ebb_error *err);

/* Writes the files if status is EBB_OK, and always frees. Returns status, or a new failure. */
ebb_status ebb_figure_output_close(ebb_figure_output *o, const ebb_report *report,
                                   ebb_status status, ebb_error *err);

#endif
