/* An output file that appears whole or not at all: it is written as a draft beside its final
 * name and renamed. Drafts are removed at exit and on a fatal signal. One thread. */
#ifndef EBB_BASE_OUTPUT_H
#define EBB_BASE_OUTPUT_H

#include "base/error.h"

#include <stdbool.h>
#include <stdio.h>

typedef struct ebb_output {
    const char *path; /* borrowed */
    char *draft; /* may be written by name instead of through file; NULL for a device or pipe */
    FILE *file;
    bool is_new; /* so it may replace nothing */
    struct ebb_output *next;
} ebb_output;

/* Fails if path cannot be written, or holds something and overwrite is off. */
ebb_status ebb_output_open(ebb_output *out, const char *path, bool overwrite, ebb_error *err);

/* Keeps the file if status is EBB_OK and every write succeeded, else removes it. Returns status,
 * or the failure to keep it. Accepts an output that is all zeros or failed to open. */
ebb_status ebb_output_close(ebb_output *out, ebb_status status, ebb_error *err);

/* Removes a directory and the files directly in it. */
void ebb_remove_directory(const char *path);

#endif
