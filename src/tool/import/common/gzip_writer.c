#include "tool/import/common/gzip_writer.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

static ssize_t put(void *packed, const char *bytes, size_t count) {
    return (ssize_t)gzfwrite(bytes, 1, count, packed);
}

static int finish(void *packed) {
    int earlier;
    gzerror(packed, &earlier);
    return gzclose(packed) == Z_OK && earlier == Z_OK ? 0 : EOF;
}

FILE *ebb_gzip_writer_open(FILE *file) {
    int fd = fcntl(fileno(file), F_DUPFD_CLOEXEC, 0);
    gzFile packed = gzdopen(fd, "wb");
    FILE *stream =
        packed ? fopencookie(packed, "w", (cookie_io_functions_t){.write = put, .close = finish})
               : NULL;
    if (!stream && packed)
        gzclose(packed);
    else if (!stream && fd >= 0)
        close(fd);
    return stream;
}
