/* Writing gzip. */
#ifndef EBB_TOOL_IMPORT_COMMON_GZIP_WRITER_H
#define EBB_TOOL_IMPORT_COMMON_GZIP_WRITER_H

#include <stdio.h>

/* A stream that compresses into `file`, which has nothing buffered and stays open. Closing it fails
 * if any write did. NULL, with errno, if it cannot be made. */
FILE *ebb_gzip_writer_open(FILE *file);

#endif
