/* An output file that appears whole or not at all: it is written as a draft with no name, and
 * linked into place. Where a file system has no such files, the draft has a name beside its final
 * one, and is removed at exit and on a fatal signal. One thread. */
#ifndef EBB_BASE_ATOMIC_OUTPUT_H
#define EBB_BASE_ATOMIC_OUTPUT_H

#include "base/error.h"

#include <stdbool.h>
#include <stdio.h>

typedef struct ebb_output {
    const char *path; /* borrowed */
    FILE *file;
    bool is_draft; /* and so may be read and written anywhere; not so for a device or pipe */
    char *draft;   /* its name, while it has one */
    unsigned mode; /* that it gets when it is kept */
    bool is_new;   /* so it may replace nothing */
    struct ebb_output *next;
} ebb_output;

/* Fails if path cannot be written, or holds something and overwrite is off. */
ebb_status ebb_output_open(ebb_output *out, const char *path, bool overwrite, ebb_error *err);

/* Keeps the file if status is EBB_OK and every write succeeded, else removes it. Returns status,
 * or the failure to keep it. Accepts an output that is all zeros or failed to open. */
ebb_status ebb_output_close(ebb_output *out, ebb_status status, ebb_error *err);

#endif
