/* Helpers for the tables of one part of a saved plan. In their SQL, an @ stands for the prefix of
 * the part's table names. */
#ifndef EBB_TOOL_STORE_PART_TABLES_H
#define EBB_TOOL_STORE_PART_TABLES_H

#include "tool/store/database.h"

#define EBB_MAX_PLAN_BYTES (INT64_C(1) << 60)

char *ebb_with_part_prefix(uint32_t part, const char *sql); /* release with free */
sqlite3_stmt *ebb_part_prepare(ebb_db *db, uint32_t part, const char *sql);

/* A query that is at its first row, or NULL after a failure. */
sqlite3_stmt *ebb_part_only_row(ebb_db *db, uint32_t part, const char *sql);

/* A column that holds a tick, or the number of an op or a block. */
uint32_t ebb_db_position(ebb_db *db, sqlite3_stmt *query, int column);

#endif
