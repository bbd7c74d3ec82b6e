#include "tool/store/failure_table.h"

#include <stdio.h>

void ebb_failure_table_create(ebb_db *db) {
    ebb_db_execute(db, "CREATE TABLE budget_failures (timeline INTEGER, event INTEGER,"
                       " request_bytes INTEGER, need_bytes INTEGER, budget_bytes INTEGER,"
                       " suggested_bytes INTEGER, op TEXT)");
}

void ebb_failure_save(ebb_db *db, uint32_t timeline, size_t event, const ebb_budget_failure *f) {
    if (!f->request_bytes)
        return;
    sqlite3_stmt *row = ebb_db_prepare(db, "INSERT INTO budget_failures VALUES (?,?,?,?,?,?,?)");
    ebb_db_bind_text(row, 7, f->op);
    EBB_DB_PUT(db, row, timeline, event, f->request_bytes, f->need_bytes, f->budget_bytes,
               f->suggested_bytes);
}

void ebb_failure_load(ebb_db *db, int64_t timeline, ebb_trace *trace) {
    if (!ebb_db_has_table(db, "budget_failures"))
        return;
    sqlite3_stmt *row = ebb_db_timeline_rows(db, "budget_failures", timeline);
    if (!ebb_db_next(db, row))
        return;
    trace->failure_event = ebb_db_index(db, row, 1, trace->events.count + 1);
    trace->failure = (ebb_budget_failure){
        ebb_db_number(db, row, 2, EBB_MAX_ADDRESS), ebb_db_number(db, row, 3, EBB_MAX_ADDRESS),
        ebb_db_number(db, row, 4, INT64_MAX),
        .suggested_bytes = ebb_db_number(db, row, 5, EBB_MAX_ADDRESS)};
    snprintf(trace->failure.op, sizeof trace->failure.op, "%s", ebb_db_text(row, 6));
}
