/* An input file, gzipped or not, read a buffer at a time. */
#ifndef EBB_TOOL_IMPORT_COMMON_FILE_READER_H
#define EBB_TOOL_IMPORT_COMMON_FILE_READER_H

#include "base/error.h"
#include "tool/import/common/relay.h"

#include <string.h>
#include <zlib.h>

typedef struct {
    const char *path; /* borrowed */
    gzFile file;
    char *bytes;
    size_t count;                     /* 0 at the end */
    ebb_relay *relay;                 /* if the file cannot seek */
    int64_t file_bytes, packed_bytes; /* its size, or 0 if unknown; and how much has been read */
    int64_t excess_bytes; /* by which its latest stretch has unpacked to more than it may */
} ebb_stream;

/* Opens the file and reads the first buffer. Close it whether or not this fails. */
ebb_status ebb_stream_open(ebb_stream *stream, const char *path, ebb_error *err);
ebb_status ebb_stream_next(ebb_stream *stream, ebb_error *err);
void ebb_stream_close(ebb_stream *stream);

/* The length of the byte order mark that begins the buffer, or 0. */
static inline size_t ebb_utf8_mark_bytes(const ebb_stream *stream) {
    return stream->count >= 3 && memcmp(stream->bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

#endif
