#include "tool/store/pause_tables.h"

#define MAX_STEPS (INT64_C(1) << 48)

void ebb_pause_tables_create(ebb_db *db) {
    ebb_db_execute(db, "CREATE TABLE pauses (timeline INTEGER, begin_ns INTEGER, end_ns INTEGER,"
                       " begin_event INTEGER, end_event INTEGER, steps INTEGER);"
                       "CREATE TABLE unseen (timeline INTEGER, block INTEGER, size_bytes INTEGER,"
                       " count INTEGER)");
}

void ebb_pauses_save(ebb_db *db, uint32_t timeline, const ebb_pauses *pauses) {
    if (!pauses->list.count)
        return;
    sqlite3_stmt *insert =
        ebb_db_prepare(db, "INSERT INTO pauses VALUES (?,?,nullif(?, -1),?,?,?)");
    EBB_EACH (pause, pauses->list)
        EBB_DB_PUT(db, insert, timeline, pause->begin_ns, pause->end_ns, pause->begin, pause->end,
                   pause->steps);
    insert = ebb_db_prepare(db, "INSERT INTO unseen VALUES (?,?,?,?)");
    EBB_EACH (unseen, pauses->allocations)
        EBB_DB_PUT(db, insert, timeline, unseen->block, unseen->size_bytes, unseen->count);
}

static ebb_pause read_pause(ebb_db *db, sqlite3_stmt *row, const ebb_trace *trace) {
    bool ended = sqlite3_column_type(row, 2) != SQLITE_NULL;
    return (ebb_pause){ebb_db_number(db, row, 1, EBB_MAX_TIME_NS),
                       ended ? ebb_db_number(db, row, 2, EBB_MAX_TIME_NS) : -1,
                       ebb_db_index(db, row, 3, trace->events.count + 1),
                       ebb_db_index(db, row, 4, trace->events.count + 1),
                       .steps = ebb_db_number(db, row, 5, MAX_STEPS)};
}

void ebb_pauses_load(ebb_db *db, int64_t timeline, ebb_trace *trace) {
    if (!ebb_db_has_table(db, "pauses"))
        return;
    ebb_pauses *pauses = &trace->pauses;
    ebb_pause last = {0};
    for (sqlite3_stmt *row = ebb_db_timeline_rows(db, "pauses", timeline); ebb_db_next(db, row);) {
        ebb_pause pause = read_pause(db, row, trace);
        if (pause.begin < last.end || pause.end < pause.begin || last.end_ns < 0 ||
            pause.begin_ns < last.end_ns || (pause.end_ns >= 0 && pause.end_ns < pause.begin_ns) ||
            ebb_skipped_steps(pauses, SIZE_MAX) > MAX_STEPS)
            ebb_db_fail_damaged(db, "its pauses are out of order");
        ebb_pauses_add(pauses, last = pause);
    }
    for (sqlite3_stmt *row = ebb_db_timeline_rows(db, "unseen", timeline); ebb_db_next(db, row);)
        EBB_PUSH(pauses->allocations, {ebb_db_index(db, row, 1, trace->blocks.count + 1),
                                       ebb_db_number(db, row, 2, EBB_MAX_BLOCK_BYTES),
                                       ebb_db_number(db, row, 3, INT64_MAX)});
}
