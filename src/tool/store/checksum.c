#include "tool/store/checksum.h"

#include "base/alloc.h"
#include "base/numbers.h"

#include <arpa/inet.h>
#include <zlib.h>

/* Offsets in SQLite's header, in 32-bit words. The version-valid-for number repeats the change
 * counter. */
enum { CHANGE_COUNTER = 6, SCHEMA_COOKIE = 10, VERSION_VALID_FOR = 23, HEADER_WORDS = 25 };
enum { HAS_CHECKSUM = 0x45420000, BUFFER_BYTES = 1 << 16 };

typedef struct {
    sqlite3_file *file;
    sqlite3_int64 size_bytes;
    uint32_t header[HEADER_WORDS]; /* zeros if the file is shorter */
} db_file;

static int read_header(sqlite3 *handle, db_file *s) {
    *s = (db_file){0};
    int code = sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&s->file);
    if (code == SQLITE_OK)
        code = s->file->pMethods->xFileSize(s->file, &s->size_bytes);
    if (code == SQLITE_OK && s->size_bytes >= (sqlite3_int64)sizeof s->header)
        code = s->file->pMethods->xRead(s->file, s->header, sizeof s->header, 0);
    return code;
}

/* Sets the schema cookie in our copy of the header to the file's CRC-32. */
static int compute_checksum(db_file *s) {
    s->header[SCHEMA_COOKIE] = 0;
    uLong sum = crc32(0, (const Bytef *)s->header, sizeof s->header);
    Bytef *buffer = EBB_NEW(Bytef, BUFFER_BYTES);
    int code = SQLITE_OK;
    for (sqlite3_int64 at = sizeof s->header; code == SQLITE_OK && at < s->size_bytes;
         at += BUFFER_BYTES) {
        int size = (int)EBB_MIN(s->size_bytes - at, BUFFER_BYTES);
        code = s->file->pMethods->xRead(s->file, buffer, size, at);
        sum = crc32(sum, buffer, (uInt)size);
    }
    free(buffer);
    s->header[SCHEMA_COOKIE] = htonl((uint32_t)sum);
    return code;
}

int ebb_checksum_write(sqlite3 *handle) {
    db_file s;
    int code = read_header(handle, &s);
    s.header[CHANGE_COUNTER] = s.header[VERSION_VALID_FOR] = htonl(HAS_CHECKSUM);
    if (code == SQLITE_OK)
        code = compute_checksum(&s);
    return code == SQLITE_OK ? s.file->pMethods->xWrite(s.file, s.header, sizeof s.header, 0)
                             : code;
}

int ebb_checksum_verify(sqlite3 *handle, bool *mismatch) {
    db_file s;
    int code = read_header(handle, &s);
    *mismatch = false;
    if (code != SQLITE_OK || (s.header[CHANGE_COUNTER] != htonl(HAS_CHECKSUM) &&
                              s.header[VERSION_VALID_FOR] != htonl(HAS_CHECKSUM)))
        return code;
    uint32_t stored = s.header[SCHEMA_COOKIE];
    code = compute_checksum(&s);
    *mismatch = code == SQLITE_OK && s.header[SCHEMA_COOKIE] != stored;
    return code;
}
