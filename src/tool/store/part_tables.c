#include "tool/store/part_tables.h"

#include "tool/steps/cycle.h"

#include <inttypes.h>
#include <string.h>

#define MAX_TICKS (INT64_C(2) * EBB_MAX_BUFFER_COPIES * EBB_MAX_EVENTS)

char *ebb_with_part_prefix(uint32_t part, const char *sql) {
    char *prefix = part ? ebb_format("part%" PRIu32 "_", part) : ebb_format("%s", "");
    char *text = ebb_format("%s", sql);
    for (char *at; (at = strchr(text, '@'));) {
        char *longer = ebb_format("%.*s%s%s", (int)(at - text), text, prefix, at + 1);
        free(text);
        text = longer;
    }
    free(prefix);
    return text;
}

sqlite3_stmt *ebb_part_prepare(ebb_db *db, uint32_t part, const char *sql) {
    char *text = ebb_with_part_prefix(part, sql);
    sqlite3_stmt *statement = ebb_db_prepare(db, text);
    free(text);
    return statement;
}

uint32_t ebb_db_position(ebb_db *db, sqlite3_stmt *query, int column) {
    return (uint32_t)ebb_db_number(db, query, column, MAX_TICKS);
}

sqlite3_stmt *ebb_part_only_row(ebb_db *db, uint32_t part, const char *sql) {
    sqlite3_stmt *query = ebb_part_prepare(db, part, sql);
    if (ebb_db_next(db, query))
        return query;
    ebb_db_fail_damaged(db, "a table is empty");
    return NULL;
}
