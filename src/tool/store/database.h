/* A SQLite connection to a trace or plan file, with range-checked column readers. It keeps the
 * first failure: later calls do nothing, and ebb_db_close reports it. */
#ifndef EBB_TOOL_STORE_DATABASE_H
#define EBB_TOOL_STORE_DATABASE_H

#include "base/alloc.h"
#include "base/atomic_output.h"
#include "base/link_speed.h"

#include <sqlite3.h>

#define EBB_FORMAT_VERSION 5
#define EBB_SQLITE_MAGIC "SQLite format 3"

typedef struct {
    sqlite3 *handle;
    const char *name; /* borrowed; for messages */
    EBB_VEC(sqlite3_stmt *) statements;
    int version;
    bool writing, wants_checksum;
    ebb_status status;
    ebb_error err;
} ebb_db;

/* Open for reading, from a path or from bytes that came from sqlite3_malloc64 and are freed on
 * close. `kind` is what the file must hold: "trace" or "plan". */
void ebb_db_open(ebb_db *db, const char *path, const char *kind);
void ebb_db_open_memory(ebb_db *db, const char *name, void *bytes, size_t size, const char *kind);

/* Whether the path is short enough for ebb_db_open. SQLite's limit is far below the system's. */
bool ebb_db_path_fits(const char *path);

/* Creates a database in the output file, or a temporary one if `out` is NULL. */
void ebb_db_create(ebb_db *db, const ebb_output *out, const char *kind, const char *schema);

/* Commits any writes, closes the connection and returns its first failure. */
ebb_status ebb_db_close(ebb_db *db, ebb_error *err);

/* The statement belongs to the connection. NULL after a failure. */
sqlite3_stmt *ebb_db_prepare(ebb_db *db, const char *sql);

/* Prepares a query whose first parameter is an integer. */
sqlite3_stmt *ebb_db_select(ebb_db *db, const char *sql, int64_t value);

/* Prepares a query for one timeline's rows of a table, whose first column is the timeline. */
sqlite3_stmt *ebb_db_timeline_rows(ebb_db *db, const char *table, int64_t timeline);

/* Whether the file has this table, which an older one may lack. */
bool ebb_db_has_table(ebb_db *db, const char *table);

/* Runs statements that return nothing. */
void ebb_db_execute(ebb_db *db, const char *sql);

/* Binds the first parameters to integers and runs a statement that returns nothing. */
void ebb_db_put(ebb_db *db, sqlite3_stmt *statement, const int64_t *values, size_t count);
#define EBB_DB_PUT(db, statement, ...)                                                             \
    ebb_db_put(db, statement, (const int64_t[]){__VA_ARGS__},                                      \
               sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

/* Binds a parameter, counted from 1, for the next ebb_db_put. Borrows text, which may be NULL. */
void ebb_db_bind_text(sqlite3_stmt *statement, int parameter, const char *text);

bool ebb_db_next(ebb_db *db, sqlite3_stmt *query);

/* A column that must be an integer in [0, max]. */
int64_t ebb_db_number(ebb_db *db, sqlite3_stmt *query, int column, int64_t max);

#define EBB_SQL_NONE "4294967295" /* EBB_NONE, which is stored as NULL */

/* A column that must be below `count`. The second returns EBB_NONE for NULL. */
uint32_t ebb_db_index(ebb_db *db, sqlite3_stmt *query, int column, size_t count);
uint32_t ebb_db_optional_index(ebb_db *db, sqlite3_stmt *query, int column, size_t count);

const char *ebb_db_text(sqlite3_stmt *query, int column); /* "" for NULL */

/* A column that must be one of `count` strings. Returns its index. */
uint8_t ebb_db_enum(ebb_db *db, sqlite3_stmt *query, int column, const char *const *words,
                    uint8_t count);

/* Five columns from `first`: the four rates and the latency. */
#define EBB_LINK_COLUMNS                                                                           \
    "out_bytes_per_s, in_bytes_per_s, duplex_out_bytes_per_s, duplex_in_bytes_per_s, latency_ns"
#define EBB_LINK_VALUES(link)                                                                      \
    (link).bytes_per_s[EBB_OUT], (link).bytes_per_s[EBB_IN], (link).duplex_bytes_per_s[EBB_OUT],   \
        (link).duplex_bytes_per_s[EBB_IN], (link).latency_ns
ebb_link ebb_db_link(ebb_db *db, sqlite3_stmt *query, int first);

void ebb_db_set_meta(ebb_db *db, const char *key, const char *value);
char *ebb_db_meta(ebb_db *db, const char *key); /* NULL if absent; release with free */

/* Records that the file's contents are invalid. */
void ebb_db_fail_damaged(ebb_db *db, const char *what);

#endif
