#include "tool/store/database.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "tool/store/checksum.h"
#include "tool/store/fd_vfs.h"

#include <errno.h>
#include <string.h>

enum { APPLICATION_ID = 0x45424254 }; /* "EBBT" */

void ebb_db_fail_damaged(ebb_db *db, const char *what) {
    if (db->status == EBB_OK)
        db->status =
            ebb_fail(&db->err, EBB_BAD_INPUT, "%s is truncated or damaged: %s", db->name, what);
}

static bool check(ebb_db *db, int code) {
    if (db->status != EBB_OK || code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return db->status == EBB_OK;
    code &= 0xff; /* the primary result code */
    if (code == SQLITE_ERROR && sqlite3_errcode(db->handle) == SQLITE_NOMEM)
        code = SQLITE_NOMEM; /* which sqlite3_deserialize hides */
    int cause = 0;
    if (code == SQLITE_NOMEM)
        cause = ENOMEM;
    else if (code == SQLITE_IOERR)
        sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_LAST_ERRNO, &cause);
    cause = cause ? cause : sqlite3_system_errno(db->handle);
    bool system = code == SQLITE_IOERR || code == SQLITE_CANTOPEN || code == SQLITE_NOMEM;
    const char *why = system && cause ? strerror(cause) : sqlite3_errmsg(db->handle);
    if (db->writing || system)
        db->status = ebb_fail(&db->err, EBB_IO, "cannot %s %s: %s", db->writing ? "write" : "read",
                              db->name, why);
    else
        ebb_db_fail_damaged(db, why);
    return false;
}

void ebb_db_execute(ebb_db *db, const char *sql) {
    if (db->status == EBB_OK)
        check(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

/* Files are written once and then only read, so they are opened without locks, which some file
 * systems lack. */
static void open_path(ebb_db *db, const char *path, int flags) {
    char *plain = ebb_format("%s%s", *path && *path != '/' ? "./" : "", path); /* never a URI */
    check(db, sqlite3_open_v2(plain, &db->handle, flags | SQLITE_OPEN_NOMUTEX, "unix-none"));
    free(plain);
}

static void verify_checksum(ebb_db *db) {
    bool mismatch = false;
    if (db->status == EBB_OK && check(db, ebb_checksum_verify(db->handle, &mismatch)) && mismatch)
        ebb_db_fail_damaged(
            db, "its checksum is wrong; to read it anyway, run VACUUM on a copy with sqlite3");
}

/* Another program may leave a valid file in a state that cannot be read without locks. */
static void check_readable(ebb_db *db) {
    if (db->status != EBB_OK)
        return;
    int code = sqlite3_exec(db->handle, "PRAGMA schema_version", NULL, NULL, NULL);
    if (code == SQLITE_READONLY)
        db->status = ebb_fail(&db->err, EBB_BAD_INPUT,
                              "%s is in the middle of a change; commit it, or if its program has "
                              "died, undo it by running VACUUM with sqlite3",
                              db->name);
    verify_checksum(db);
    if (code == SQLITE_CANTOPEN && db->status == EBB_OK)
        db->status = ebb_fail(&db->err, EBB_BAD_INPUT,
                              "%s has been put in WAL mode; run 'PRAGMA journal_mode = DELETE' on "
                              "it with sqlite3",
                              db->name);
}

static void check_identity(ebb_db *db, const char *kind) {
    check_readable(db);
    sqlite3_stmt *query =
        ebb_db_prepare(db, "SELECT * FROM pragma_application_id, pragma_user_version");
    if (!ebb_db_next(db, query))
        return;
    int version = db->version = sqlite3_column_int(query, 1);
    if (sqlite3_column_int(query, 0) != APPLICATION_ID)
        db->status = ebb_fail(&db->err, EBB_BAD_INPUT,
                              "%s is an SQLite database, but not one of ebbtide's", db->name);
    else if (version < 1 ||
             version > EBB_FORMAT_VERSION) /* each version only added to the one before */
        db->status = ebb_fail(&db->err, EBB_BAD_INPUT,
                              "%s has format version %d, and this ebbtide reads up to version %d",
                              db->name, version, EBB_FORMAT_VERSION);
    char *actual_kind = ebb_db_meta(db, "kind");
    if (!actual_kind)
        ebb_db_fail_damaged(db, "its meta table has no 'kind'");
    else if (strcmp(actual_kind, kind) != 0)
        db->status =
            ebb_fail(&db->err, EBB_BAD_INPUT, "%s holds a %s, not a %s%s", db->name, actual_kind,
                     kind, strcmp(kind, "plan") == 0 ? "; make one with 'ebbtide plan'" : "");
    free(actual_kind);
}

bool ebb_db_path_fits(const char *path) {
    enum { SQLITE_PATH_BYTES = 512 }; /* its Unix VFS's mxPathname */
    char *full = ebb_real_path(path);
    bool fits = !full || strlen(full) + sizeof "-journal" < SQLITE_PATH_BYTES;
    free(full);
    return fits;
}

void ebb_db_open(ebb_db *db, const char *path, const char *kind) {
    *db = (ebb_db){.name = path};
    open_path(db, path, SQLITE_OPEN_READONLY);
    check_identity(db, kind);
}

void ebb_db_open_memory(ebb_db *db, const char *name, void *bytes, size_t size, const char *kind) {
    *db = (ebb_db){.name = name};
    open_path(db, "", SQLITE_OPEN_READWRITE);
    if (db->status == EBB_OK)
        check(db,
              sqlite3_deserialize(db->handle, "main", bytes, (int64_t)size, (int64_t)size,
                                  SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_READONLY));
    else
        sqlite3_free(bytes);
    check_identity(db, kind);
}

void ebb_db_create(ebb_db *db, const ebb_output *out, const char *kind, const char *schema) {
    *db = (ebb_db){.name = out ? out->path : "a temporary file",
                   .version = EBB_FORMAT_VERSION,
                   .writing = true,
                   .wants_checksum = out};
    if (out && !out->is_temporary) {
        db->status = ebb_fail(&db->err, EBB_IO,
                              "cannot write %s: a database must be a regular file", out->path);
        return;
    }
    if (out)
        check(db, ebb_sqlite_open_fd(fileno(out->file), &db->handle));
    else
        open_path(db, "", SQLITE_OPEN_READWRITE);
    char *opening = ebb_format("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                               "PRAGMA application_id = %d; PRAGMA user_version = %d; BEGIN;"
                               "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);",
                               APPLICATION_ID, EBB_FORMAT_VERSION);
    ebb_db_execute(db, opening);
    free(opening);
    ebb_db_execute(db, schema);
    ebb_db_set_meta(db, "kind", kind);
}

ebb_status ebb_db_close(ebb_db *db, ebb_error *err) {
    EBB_EACH (statement, db->statements)
        sqlite3_finalize(*statement);
    free(db->statements.at);
    if (db->writing)
        ebb_db_execute(db, "COMMIT");
    if (db->wants_checksum && db->status == EBB_OK)
        check(db, ebb_checksum_write(db->handle));
    sqlite3_close(db->handle);
    if (db->status != EBB_OK)
        *err = db->err;
    return db->status;
}

sqlite3_stmt *ebb_db_prepare(ebb_db *db, const char *sql) {
    sqlite3_stmt *statement = NULL;
    if (db->status == EBB_OK)
        check(db, sqlite3_prepare_v2(db->handle, sql, -1, &statement, NULL));
    EBB_PUSH(db->statements, statement);
    return statement;
}

sqlite3_stmt *ebb_db_select(ebb_db *db, const char *sql, int64_t value) {
    sqlite3_stmt *query = ebb_db_prepare(db, sql);
    if (query)
        sqlite3_bind_int64(query, 1, value);
    return query;
}

sqlite3_stmt *ebb_db_timeline_rows(ebb_db *db, const char *table, int64_t timeline) {
    char *sql = ebb_format("SELECT * FROM %s WHERE timeline = ? ORDER BY rowid", table);
    sqlite3_stmt *rows = ebb_db_select(db, sql, timeline);
    free(sql);
    return rows;
}

bool ebb_db_has_table(ebb_db *db, const char *table) {
    sqlite3_stmt *query = ebb_db_prepare(db, "SELECT 1 FROM sqlite_master WHERE name = ?");
    ebb_db_bind_text(query, 1, table);
    return ebb_db_next(db, query);
}

void ebb_db_put(ebb_db *db, sqlite3_stmt *statement, const int64_t *values, size_t count) {
    if (db->status != EBB_OK)
        return;
    for (size_t i = 0; i < count; i++)
        sqlite3_bind_int64(statement, (int)i + 1, values[i]);
    check(db, sqlite3_step(statement));
    sqlite3_reset(statement);
}

void ebb_db_bind_text(sqlite3_stmt *statement, int parameter, const char *text) {
    if (statement)
        sqlite3_bind_text(statement, parameter, text, -1, SQLITE_STATIC);
}

bool ebb_db_next(ebb_db *db, sqlite3_stmt *query) {
    int code = db->status == EBB_OK ? sqlite3_step(query) : SQLITE_DONE;
    return check(db, code) && code == SQLITE_ROW;
}

int64_t ebb_db_number(ebb_db *db, sqlite3_stmt *query, int column, int64_t max) {
    bool integer = sqlite3_column_type(query, column) == SQLITE_INTEGER;
    int64_t value = sqlite3_column_int64(query, column);
    if (integer && value >= 0 && value <= max)
        return value;
    char *what = ebb_format("%s is out of range", sqlite3_column_name(query, column));
    ebb_db_fail_damaged(db, what);
    free(what);
    return 0;
}

uint32_t ebb_db_index(ebb_db *db, sqlite3_stmt *query, int column, size_t count) {
    return (uint32_t)ebb_db_number(db, query, column, (int64_t)count - 1);
}

uint32_t ebb_db_optional_index(ebb_db *db, sqlite3_stmt *query, int column, size_t count) {
    return sqlite3_column_type(query, column) == SQLITE_NULL
               ? EBB_NONE
               : ebb_db_index(db, query, column, count);
}

const char *ebb_db_text(sqlite3_stmt *query, int column) {
    const char *text = (const char *)sqlite3_column_text(query, column);
    if (!text && query && sqlite3_errcode(sqlite3_db_handle(query)) == SQLITE_NOMEM)
        ebb_exit_out_of_memory();
    return text ? text : "";
}

uint8_t ebb_db_enum(ebb_db *db, sqlite3_stmt *query, int column, const char *const *words,
                    uint8_t count) {
    for (uint8_t i = 0; i < count; i++)
        if (strcmp(words[i], ebb_db_text(query, column)) == 0)
            return i;
    char *what = ebb_format("%s has an unknown value", sqlite3_column_name(query, column));
    ebb_db_fail_damaged(db, what);
    free(what);
    return 0;
}

ebb_link ebb_db_link(ebb_db *db, sqlite3_stmt *query, int first) {
    ebb_link link = {.latency_ns = ebb_db_number(db, query, first + 4, INT64_MAX)};
    int known = 0;
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++) {
        link.bytes_per_s[direction] = ebb_db_number(db, query, first + direction, INT64_MAX);
        link.duplex_bytes_per_s[direction] =
            ebb_db_number(db, query, first + 2 + direction, INT64_MAX);
        known += (link.bytes_per_s[direction] > 0) + (link.duplex_bytes_per_s[direction] > 0);
    }
    if (known % 4)
        ebb_db_fail_damaged(db, "only some of the link's rates are given");
    return link;
}

void ebb_db_set_meta(ebb_db *db, const char *key, const char *value) {
    if (!value)
        return;
    sqlite3_stmt *insert = ebb_db_prepare(db, "INSERT OR REPLACE INTO meta VALUES (?, ?)");
    ebb_db_bind_text(insert, 1, key);
    ebb_db_bind_text(insert, 2, value);
    ebb_db_put(db, insert, NULL, 0);
}

char *ebb_db_meta(ebb_db *db, const char *key) {
    sqlite3_stmt *query = ebb_db_prepare(db, "SELECT value FROM meta WHERE key = ?");
    ebb_db_bind_text(query, 1, key);
    return ebb_db_next(db, query) ? ebb_format("%s", ebb_db_text(query, 0)) : NULL;
}
