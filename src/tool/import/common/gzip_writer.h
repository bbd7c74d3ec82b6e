/* A FILE that compresses what is written to it, for outputs named *.gz. */
#ifndef EBB_TOOL_IMPORT_COMMON_GZIP_WRITER_H
#define EBB_TOOL_IMPORT_COMMON_GZIP_WRITER_H

#include <stdio.h>

/* Returns a stream that compresses into `file`, which must have nothing buffered and stays open.
 * Closing the stream fails if any write failed. Returns NULL and sets errno on failure. */
FILE *ebb_gzip_writer_open(FILE *file);

#endif
