/* The pages and pictures that `report` writes. */
#ifndef EBB_CLI_PICTURES_H
#define EBB_CLI_PICTURES_H

#include "cli/cli.h"

typedef struct {
    const char *output, *figures;
    char *paths[3];
    ebb_output outputs[3];
} ebb_pictures;

/* -o and --figures, into an ebb_pictures that is all zeros. */
extern const struct argp ebb_pictures_parser;

/* Before the work, so that a bad path is known at once. */
ebb_status ebb_pictures_open(ebb_pictures *pictures, bool force, ebb_error *err);

/* Writes them if status is EBB_OK, and frees in any case. Returns status, or a new failure. */
ebb_status ebb_pictures_close(ebb_pictures *pictures, const ebb_report *report, ebb_status status,
                              ebb_error *err);

#endif
