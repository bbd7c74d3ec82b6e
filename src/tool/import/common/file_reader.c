#include "tool/import/common/file_reader.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Real traces shrink some 40 times at most, and deflate can reach 1,032. */
enum { BUFFER_BYTES = 1 << 16, MAX_RATIO = 400, MAX_EXCESS_BYTES = 32 << 20 };

static ebb_status cannot_read(const ebb_file_reader *stream, int error, ebb_error *err) {
    return ebb_fail(err, EBB_IO, "cannot read %s: %s", stream->path, strerror(error));
}

ebb_status ebb_file_reader_open(ebb_file_reader *stream, const char *path, ebb_error *err) {
    *stream = (ebb_file_reader){path, .bytes = EBB_NEW(char, BUFFER_BYTES)};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat info;
    if (fd < 0)
        return cannot_read(stream, errno, err);
    if (fstat(fd, &info) == 0 && S_ISREG(info.st_mode))
        stream->file_bytes = info.st_size;
    if (lseek(fd, 0, SEEK_CUR) >= 0 || (stream->relay = ebb_relay_start(&fd)))
        stream->file = gzdopen(fd, "rb");
    if (!stream->file) {
        ebb_status status = cannot_read(stream, errno, err);
        close(fd);
        return status;
    }
    if (!isatty(stream->relay ? stream->relay->from : fd)) /* where someone may be typing */
        ebb_progress_begin("reading %s", basename(path));
    EBB_TRY(ebb_file_reader_next(stream, err));
    return stream->count ? EBB_OK : ebb_fail(err, EBB_BAD_INPUT, "%s is empty", path);
}

/* The limit holds for every stretch of the file, so a sound beginning earns a bomb no time. */
static ebb_status check_ratio(ebb_file_reader *stream, ebb_error *err) {
    int64_t before_bytes = stream->packed_bytes;
    stream->packed_bytes = stream->relay ? stream->relay->passed_bytes : gzoffset(stream->file);
    if (before_bytes) /* SQLite may take over after the first buffer */
        ebb_progress_count((uint64_t)stream->packed_bytes, (uint64_t)stream->file_bytes);
    stream->excess_bytes +=
        (int64_t)stream->count - MAX_RATIO * (stream->packed_bytes - before_bytes);
    stream->excess_bytes = EBB_MAX(stream->excess_bytes, 0);
    if (stream->excess_bytes <= MAX_EXCESS_BYTES)
        return EBB_OK;
    return ebb_fail(err, EBB_BAD_INPUT,
                    "%s unpacks to over %d times its size, which is the limit; if it is a real "
                    "trace, gunzip it first",
                    stream->path, MAX_RATIO);
}

ebb_status ebb_file_reader_next(ebb_file_reader *stream, ebb_error *err) {
    int count = gzread(stream->file, stream->bytes, BUFFER_BYTES), code;
    gzerror(stream->file, &code);
    stream->count = count > 0 ? (size_t)count : 0;
    if (code == Z_ERRNO)
        return cannot_read(stream, errno, err);
    if (stream->relay && stream->relay->error)
        return cannot_read(stream, stream->relay->error, err);
    if (code == Z_MEM_ERROR)
        return cannot_read(stream, ENOMEM, err);
    if (code != Z_OK)
        return ebb_fail(err, EBB_BAD_INPUT, "%s is %s", stream->path,
                        code == Z_BUF_ERROR ? "truncated: its gzip data ends too soon"
                                            : "damaged: its gzip data does not decompress");
    return check_ratio(stream, err);
}

void ebb_file_reader_close(ebb_file_reader *stream) {
    if (stream->file)
        gzclose(stream->file);
    ebb_relay_stop(stream->relay);
    free(stream->bytes);
    ebb_progress_end();
}
