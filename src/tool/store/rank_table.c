#include "tool/store/rank_table.h"

#include <string.h>

void ebb_rank_table_open(ebb_trace_writer *writer) {
    ebb_db_execute(&writer->db,
                   "CREATE TABLE ranks (timeline INTEGER PRIMARY KEY, host TEXT, rank INTEGER,"
                   " local_rank INTEGER, ranks INTEGER, local_ranks INTEGER)");
    writer->rank =
        ebb_db_prepare(&writer->db, "INSERT INTO ranks VALUES (?1, ?7, CASE WHEN ?2 THEN ?3 END,"
                                    " CASE WHEN ?2 THEN ?4 END, nullif(?5, 0), nullif(?6, 0))");
}

void ebb_write_rank(ebb_trace_writer *writer, uint32_t timeline, const ebb_rank *rank) {
    if (!rank->known && !rank->host[0])
        return;
    ebb_db_bind_text(writer->rank, 7, rank->host);
    EBB_DB_PUT(&writer->db, writer->rank, timeline, rank->known, rank->number, rank->local_number,
               rank->count, rank->local_count);
}

static uint32_t number_at(ebb_db *db, sqlite3_stmt *row, int column) {
    uint32_t number = ebb_db_optional_index(db, row, column, EBB_MAX_RANK + 1);
    return number == EBB_NONE ? 0 : number;
}

ebb_rank ebb_rank_load(ebb_db *db, int64_t timeline) {
    sqlite3_stmt *row =
        ebb_db_has_table(db, "ranks") ? ebb_db_timeline_rows(db, "ranks", timeline) : NULL;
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

typedef struct {
    int64_t timeline, pid;
    ebb_rank rank;
} process;

typedef EBB_VEC(process) processes;

/* The processes whose timelines have the same source as the best one. The job size must match too,
 * because the process that starts the ranks may itself be a task of an outer launcher. */
static processes list_processes(ebb_db *db, ebb_trace_filter filter) {
    processes all = {0};
    char source[16] = "";
    sqlite3_stmt *row = ebb_select_timelines(db, "SELECT id, pid, source," EBB_FILTER_SQL, filter);
    while (ebb_db_next(db, row)) {
        process p = {sqlite3_column_int64(row, 0), ebb_db_number(db, row, 1, INT64_MAX),
                     ebb_rank_load(db, sqlite3_column_int64(row, 0))};
        if (!all.count)
            snprintf(source, sizeof source, "%s", ebb_db_text(row, 2));
        bool wanted =
            !all.count || (strcmp(source, ebb_db_text(row, 2)) == 0 &&
                           sqlite3_column_double(row, 3) > 0 && p.rank.count == all.at->rank.count);
        EBB_EACH (other, all)
            wanted &= other->pid != p.pid;
        if (wanted)
            EBB_PUSH(all, p);
    }
    return all;
}

/* Whether both marked steps and overlapped in time, unlike a data loader's worker or a later
 * program. */
static bool trained_concurrently(ebb_db *db, const process *a, const process *b) {
    sqlite3_stmt *query = ebb_db_select(
        db,
        "SELECT count(*) = 2 AND max(first_ns) < min(last_ns) FROM (SELECT min(time_ns) AS "
        "first_ns,"
        " max(time_ns) AS last_ns FROM events WHERE timeline IN (?1, ?2) GROUP BY timeline"
        " HAVING total(kind = 6))",
        a->timeline);
    if (query)
        sqlite3_bind_int64(query, 2, b->timeline);
    return ebb_db_next(db, query) && sqlite3_column_int(query, 0);
}

ebb_pids ebb_pids_of_ranks(ebb_db *db, ebb_trace_filter filter) {
    processes all = list_processes(db, filter);
    ebb_pids pids = {0};
    EBB_EACH (p, all) {
        const process *first = all.at;
        while (first->rank.number != p->rank.number)
            first++;
        if ((filter.every_rank || !pids.count) && ebb_rank_is_listed(filter.ranks, &p->rank) &&
            (first == p || trained_concurrently(db, first, p)))
            EBB_PUSH(pids, p->pid);
    }
    if (!all.count)
        EBB_PUSH(pids, filter.pid);
    free(all.at);
    return pids;
}
