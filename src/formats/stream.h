/* An input file, gzipped or not, read a buffer at a time. */
#ifndef EBB_FORMATS_STREAM_H
#define EBB_FORMATS_STREAM_H

#include "base/error.h"

#include <stddef.h>
#include <zlib.h>

typedef struct {
    const char *path; /* borrowed */
    gzFile file;
    char *bytes;
    size_t count; /* 0 at the end */
} ebb_stream;

/* Opens the file and reads the first buffer. Close it whether or not this fails. */
ebb_status ebb_stream_open(ebb_stream *stream, const char *path, ebb_error *err);
ebb_status ebb_stream_next(ebb_stream *stream, ebb_error *err);
void ebb_stream_close(ebb_stream *stream);

#endif
