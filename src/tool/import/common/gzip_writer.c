#include "tool/import/common/gzip_writer.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

static ssize_t write_bytes(void *gzip, const char *bytes, size_t count) {
    return (ssize_t)gzfwrite(bytes, 1, count, gzip);
}

static int close_gzip(void *gzip) {
    int earlier_error;
    gzerror(gzip, &earlier_error);
    return gzclose(gzip) == Z_OK && earlier_error == Z_OK ? 0 : EOF;
}

FILE *ebb_gzip_writer_open(FILE *file) {
    int fd = fcntl(fileno(file), F_DUPFD_CLOEXEC, 0);
    gzFile gzip = gzdopen(fd, "wb");
    FILE *stream =
        gzip ? fopencookie(gzip, "w",
                           (cookie_io_functions_t){.write = write_bytes, .close = close_gzip})
             : NULL;
    if (!stream && gzip)
        gzclose(gzip);
    else if (!stream && fd >= 0)
        close(fd);
    return stream;
}
