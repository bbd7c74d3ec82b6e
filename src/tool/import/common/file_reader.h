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
} ebb_file_reader;

/* Opens the file and reads the first buffer. Close it whether or not this fails. */
ebb_status ebb_file_reader_open(ebb_file_reader *stream, const char *path, ebb_error *err);
ebb_status ebb_file_reader_next(ebb_file_reader *stream, ebb_error *err);
void ebb_file_reader_close(ebb_file_reader *stream);

/* The length of the byte order mark that begins the buffer, or 0. */
static inline size_t ebb_utf8_bom_bytes(const ebb_file_reader *stream) {
    return stream->count >= 3 && memcmp(stream->bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

#endif
