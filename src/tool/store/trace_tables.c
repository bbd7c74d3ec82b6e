#include "tool/store/trace_tables.h"

#include "tool/store/allocator_tables.h"
#include "tool/store/failure_table.h"
#include "tool/store/gpu_tables.h"
#include "tool/store/paging_table.h"
#include "tool/store/pause_tables.h"
#include "tool/store/rank_table.h"
#include "tool/trace/time_correction.h"

#include <inttypes.h>
#include <string.h>

static const char schema[] =
    "CREATE TABLE timelines (id INTEGER PRIMARY KEY, pid INTEGER, device INTEGER,"
    " alignment_bytes INTEGER, page_bytes INTEGER, lost_events INTEGER,"
    " out_bytes_per_s INTEGER, in_bytes_per_s INTEGER, duplex_out_bytes_per_s INTEGER,"
    " duplex_in_bytes_per_s INTEGER, latency_ns INTEGER, source TEXT, has_recipes INTEGER);"
    "CREATE TABLE names (timeline INTEGER, id INTEGER, text TEXT,"
    " PRIMARY KEY (timeline, id)) WITHOUT ROWID;"
    "CREATE TABLE blocks (timeline INTEGER, id INTEGER, size_bytes INTEGER, label TEXT,"
    " stream INTEGER, site INTEGER, PRIMARY KEY (timeline, id)) WITHOUT ROWID;"
    "CREATE TABLE events (id INTEGER PRIMARY KEY, timeline INTEGER, time_ns INTEGER,"
    " thread INTEGER, kind INTEGER, subject INTEGER, flags INTEGER);"
    "CREATE VIEW lives AS SELECT b.timeline, b.id AS block, b.size_bytes,"
    " min(e.time_ns) AS born_ns, max(CASE e.kind WHEN 1 THEN e.time_ns END) AS died_ns"
    " FROM events e JOIN blocks b ON b.timeline = e.timeline AND b.id = e.subject"
    " WHERE e.kind <= 1 GROUP BY b.timeline, b.id;"
    "CREATE VIEW ops AS SELECT o.timeline, o.thread, n.text AS name, o.time_ns AS begin_ns, end_ns,"
    " row_number() OVER (PARTITION BY o.timeline ORDER BY o.id) - 1 AS op"
    " FROM (SELECT *, lead(time_ns) OVER (PARTITION BY timeline, thread ORDER BY id) AS end_ns"
    " FROM events WHERE kind IN (4, 5)) o"
    " JOIN names n ON n.timeline = o.timeline AND n.id = o.subject WHERE o.kind = 4;"
    "CREATE VIEW loads AS SELECT e.timeline, e.time_ns, sum(b.size_bytes * (1 - 2 * e.kind))"
    " OVER (PARTITION BY e.timeline ORDER BY e.id) AS load_bytes"
    " FROM events e JOIN blocks b ON b.timeline = e.timeline AND b.id = e.subject"
    " WHERE e.kind <= 1;";

void ebb_trace_writer_open(ebb_trace_writer *writer, const ebb_output *out) {
    ebb_db *db = &writer->db;
    ebb_db_create(db, out, "trace", schema);
    writer->timeline =
        ebb_db_prepare(db, "INSERT INTO timelines VALUES (?,?,?,?,?,?,?,?,?,?,?,?13,?12)");
    writer->name = ebb_db_prepare(db, "INSERT INTO names VALUES (?,?,?)");
    writer->block = ebb_db_prepare(
        db, "INSERT INTO blocks VALUES (?1,?2,?3,?6,?4,nullif(?5, " EBB_SQL_NONE "))");
    ebb_gpu_tables_open(writer);
    ebb_paging_table_open(writer);
    ebb_rank_table_open(writer);
    ebb_pause_tables_create(db);
    ebb_failure_table_create(db);
    ebb_history_tables_create(db);
    char *sql = ebb_format("INSERT INTO events VALUES (NULL,?,?,?,?,?,?)");
    writer->event = ebb_db_prepare(db, sql);
    for (int row = 1; row < EBB_EVENT_BATCH; row++) {
        char *longer = ebb_format("%s, (NULL,?,?,?,?,?,?)", sql);
        free(sql);
        sql = longer;
    }
    writer->batch = ebb_db_prepare(db, sql);
    writer->pending_count = 0;
    free(sql);
}

void ebb_write_timeline(ebb_trace_writer *writer, uint32_t timeline, const ebb_origin *origin,
                        uint32_t device) {
    ebb_db_bind_text(writer->timeline, 13, ebb_source_names[origin->source]);
    EBB_DB_PUT(&writer->db, writer->timeline, timeline, origin->pid, device,
               origin->alignment_bytes, origin->page_bytes, origin->lost_events,
               EBB_LINK_VALUES(origin->link), origin->has_recipes);
    ebb_write_rank(writer, timeline, &origin->rank);
}

void ebb_write_name(ebb_trace_writer *writer, uint32_t timeline, uint32_t id, const char *text) {
    ebb_db_bind_text(writer->name, 3, text);
    EBB_DB_PUT(&writer->db, writer->name, timeline, id);
}

void ebb_write_block(ebb_trace_writer *writer, uint32_t timeline, uint32_t id,
                     const ebb_block *block, const char *label) {
    ebb_db_bind_text(writer->block, 6, label);
    EBB_DB_PUT(&writer->db, writer->block, timeline, id, block->size_bytes, block->stream,
               block->site);
}

void ebb_write_event(ebb_trace_writer *writer, uint32_t timeline, ebb_event event) {
    int64_t row[] = {timeline, event.time_ns, event.thread, event.kind, event.subject, event.flags};
    memcpy(writer->pending[writer->pending_count++], row, sizeof row);
    if (writer->pending_count < EBB_EVENT_BATCH)
        return;
    ebb_db_put(&writer->db, writer->batch, (const int64_t *)writer->pending,
               sizeof writer->pending / sizeof *row);
    writer->pending_count = 0;
}

void ebb_trace_writer_flush(ebb_trace_writer *writer) {
    for (size_t i = 0; i < writer->pending_count; i++)
        ebb_db_put(&writer->db, writer->event, writer->pending[i], EBB_EVENT_COLUMNS);
    writer->pending_count = 0;
}

static void save_timeline(ebb_trace_writer *writer, uint32_t timeline, const ebb_trace *trace) {
    ebb_map ids = {0}; /* of op names; the other names are block labels */
    ebb_write_timeline(writer, timeline, &trace->origin, trace->gpu.ordinal);
    bool on_gpu = ebb_has_gpu_data(trace->origin.source); /* it has no labels */
    for (uint32_t id = 0; on_gpu && id < trace->names.starts.count; id++)
        ebb_write_name(writer, timeline, id, ebb_name(&trace->names, id));
    ebb_no_swap_reasons_save(writer, timeline, trace);
    if (on_gpu)
        ebb_gpu_save(writer, timeline, trace);
    if (ebb_is_from_torch(trace->origin.source))
        ebb_history_save(&writer->db, timeline, trace);
    ebb_pauses_save(&writer->db, timeline, &trace->pauses);
    ebb_failure_save(&writer->db, timeline, trace->failure_event, &trace->failure);
    EBB_EACH (at, trace->events) {
        ebb_event event = *at;
        if (event.kind == EBB_EVENT_ALLOC) {
            const ebb_block *block = &trace->blocks.at[event.subject];
            ebb_write_block(writer, timeline, event.subject, block,
                            block->label == EBB_NONE ? NULL
                                                     : ebb_name(&trace->names, block->label));
        } else if (event.kind == EBB_EVENT_OP && !on_gpu) {
            if (ebb_map_get(&ids, event.subject) == EBB_NONE) {
                ebb_write_name(writer, timeline, (uint32_t)ids.count,
                               ebb_name(&trace->names, event.subject));
                ebb_map_put(&ids, event.subject, (uint32_t)ids.count);
            }
            event.subject = ebb_map_get(&ids, event.subject);
        }
        ebb_write_event(writer, timeline, event);
    }
    ebb_map_free(&ids);
}

ebb_status ebb_traces_save(const ebb_traces *traces, const ebb_output *out, ebb_error *err) {
    ebb_trace_writer writer;
    ebb_trace_writer_open(&writer, out);
    ebb_db_set_meta(&writer.db, "command", traces->at->command);
    ebb_db_set_meta(&writer.db, "ending", traces->at->ending);
    for (uint32_t i = 0; i < traces->count; i++)
        save_timeline(&writer, i, &traces->at[i]);
    ebb_trace_writer_flush(&writer);
    return ebb_db_close(&writer.db, err);
}

static void refuse_filter(ebb_db *db, ebb_trace_filter filter) {
    char process[48] = "", memory[48] = "CPU memory";
    if (db->status != EBB_OK)
        return;
    if (filter.pid)
        snprintf(process, sizeof process, " for process %" PRId64, filter.pid);
    if (filter.memory == EBB_FILTER_GPU)
        snprintf(memory, sizeof memory, "GPU %" PRId64, filter.ordinal);
    if (filter.memory != EBB_FILTER_ANY)
        ebb_error_set(&db->err, "%s holds no recording of %s%s", db->name, memory, process);
    else if (filter.pid)
        ebb_error_set(&db->err, "%s holds no process %" PRId64, db->name, filter.pid);
    else
        ebb_error_set(&db->err, "%s holds no events: " EBB_NO_EVENTS_TEXT, db->name);
    db->status = EBB_BAD_INPUT;
}

sqlite3_stmt *ebb_select_timelines(ebb_db *db, const char *sql, ebb_trace_filter filter) {
    sqlite3_stmt *query = ebb_db_select(db, sql, filter.pid);
    if (query) {
        sqlite3_bind_int(query, 2, (int)filter.memory);
        sqlite3_bind_int64(query, 3, filter.ordinal);
    }
    return query;
}

static bool load_has_recipes(ebb_db *db, int64_t timeline) {
    if (db->version < 4)
        return false;
    sqlite3_stmt *row =
        ebb_db_select(db, "SELECT has_recipes FROM timelines WHERE id = ?", timeline);
    return ebb_db_next(db, row) && ebb_db_number(db, row, 0, 1);
}

static int64_t load_timeline(ebb_db *db, ebb_trace_filter filter, ebb_trace *trace) {
    sqlite3_stmt *query =
        ebb_select_timelines(db,
                             "SELECT id, pid, alignment_bytes, page_bytes, lost_events, source,"
                             " (SELECT count(DISTINCT pid) - 1 FROM timelines), " EBB_LINK_COLUMNS
                             ", device," EBB_FILTER_SQL,
                             filter);
    if (!ebb_db_next(db, query)) {
        refuse_filter(db, filter);
        return 0;
    }
    ebb_origin *origin = &trace->origin;
    *origin = (ebb_origin){
        .pid = ebb_db_number(db, query, 1, INT64_MAX),
        .alignment_bytes = ebb_db_number(db, query, 2, 1 << 30),
        .page_bytes = ebb_db_number(db, query, 3, 1 << 30),
        .lost_events = ebb_db_number(db, query, 4, INT64_MAX),
        .link = ebb_db_link(db, query, 7),
        .rank = ebb_rank_load(db, sqlite3_column_int64(query, 0)),
        .has_recipes = load_has_recipes(db, sqlite3_column_int64(query, 0)),
    };
    while (origin->source < EBB_SOURCES &&
           strcmp(ebb_source_names[origin->source], ebb_db_text(query, 5)) != 0)
        origin->source++;
    if (origin->source == EBB_SOURCES ||
        !ebb_is_valid_alignment_and_page(origin->alignment_bytes, origin->page_bytes))
        ebb_db_fail_damaged(db, "a timeline has an invalid source, alignment or page size");
    trace->sibling_count = ebb_db_number(db, query, 6, INT64_MAX);
    trace->gpu.ordinal = (uint32_t)ebb_db_number(db, query, 12, INT32_MAX);
    return sqlite3_column_int64(query, 0);
}

static ebb_status load_alloc(ebb_db *db, sqlite3_stmt *blocks, ebb_event event, ebb_trace *trace,
                             ebb_error *err) {
    if (!ebb_db_next(db, blocks) || event.subject != trace->blocks.count ||
        sqlite3_column_int64(blocks, 0) != event.subject)
        return ebb_fail(err, EBB_BAD_INPUT, "block %" PRIu32 " is missing", event.subject);
    uint32_t label = sqlite3_column_type(blocks, 2) == SQLITE_NULL
                         ? EBB_NONE
                         : ebb_names_add(&trace->names, ebb_db_text(blocks, 2));
    EBB_TRY(ebb_trace_alloc(trace, event, ebb_db_number(db, blocks, 1, INT64_MAX), label, err));
    ebb_block *block = &trace->blocks.at[event.subject];
    block->stream = (uint32_t)ebb_db_number(db, blocks, 3, UINT32_MAX);
    block->site = ebb_db_optional_index(db, blocks, 4, trace->names.starts.count);
    return EBB_OK;
}

static void load_trace(ebb_db *db, ebb_trace_filter filter, ebb_trace *trace) {
    int64_t timeline = load_timeline(db, filter, trace);
    trace->command = ebb_db_meta(db, "command");
    trace->ending = ebb_db_meta(db, "ending");

    sqlite3_stmt *names =
        ebb_db_select(db, "SELECT id, text FROM names WHERE timeline = ? ORDER BY id", timeline);
    while (ebb_db_next(db, names))
        if (ebb_names_add(&trace->names, ebb_db_text(names, 1)) != sqlite3_column_int64(names, 0))
            ebb_db_fail_damaged(db, "a name is missing");

    sqlite3_stmt *blocks = ebb_db_select(
        db, "SELECT id, size_bytes, label, stream, site FROM blocks WHERE timeline = ? ORDER BY id",
        timeline);
    char *sql = ebb_format(
        "SELECT time_ns, subject, thread, kind, %s FROM events WHERE timeline = ? ORDER BY id",
        db->version > 3 ? "flags" : "0");
    sqlite3_stmt *events = ebb_db_select(db, sql, timeline);
    free(sql);
    while (ebb_db_next(db, events)) {
        ebb_event event = {ebb_db_number(db, events, 0, INT64_MAX),
                           (uint32_t)ebb_db_number(db, events, 1, UINT32_MAX),
                           (uint16_t)ebb_db_number(db, events, 2, UINT16_MAX),
                           (uint8_t)ebb_db_number(db, events, 3, UINT8_MAX),
                           (uint8_t)ebb_db_number(db, events, 4, EBB_EVENT_FLAGS)};
        ebb_error err;
        if ((event.kind == EBB_EVENT_ALLOC ? load_alloc(db, blocks, event, trace, &err)
                                           : ebb_trace_add(trace, event, &err)) != EBB_OK)
            ebb_db_fail_damaged(db, err.message);
    }
    if (ebb_db_has_table(db, "holds"))
        ebb_no_swap_reasons_load(db, timeline, trace);
    if (ebb_has_gpu_data(trace->origin.source))
        ebb_gpu_load(db, timeline, trace);
    ebb_pauses_load(db, timeline, trace);
    ebb_failure_load(db, timeline, trace);
    ebb_paging_load(db, timeline, trace);
    if (db->status == EBB_OK && trace->origin.source == EBB_SOURCE_CUDA) {
        ebb_trace_retime(trace);
        ebb_trace_correct_times(trace);
    }
    if (ebb_is_from_torch(trace->origin.source))
        ebb_history_load(db, timeline, trace);
}

static void load_process(ebb_db *db, ebb_trace_filter filter, ebb_traces *traces) {
    ebb_ordinals gpus = ebb_gpus_of_process(db, filter.pid);
    bool each = gpus.count > 1 && filter.every_rank && filter.memory == EBB_FILTER_ANY;
    for (size_t i = 0; i < (each ? gpus.count : 1); i++) {
        EBB_PUSH(*traces, {0});
        ebb_trace *trace = &traces->at[traces->count - 1];
        load_trace(db,
                   each ? (ebb_trace_filter){filter.pid, EBB_FILTER_GPU, .ordinal = gpus.at[i]}
                        : filter,
                   trace);
        if (gpus.count && trace->origin.source == EBB_SOURCE_CUDA)
            trace->gpu.others = (uint32_t)gpus.count - 1;
    }
    free(gpus.at);
}

void ebb_traces_load(ebb_db *db, ebb_trace_filter filter, ebb_traces *traces) {
    size_t before = traces->count;
    sqlite3_stmt *devices = ebb_db_prepare(
        db,
        "SELECT DISTINCT device FROM timelines WHERE source IN ('snapshot', 'profile', 'execution')"
        " ORDER BY device LIMIT 257");
    while (ebb_db_next(db, devices)) {
        EBB_PUSH(*traces, {0});
        load_trace(db,
                   (ebb_trace_filter){filter.pid, EBB_FILTER_GPU,
                                      .ordinal = ebb_db_number(db, devices, 0, INT32_MAX)},
                   &traces->at[traces->count - 1]);
    }
    if (traces->count > before)
        return;
    ebb_pids pids = ebb_pids_of_ranks(db, filter);
    EBB_EACH (pid, pids) {
        filter.pid = *pid;
        load_process(db, filter, traces);
    }
    free(pids.at);
}
