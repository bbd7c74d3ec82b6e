/* An output file that appears whole or not at all. It is written as an unnamed temporary file, and
 * linked into place. If the file system has no unnamed files, the temporary file has a name beside
 * the final one, and is removed at exit or on a fatal signal. Not thread-safe. */
#ifndef EBB_BASE_ATOMIC_OUTPUT_H
#define EBB_BASE_ATOMIC_OUTPUT_H

#include "base/error.h"

#include <stdbool.h>
#include <stdio.h>

typedef struct ebb_output {
    const char *path; /* borrowed */
    FILE *file;
    bool is_temporary; /* so it is seekable and readable; false for a device or a pipe */
    char *temp_path;   /* the temporary file's name, while it has one */
    unsigned mode;     /* the final permissions */
    bool is_new;       /* it must not replace an existing file */
    struct ebb_output *next;
} ebb_output;

/* Fails if path cannot be written, or holds something and overwrite is off. */
ebb_status ebb_output_open(ebb_output *out, const char *path, bool overwrite, ebb_error *err);

/* Keeps the file if status is EBB_OK and every write succeeded, else removes it. Returns status,
 * or the failure to keep it. Accepts an output that is all zeros or failed to open. */
ebb_status ebb_output_close(ebb_output *out, ebb_status status, ebb_error *err);

#endif
