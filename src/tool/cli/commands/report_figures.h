/* The pages and pictures that `report` writes. */
#ifndef EBB_TOOL_CLI_COMMANDS_REPORT_FIGURES_H
#define EBB_TOOL_CLI_COMMANDS_REPORT_FIGURES_H

#include "tool/cli/common/options.h"
#include "tool/report/figures/figure.h"

enum { EBB_FIGURE_FILES = 5 }; /* its data, its script, and a picture in each format */

typedef struct {
    const char *output, *figures;
    bool formats[EBB_FIGURE_FILES]; /* those chosen with --figure-format */
    ebb_output page;
    char *paths[EBB_FIGURE_FILES][EBB_DRAWING_COUNT];
    ebb_output files[EBB_FIGURE_FILES][EBB_DRAWING_COUNT];
} ebb_pictures;

/* -o, --figures and --figure-format, into an ebb_pictures that is all zeros. */
extern const struct argp ebb_pictures_parser;

/* Before the work, so that a bad path is known at once. */
ebb_status ebb_pictures_open(ebb_pictures *o, bool force, ebb_error *err);

/* Writes them if status is EBB_OK, and frees in any case. Returns status, or a new failure. */
ebb_status ebb_pictures_close(ebb_pictures *o, const ebb_report *report, ebb_status status,
                              ebb_error *err);

#endif
