#include "tool/store/paging_table.h"

void ebb_paging_table_open(ebb_trace_writer *writer) {
    ebb_db_execute(&writer->db,
                   "CREATE TABLE paging (timeline INTEGER, begin_ns INTEGER, end_ns INTEGER)");
    writer->paging = ebb_db_prepare(&writer->db, "INSERT INTO paging VALUES (?,?,?)");
}

void ebb_write_paging(ebb_trace_writer *writer, uint32_t timeline, ebb_paging_wait wait) {
    EBB_DB_PUT(&writer->db, writer->paging, timeline, wait.begin_ns, wait.end_ns);
}

void ebb_paging_load(ebb_db *db, int64_t timeline, ebb_trace *trace) {
    if (!ebb_db_has_table(db, "paging"))
        return; /* format 1 */
    EBB_VEC(ebb_paging_wait) waits = {0};
    for (sqlite3_stmt *row = ebb_db_timeline_rows(db, "paging", timeline); ebb_db_next(db, row);)
        EBB_PUSH(waits, {ebb_db_number(db, row, 1, EBB_MAX_TIME_NS),
                         ebb_db_number(db, row, 2, EBB_MAX_TIME_NS)});
    if (db->status == EBB_OK)
        ebb_trace_remove_paging_time(trace, waits.at, waits.count);
    free(waits.at);
}
