#include "tool/store/gpu_tables.h"

#include "tool/trace/upgrade_old_inductor_traces.h"

static const char schema[] =
    "CREATE TABLE gpus (timeline INTEGER PRIMARY KEY, name INTEGER, complete INTEGER);"
    "CREATE TABLE activities (timeline INTEGER, name INTEGER, stream INTEGER, start_ns INTEGER,"
    " end_ns INTEGER, size_bytes INTEGER, op INTEGER, kind TEXT);"
    "CREATE TABLE ranges (timeline INTEGER, name INTEGER, thread INTEGER, begin_ns INTEGER,"
    " end_ns INTEGER);"
    "CREATE TABLE usage (timeline INTEGER, time_ns INTEGER, pool_bytes INTEGER,"
    " driver_bytes INTEGER, used_bytes INTEGER);"
    "CREATE TABLE hits (timeline INTEGER, op INTEGER, block INTEGER);"
    "CREATE TABLE holds (timeline INTEGER, block INTEGER, reason TEXT);"
    "CREATE TABLE notes (timeline INTEGER, is_gap INTEGER, text TEXT);"
    "CREATE VIEW kernels AS SELECT a.timeline, n.text AS name, stream, start_ns, end_ns, op"
    " FROM activities a JOIN names n ON n.timeline = a.timeline AND n.id = a.name"
    " WHERE kind = 'kernel';"
    "CREATE VIEW gaps AS SELECT timeline, text FROM notes WHERE is_gap;";

void ebb_gpu_tables_open(ebb_trace_writer *writer) {
    ebb_db *db = &writer->db;
    ebb_db_execute(db, schema);
    writer->work = ebb_db_prepare(
        db, "INSERT INTO activities VALUES (?,?,?,?,?,?,nullif(?, " EBB_SQL_NONE "),?)");
    writer->range = ebb_db_prepare(db, "INSERT INTO ranges VALUES (?,?,?,?,?)");
    writer->usage = ebb_db_prepare(db, "INSERT INTO usage VALUES (?,?,?,?,?)");
    writer->scan_hit =
        ebb_db_prepare(db, "INSERT INTO hits VALUES (?,?,nullif(?, " EBB_SQL_NONE "))");
    writer->no_swap = ebb_db_prepare(db, "INSERT INTO holds VALUES (?,?,?)");
    writer->note = ebb_db_prepare(db, "INSERT INTO notes VALUES (?,?,?)");
}

void ebb_write_gpu(ebb_trace_writer *writer, uint32_t timeline, uint32_t name, bool complete) {
    EBB_DB_PUT(&writer->db, ebb_db_prepare(&writer->db, "INSERT INTO gpus VALUES (?,?,?)"),
               timeline, name, complete);
}

void ebb_write_work(ebb_trace_writer *writer, uint32_t timeline, const ebb_gpu_work *work) {
    ebb_db_bind_text(writer->work, 8, ebb_work_names[work->kind]);
    EBB_DB_PUT(&writer->db, writer->work, timeline, work->name, work->stream, work->start_ns,
               work->end_ns, work->size_bytes, work->op);
}

void ebb_write_range(ebb_trace_writer *writer, uint32_t timeline, const ebb_gpu_range *range) {
    EBB_DB_PUT(&writer->db, writer->range, timeline, range->name, range->thread, range->begin_ns,
               range->end_ns);
}

void ebb_write_usage(ebb_trace_writer *writer, uint32_t timeline, const ebb_gpu_usage *usage) {
    EBB_DB_PUT(&writer->db, writer->usage, timeline, usage->time_ns, usage->pool_bytes,
               usage->driver_bytes, usage->used_bytes);
}

void ebb_write_hit(ebb_trace_writer *writer, uint32_t timeline, ebb_scan_hit scan_hit) {
    EBB_DB_PUT(&writer->db, writer->scan_hit, timeline, scan_hit.op, scan_hit.block);
}

void ebb_write_no_swap_reason(ebb_trace_writer *writer, uint32_t timeline, uint32_t block,
                              unsigned reason) {
    ebb_db_bind_text(writer->no_swap, 3, ebb_no_swap_names[reason]);
    EBB_DB_PUT(&writer->db, writer->no_swap, timeline, block);
}

void ebb_write_note(ebb_trace_writer *writer, uint32_t timeline, const char *text, bool is_gap) {
    ebb_db_bind_text(writer->note, 3, text);
    EBB_DB_PUT(&writer->db, writer->note, timeline, is_gap);
}

void ebb_gpu_save(ebb_trace_writer *writer, uint32_t timeline, const ebb_trace *trace) {
    const ebb_gpu_trace *gpu = &trace->gpu;
    ebb_write_gpu(writer, timeline, gpu->name, gpu->complete);
    EBB_EACH (work, gpu->work)
        ebb_write_work(writer, timeline, work);
    EBB_EACH (range, gpu->ranges)
        ebb_write_range(writer, timeline, range);
    EBB_EACH (usage, gpu->usage)
        ebb_write_usage(writer, timeline, usage);
    EBB_EACH (scan_hit, gpu->hits)
        ebb_write_hit(writer, timeline, *scan_hit);
    EBB_EACH (note, gpu->notes)
        ebb_write_note(writer, timeline, ebb_name(&trace->names, note->text), note->is_gap);
}

void ebb_no_swap_reasons_save(ebb_trace_writer *writer, uint32_t timeline, const ebb_trace *trace) {
    for (uint32_t block = 0; block < trace->blocks.count; block++)
        for (unsigned reason = 0; reason < EBB_NO_SWAP_REASONS; reason++)
            if (trace->blocks.at[block].no_swap_reasons >> reason & 1)
                ebb_write_no_swap_reason(writer, timeline, block, reason);
}

static int64_t time_at(ebb_db *db, sqlite3_stmt *row, int column, int64_t min_ns) {
    int64_t time_ns = ebb_db_number(db, row, column, EBB_MAX_TIME_NS);
    if (time_ns < min_ns)
        ebb_db_fail_damaged(db, "an activity or a range ends before it begins");
    return time_ns;
}

static void load_activities_and_ranges(ebb_db *db, int64_t timeline, ebb_trace *trace) {
    size_t names = trace->names.starts.count;
    for (sqlite3_stmt *row = ebb_db_timeline_rows(db, "activities", timeline);
         ebb_db_next(db, row);) {
        int64_t start_ns = time_at(db, row, 3, 0);
        EBB_PUSH(trace->gpu.work,
                 {start_ns, time_at(db, row, 4, start_ns),
                  ebb_db_number(db, row, 5, EBB_MAX_BLOCK_BYTES), ebb_db_index(db, row, 1, names),
                  (uint32_t)ebb_db_number(db, row, 2, UINT32_MAX),
                  ebb_db_optional_index(db, row, 6, trace->counts[EBB_EVENT_OP]),
                  ebb_db_enum(db, row, 7, ebb_work_names, EBB_WORK_KINDS)});
    }
    for (sqlite3_stmt *row = ebb_db_timeline_rows(db, "ranges", timeline); ebb_db_next(db, row);) {
        int64_t begin_ns = time_at(db, row, 3, 0);
        EBB_PUSH(trace->gpu.ranges,
                 {begin_ns, time_at(db, row, 4, begin_ns), ebb_db_index(db, row, 1, names),
                  (uint32_t)ebb_db_number(db, row, 2, UINT32_MAX)});
    }
}

void ebb_gpu_load(ebb_db *db, int64_t timeline, ebb_trace *trace) {
    ebb_gpu_trace *gpu = &trace->gpu;
    sqlite3_stmt *row = ebb_db_timeline_rows(db, "gpus", timeline);
    if (!ebb_db_next(db, row)) {
        ebb_db_fail_damaged(db, "its GPU is missing");
        return;
    }
    gpu->name = ebb_db_index(db, row, 1, trace->names.starts.count);
    gpu->complete = ebb_db_number(db, row, 2, 1);
    load_activities_and_ranges(db, timeline, trace);
    for (row = ebb_db_timeline_rows(db, "usage", timeline); ebb_db_next(db, row);)
        EBB_PUSH(gpu->usage,
                 {time_at(db, row, 1, 0), ebb_db_number(db, row, 2, INT64_MAX),
                  ebb_db_number(db, row, 3, INT64_MAX), ebb_db_number(db, row, 4, INT64_MAX)});
    for (row = ebb_db_timeline_rows(db, "hits", timeline); ebb_db_next(db, row);)
        EBB_PUSH(gpu->hits, {ebb_db_index(db, row, 1, trace->counts[EBB_EVENT_OP]),
                             ebb_db_optional_index(db, row, 2, trace->blocks.count)});
    for (row = ebb_db_timeline_rows(db, "notes", timeline); ebb_db_next(db, row);)
        EBB_PUSH(gpu->notes,
                 {ebb_names_add(&trace->names, ebb_db_text(row, 2)), ebb_db_number(db, row, 1, 1)});
    if (db->status == EBB_OK && db->version < 3)
        ebb_trace_migrate_inductor(trace);
}

void ebb_no_swap_reasons_load(ebb_db *db, int64_t timeline, ebb_trace *trace) {
    for (sqlite3_stmt *row = ebb_db_timeline_rows(db, "holds", timeline); ebb_db_next(db, row);) {
        uint32_t block = ebb_db_index(db, row, 1, trace->blocks.count);
        uint8_t reason = ebb_db_enum(db, row, 2, ebb_no_swap_names, EBB_NO_SWAP_REASONS);
        if (db->status == EBB_OK)
            trace->blocks.at[block].no_swap_reasons |= (uint8_t)(1 << reason);
    }
}

ebb_ordinals ebb_gpus_of_process(ebb_db *db, int64_t pid) {
    enum { MINOR_USE_RATIO = 16 };
    ebb_ordinals ordinals = {0};
    sqlite3_stmt *row = ebb_db_select(
        db,
        "SELECT device, id, (SELECT total(size_bytes) FROM blocks WHERE timeline = t.id) AS bytes"
        " FROM timelines t WHERE pid = ? AND source = 'cuda' AND bytes > 0 GROUP BY device"
        " ORDER BY bytes DESC, device LIMIT 256",
        pid);
    for (double max_bytes = 0; ebb_db_next(db, row);) {
        double bytes = sqlite3_column_double(row, 2);
        max_bytes = EBB_MAX(max_bytes, bytes);
        if (bytes * MINOR_USE_RATIO >= max_bytes ||
            ebb_db_next(db, ebb_db_select(db,
                                          "SELECT 1 FROM events WHERE timeline = ? AND kind = 6"
                                          " LIMIT 1 OFFSET 2",
                                          sqlite3_column_int64(row, 1))))
            EBB_PUSH(ordinals, ebb_db_index(db, row, 0, EBB_HOST_ORDINAL));
    }
    return ordinals;
}
