#include "tool/store/checksum.h"

#include "base/alloc.h"
#include "base/numbers.h"

#include <arpa/inet.h>
#include <zlib.h>

/* Places in the header, in words. SQLite keeps the count of changes twice. */
enum { CHANGES = 6, COOKIE = 10, CHANGES_AGAIN = 23, HEADER_WORDS = 25 };
enum { MARK = 0x45420000, PIECE_BYTES = 1 << 16 };

typedef struct {
    sqlite3_file *file;
    sqlite3_int64 size_bytes;
    uint32_t header[HEADER_WORDS]; /* zeros if the file is shorter */
} sealed;

static int look_at(sqlite3 *handle, sealed *s) {
    *s = (sealed){0};
    int code = sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&s->file);
    if (code == SQLITE_OK)
        code = s->file->pMethods->xFileSize(s->file, &s->size_bytes);
    if (code == SQLITE_OK && s->size_bytes >= (sqlite3_int64)sizeof s->header)
        code = s->file->pMethods->xRead(s->file, s->header, sizeof s->header, 0);
    return code;
}

/* Puts in the header the cookie that it should have. */
static int sum_up(sealed *s) {
    s->header[COOKIE] = 0;
    uLong sum = crc32(0, (const Bytef *)s->header, sizeof s->header);
    Bytef *piece = EBB_NEW(Bytef, PIECE_BYTES);
    int code = SQLITE_OK;
    for (sqlite3_int64 at = sizeof s->header; code == SQLITE_OK && at < s->size_bytes;
         at += PIECE_BYTES) {
        int size = (int)EBB_MIN(s->size_bytes - at, PIECE_BYTES);
        code = s->file->pMethods->xRead(s->file, piece, size, at);
        sum = crc32(sum, piece, (uInt)size);
    }
    free(piece);
    s->header[COOKIE] = htonl((uint32_t)sum);
    return code;
}

int ebb_checksum_write(sqlite3 *handle) {
    sealed s;
    int code = look_at(handle, &s);
    s.header[CHANGES] = s.header[CHANGES_AGAIN] = htonl(MARK);
    if (code == SQLITE_OK)
        code = sum_up(&s);
    return code == SQLITE_OK ? s.file->pMethods->xWrite(s.file, s.header, sizeof s.header, 0)
                             : code;
}

int ebb_checksum_verify(sqlite3 *handle, bool *broken) {
    sealed s;
    int code = look_at(handle, &s);
    *broken = false;
    if (code != SQLITE_OK ||
        (s.header[CHANGES] != htonl(MARK) && s.header[CHANGES_AGAIN] != htonl(MARK)))
        return code;
    uint32_t stored = s.header[COOKIE];
    code = sum_up(&s);
    *broken = code == SQLITE_OK && s.header[COOKIE] != stored;
    return code;
}
