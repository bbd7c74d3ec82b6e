/* Reads an input file or pipe one buffer at a time, decompressing it if it is gzipped. Shows
 * progress on a terminal, and refuses gzip bombs. */
#ifndef EBB_TOOL_IMPORT_COMMON_FILE_READER_H
#define EBB_TOOL_IMPORT_COMMON_FILE_READER_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

/* Must not be moved while it is open. */
typedef struct {
    const char *path; /* borrowed */
    char *bytes;      /* the current buffer, which is full unless it is the last */
    size_t count;     /* 0 at the end of the input */
    bool is_gzip;

    FILE *file;
    int64_t file_bytes; /* 0 if unknown, as for a pipe */
    int64_t read_bytes; /* from the file so far */
    char *compressed;   /* zlib's input buffer */
    z_stream zlib;
    bool has_whole_member; /* a gzip file may be several joined end to end */
    int64_t excess_bytes;  /* recent output beyond what the compression ratio limit allows */
} ebb_file_reader;

/* Opens the file and reads the first buffer. Close the reader even if this fails. */
ebb_status ebb_file_reader_open(ebb_file_reader *reader, const char *path, ebb_error *err);
ebb_status ebb_file_reader_next(ebb_file_reader *reader, ebb_error *err);
void ebb_file_reader_close(ebb_file_reader *reader);

/* The length of the UTF-8 byte order mark at the start of the buffer, or 0. */
static inline size_t ebb_utf8_bom_bytes(const ebb_file_reader *reader) {
    return reader->count >= 3 && memcmp(reader->bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

#endif
