#include "formats/stream.h"

#include "base/memory.h"

#include <errno.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 16, MAX_RATIO = 400, UNCHECKED_BYTES = 32 << 20 };

ebb_status ebb_stream_open(ebb_stream *stream, const char *path, ebb_error *err) {
    *stream = (ebb_stream){path, NULL, EBB_NEW(char, BUFFER_BYTES), 0};
    stream->file = gzopen(path, "rbe");
    if (!stream->file)
        return ebb_fail(err, EBB_IO, "cannot read %s: %s", path, strerror(errno));
    EBB_TRY(ebb_stream_next(stream, err));
    return stream->count ? EBB_OK : ebb_fail(err, EBB_BAD_INPUT, "%s is empty", path);
}

ebb_status ebb_stream_next(ebb_stream *stream, ebb_error *err) {
    int count = gzread(stream->file, stream->bytes, BUFFER_BYTES), code;
    gzerror(stream->file, &code);
    stream->count = count > 0 ? (size_t)count : 0;
    if (code == Z_ERRNO)
        return ebb_fail(err, EBB_IO, "cannot read %s: %s", stream->path, strerror(errno));
    if (code != Z_OK)
        return ebb_fail(err, EBB_BAD_INPUT, "%s is %s", stream->path,
                        code == Z_BUF_ERROR ? "truncated: its gzip data ends too soon"
                                            : "damaged: its gzip data does not decompress");
    /* Real traces shrink some 40 times at most, and deflate can reach 1,032. A pipe has no offset.
     */
    z_off_t unpacked_bytes = gztell(stream->file), packed_bytes = gzoffset(stream->file);
    if (unpacked_bytes > UNCHECKED_BYTES && packed_bytes > 0 &&
        unpacked_bytes / packed_bytes > MAX_RATIO)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s unpacks to over %d times its size, which is the limit; if it is a real "
                        "trace, gunzip it first",
                        stream->path, MAX_RATIO);
    return EBB_OK;
}

void ebb_stream_close(ebb_stream *stream) {
    if (stream->file)
        gzclose(stream->file);
    free(stream->bytes);
}
