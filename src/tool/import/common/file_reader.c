/* This uses inflate and not gzread, because gzoffset seeks and so fails on a pipe. */
#include "tool/import/common/file_reader.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/progress.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define GZIP_MAGIC "\x1f\x8b"

/* Real traces compress by a factor of about 40 at most; deflate can reach 1,032. */
enum { BUFFER_BYTES = 1 << 16, MAX_RATIO = 400, MAX_EXCESS_BYTES = 32 << 20 };
enum { GZIP_WINDOW_BITS = MAX_WBITS + 16 };

static ebb_status cannot_read(const ebb_file_reader *reader, int error, ebb_error *err) {
    return ebb_fail(err, EBB_IO, "cannot read %s: %s", reader->path, strerror(error));
}

static ebb_status read_raw(ebb_file_reader *reader, char *buffer, size_t *count, ebb_error *err) {
    *count = feof(reader->file) ? 0 : fread(buffer, 1, BUFFER_BYTES, reader->file);
    reader->read_bytes += (int64_t)*count;
    return ferror(reader->file) ? cannot_read(reader, errno, err) : EBB_OK;
}

static ebb_status zlib_failure(const ebb_file_reader *reader, int code, ebb_error *err) {
    if (code == Z_MEM_ERROR)
        return cannot_read(reader, ENOMEM, err);
    return ebb_fail(err, EBB_BAD_INPUT, "%s is %s", reader->path,
                    code == Z_BUF_ERROR ? "truncated: its gzip data ends too soon"
                                        : "damaged: its gzip data does not decompress");
}

static int64_t consumed_bytes(const ebb_file_reader *reader) {
    return reader->read_bytes - reader->zlib.avail_in;
}

/* The limit applies to every part of the file, so a normal start does not hide a bomb. */
static ebb_status check_ratio(ebb_file_reader *reader, int64_t input_bytes, ebb_error *err) {
    reader->excess_bytes =
        EBB_MAX(reader->excess_bytes + (int64_t)reader->count - MAX_RATIO * input_bytes, 0);
    if (reader->excess_bytes <= MAX_EXCESS_BYTES)
        return EBB_OK;
    return ebb_fail(err, EBB_BAD_INPUT,
                    "%s decompresses to over %d times its size, which is the limit; if it is a "
                    "real trace, gunzip it first",
                    reader->path, MAX_RATIO);
}

/* Whether inflate failed because the input ended before a member's magic number, or had another. */
static bool found_no_magic(const z_stream *zlib, int code) {
    return (code == Z_BUF_ERROR && zlib->total_in < strlen(GZIP_MAGIC)) ||
           (code == Z_DATA_ERROR && zlib->total_in <= strlen(GZIP_MAGIC));
}

static ebb_status read_gzip(ebb_file_reader *reader, ebb_error *err) {
    z_stream *zlib = &reader->zlib;
    int64_t before_bytes = consumed_bytes(reader);
    reader->count = 0;
    zlib->next_out = (Bytef *)reader->bytes;
    zlib->avail_out = BUFFER_BYTES;
    while (zlib->avail_out) {
        if (!zlib->avail_in) {
            size_t count;
            EBB_TRY(read_raw(reader, reader->compressed, &count, err));
            zlib->next_in = (Bytef *)reader->compressed;
            zlib->avail_in = (uInt)count;
        }
        int code = inflate(zlib, Z_NO_FLUSH);
        if (code == Z_STREAM_END) {
            reader->has_whole_member = true;
            inflateReset(zlib);
        } else if (reader->has_whole_member && found_no_magic(zlib, code)) {
            break; /* like gunzip, ignore whatever follows the last member */
        } else if (code != Z_OK) {
            return zlib_failure(reader, code, err);
        }
    }
    reader->count = BUFFER_BYTES - zlib->avail_out;
    return check_ratio(reader, consumed_bytes(reader) - before_bytes, err);
}

/* The buffer that was just read becomes zlib's first input. */
static ebb_status start_gzip(ebb_file_reader *reader, ebb_error *err) {
    reader->compressed = reader->bytes;
    reader->bytes = EBB_NEW(char, BUFFER_BYTES);
    reader->zlib.next_in = (Bytef *)reader->compressed;
    reader->zlib.avail_in = (uInt)reader->count;
    int code = inflateInit2(&reader->zlib, GZIP_WINDOW_BITS);
    reader->is_gzip = code == Z_OK;
    return reader->is_gzip ? read_gzip(reader, err) : zlib_failure(reader, code, err);
}

ebb_status ebb_file_reader_open(ebb_file_reader *reader, const char *path, ebb_error *err) {
    *reader = (ebb_file_reader){path, .bytes = EBB_NEW(char, BUFFER_BYTES)};
    reader->file = fopen(path, "re");
    if (!reader->file)
        return cannot_read(reader, errno, err);
    struct stat info;
    if (fstat(fileno(reader->file), &info) == 0 && S_ISREG(info.st_mode))
        reader->file_bytes = info.st_size;
    if (!isatty(fileno(reader->file))) /* where the user may be typing */
        ebb_progress_begin("reading %s", basename(path));
    EBB_TRY(read_raw(reader, reader->bytes, &reader->count, err));
    if (reader->count >= 2 && memcmp(reader->bytes, GZIP_MAGIC, 2) == 0)
        EBB_TRY(start_gzip(reader, err));
    return reader->count ? EBB_OK : ebb_fail(err, EBB_BAD_INPUT, "%s is empty", path);
}

ebb_status ebb_file_reader_next(ebb_file_reader *reader, ebb_error *err) {
    EBB_TRY(reader->is_gzip ? read_gzip(reader, err)
                            : read_raw(reader, reader->bytes, &reader->count, err));
    ebb_progress_count((uint64_t)consumed_bytes(reader), (uint64_t)reader->file_bytes);
    return EBB_OK;
}

void ebb_file_reader_close(ebb_file_reader *reader) {
    if (reader->is_gzip)
        inflateEnd(&reader->zlib);
    if (reader->file)
        fclose(reader->file);
    free(reader->compressed);
    free(reader->bytes);
    ebb_progress_end();
}
