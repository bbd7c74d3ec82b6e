#include "tool/store/allocator_tables.h"

void ebb_history_tables_create(ebb_db *db) {
    ebb_db_execute(
        db, "CREATE TABLE histories (timeline INTEGER PRIMARY KEY, inherited_blocks INTEGER,"
            " inherited_changes INTEGER, capacity_bytes INTEGER, records INTEGER,"
            " host_records INTEGER, settings TEXT);"
            "CREATE TABLE spots (timeline INTEGER, block INTEGER, address INTEGER,"
            " held_bytes INTEGER);"
            "CREATE TABLE phases (timeline INTEGER, first_block INTEGER, phase TEXT);"
            "CREATE TABLE pool (timeline INTEGER, event INTEGER, stream INTEGER, address INTEGER,"
            " size_bytes INTEGER, device_free_bytes INTEGER, site INTEGER, private_pool INTEGER,"
            " kind TEXT);"
            "CREATE TABLE steps (timeline INTEGER, begin_ns INTEGER, end_ns INTEGER);");
}

void ebb_history_save(ebb_db *db, uint32_t timeline, const ebb_trace *trace) {
    const ebb_allocator_history *history = &trace->history;
    sqlite3_stmt *row = ebb_db_prepare(db, "INSERT INTO histories VALUES (?,?,?,?,?,?,?)");
    ebb_db_bind_text(row, 7, history->settings);
    EBB_DB_PUT(db, row, timeline, history->initial_blocks, history->initial_changes,
               history->capacity_bytes, history->records, history->host_records);
    row = ebb_db_prepare(db, "INSERT INTO spots VALUES (?,?,?,?)");
    EBB_EACH (location, history->locations)
        EBB_DB_PUT(db, row, timeline, location - history->locations.at, location->address,
                   location->held_bytes);
    row = ebb_db_prepare(db, "INSERT INTO phases VALUES (?,?,?)");
    EBB_EACH (block, trace->blocks)
        if (block == trace->blocks.at || block->phase != block[-1].phase) {
            ebb_db_bind_text(row, 3, ebb_phase_names[block->phase]);
            EBB_DB_PUT(db, row, timeline, block - trace->blocks.at);
        }
    row = ebb_db_prepare(
        db, "INSERT INTO pool VALUES (?,?,?,?,?,nullif(?, -1),nullif(?, " EBB_SQL_NONE "),?,?)");
    EBB_EACH (change, history->changes) {
        ebb_db_bind_text(row, 9, ebb_pool_names[change->kind]);
        EBB_DB_PUT(db, row, timeline, change->event, change->stream, change->address,
                   change->size_bytes, change->device_free_bytes, change->site,
                   change->private_pool);
    }
    row = ebb_db_prepare(db, "INSERT INTO steps VALUES (?,?,?)");
    EBB_EACH (step, history->steps)
        EBB_DB_PUT(db, row, timeline, step->begin_ns, step->end_ns);
}

/* A row applies from its block up to the next row's. */
static void load_phases(ebb_db *db, int64_t timeline, ebb_trace *trace) {
    sqlite3_stmt *row = ebb_db_timeline_rows(db, "phases", timeline);
    uint8_t phase = EBB_PHASE_UNKNOWN;
    for (size_t block = 0; block < trace->blocks.count;) {
        bool more = ebb_db_next(db, row);
        size_t end = more ? ebb_db_index(db, row, 1, trace->blocks.count) : trace->blocks.count;
        for (; block < end; block++)
            trace->blocks.at[block].phase = phase;
        phase = more ? ebb_db_enum(db, row, 2, ebb_phase_names, EBB_PHASES) : phase;
    }
}

void ebb_history_load(ebb_db *db, int64_t timeline, ebb_trace *trace) {
    ebb_allocator_history *history = &trace->history;
    sqlite3_stmt *row = ebb_db_timeline_rows(db, "histories", timeline);
    if (!ebb_db_next(db, row)) {
        ebb_db_fail_damaged(db, "its history is missing");
        return;
    }
    history->initial_blocks = ebb_db_number(db, row, 1, INT64_MAX);
    history->initial_changes = ebb_db_number(db, row, 2, INT64_MAX);
    history->capacity_bytes = ebb_db_number(db, row, 3, EBB_MAX_BLOCK_BYTES);
    history->records = ebb_db_number(db, row, 4, INT64_MAX);
    history->host_records = ebb_db_number(db, row, 5, INT64_MAX);
    if (sqlite3_column_type(row, 6) != SQLITE_NULL)
        history->settings = ebb_format("%s", ebb_db_text(row, 6));
    for (row = ebb_db_timeline_rows(db, "spots", timeline); ebb_db_next(db, row);)
        EBB_PUSH(history->locations,
                 {ebb_db_number(db, row, 2, INT64_MAX), ebb_db_number(db, row, 3, INT64_MAX)});
    load_phases(db, timeline, trace);
    for (row = ebb_db_timeline_rows(db, "pool", timeline); ebb_db_next(db, row);)
        EBB_PUSH(
            history->changes,
            {ebb_db_number(db, row, 3, INT64_MAX), ebb_db_number(db, row, 4, INT64_MAX),
             sqlite3_column_type(row, 5) == SQLITE_NULL ? -1 : ebb_db_number(db, row, 5, INT64_MAX),
             ebb_db_index(db, row, 1, trace->events.count + 1), ebb_db_index(db, row, 2, EBB_NONE),
             ebb_db_optional_index(db, row, 6, trace->names.starts.count),
             ebb_db_enum(db, row, 8, ebb_pool_names, EBB_POOL_KINDS),
             (uint16_t)ebb_db_number(db, row, 7, UINT16_MAX)});
    for (row = ebb_db_timeline_rows(db, "steps", timeline); ebb_db_next(db, row);)
        EBB_PUSH(history->steps, {ebb_db_number(db, row, 1, EBB_MAX_TIME_NS),
                                  ebb_db_number(db, row, 2, EBB_MAX_TIME_NS)});
    ebb_error err;
    if (db->status == EBB_OK && ebb_check_history(trace, &err) != EBB_OK)
        ebb_db_fail_damaged(db, err.message);
}
