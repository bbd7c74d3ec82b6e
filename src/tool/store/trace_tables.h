/* Saves and loads trace files: SQLite databases with one timeline for each process and device.
 * docs/formats.md gives the schema. */
#ifndef EBB_TOOL_STORE_TRACE_TABLES_H
#define EBB_TOOL_STORE_TRACE_TABLES_H

#include "tool/store/database.h"
#include "tool/trace/trace.h"

enum { EBB_EVENT_COLUMNS = 6, EBB_EVENT_BATCH = 64 };

/* Writes rows as they come. Finish with ebb_trace_writer_flush and ebb_db_close. */
typedef struct {
    ebb_db db;
    sqlite3_stmt *timeline, *name, *block, *event, *batch, *paging, *rank;
    sqlite3_stmt *work, *range, *usage, *scan_hit, *no_swap, *note; /* see gpu_tables.h */
    int64_t pending[EBB_EVENT_BATCH][EBB_EVENT_COLUMNS]; /* batched inserts are much faster */
    size_t pending_count;
} ebb_trace_writer;

void ebb_trace_writer_open(ebb_trace_writer *writer,
                           const ebb_output *out); /* NULL: a temporary file */
void ebb_write_timeline(ebb_trace_writer *writer, uint32_t timeline, const ebb_origin *origin,
                        uint32_t device);

/* Names and blocks are numbered from 0 within their timeline. The label may be NULL. */
void ebb_write_name(ebb_trace_writer *writer, uint32_t timeline, uint32_t id, const char *text);
void ebb_write_block(ebb_trace_writer *writer, uint32_t timeline, uint32_t id,
                     const ebb_block *block, const char *label);
void ebb_write_event(ebb_trace_writer *writer, uint32_t timeline, ebb_event event);
void ebb_trace_writer_flush(ebb_trace_writer *writer);

/* Saves each trace as a timeline of one file. */
ebb_status ebb_traces_save(const ebb_traces *traces, const ebb_output *out, ebb_error *err);

/* Which timelines of a file to read. All zeros prefers a GPU, and among several the one that ran
 * out of memory, or else the one that allocated most. */
typedef struct {
    int64_t pid;
    enum { EBB_FILTER_ANY, EBB_FILTER_CPU, EBB_FILTER_GPU } memory;
    int64_t ordinal;   /* of the GPU */
    bool every_device; /* of a file from PyTorch, unless `memory` selects one */
    bool every_rank;   /* of a recording, with all its GPUs unless `memory` selects one */
    const char *ranks; /* a list of those to read; NULL for all */
} ebb_trace_filter;

/* The end of a query for the timelines that match a filter, best first. ebb_select_timelines binds
 * ?1 to its pid, ?2 to its memory and ?3 to its ordinal. */
#define EBB_FILTER_SQL                                                                             \
    " (SELECT total(size_bytes) FROM blocks WHERE timeline = t.id) AS bytes"                       \
    " FROM timelines t WHERE ?1 IN (0, pid) AND CASE ?2 WHEN 0 THEN 1"                             \
    " WHEN 1 THEN source = 'host' ELSE source != 'host' AND device = ?3 END"                       \
    " ORDER BY source = 'cuda' AND bytes > 0 DESC, bytes DESC, device, id"

sqlite3_stmt *ebb_select_timelines(ebb_db *db, const char *sql, ebb_trace_filter filter);

/* Adds the timelines that match the filter, which may be none. For a file imported from PyTorch it
 * adds every device's. Failures are stored in `db`. */
void ebb_traces_load(ebb_db *db, ebb_trace_filter filter, ebb_traces *traces);

#endif
