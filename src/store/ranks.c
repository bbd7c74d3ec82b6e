#include "store/ranks.h"

void ebb_rank_table_open(ebb_writer *writer) {
    ebb_db_execute(&writer->db,
                   "CREATE TABLE ranks (timeline INTEGER PRIMARY KEY, host TEXT, rank INTEGER,"
                   " local_rank INTEGER, ranks INTEGER, local_ranks INTEGER)");
    writer->rank =
        ebb_db_prepare(&writer->db, "INSERT INTO ranks VALUES (?1, ?7, CASE WHEN ?2 THEN ?3 END,"
                                    " CASE WHEN ?2 THEN ?4 END, nullif(?5, 0), nullif(?6, 0))");
}

void ebb_write_rank(ebb_writer *writer, uint32_t timeline, const ebb_rank *rank) {
    if (!rank->known && !rank->host[0])
        return;
    ebb_db_bind_text(writer->rank, 7, rank->host);
    EBB_DB_PUT(&writer->db, writer->rank, timeline, rank->known, rank->number, rank->local_number,
               rank->count, rank->local_count);
}

static uint32_t number_at(ebb_db *db, sqlite3_stmt *row, int column) {
    uint32_t number = ebb_db_optional(db, row, column, EBB_MAX_RANK + 1);
    return number == EBB_NONE ? 0 : number;
}

ebb_rank ebb_rank_load(ebb_db *db, int64_t timeline) {
    sqlite3_stmt *row = ebb_db_has(db, "ranks") ? ebb_db_rows(db, "ranks", timeline) : NULL;
    if (!row || !ebb_db_next(db, row))
        return (ebb_rank){0};
    ebb_rank rank = {sqlite3_column_type(row, 2) != SQLITE_NULL,
                     number_at(db, row, 2),
                     number_at(db, row, 3),
                     number_at(db, row, 4),
                     number_at(db, row, 5),
                     ""};
    snprintf(rank.host, sizeof rank.host, "%s", ebb_db_text(row, 1));
    return rank;
}
