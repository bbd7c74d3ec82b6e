#include "tool/import/input.h"

#include "tool/import/csv/trace_csv.h"
#include "tool/import/device_selection.h"
#include "tool/import/spool/importer.h"
#include "tool/import/torch_profiler/profiler_file.h"
#include "tool/import/torch_snapshot/snapshot.h"
#include "tool/store/plan_tables.h"

#include <string.h>
#include <sys/stat.h>

bool ebb_is_directory(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool ebb_is_database(const ebb_file_reader *stream) {
    return stream->count >= sizeof EBB_SQLITE_MAGIC &&
           memcmp(stream->bytes, EBB_SQLITE_MAGIC, sizeof EBB_SQLITE_MAGIC) == 0;
}

/* SQLite reads a plain file in place; from gzip or a pipe it needs the bytes in memory. */
static ebb_status open_database(ebb_file_reader *stream, const char *kind, ebb_db *db,
                                ebb_error *err) {
    struct stat info;
    if (gzdirect(stream->file) && stat(stream->path, &info) == 0 && S_ISREG(info.st_mode)) {
        ebb_db_open(db, stream->path, kind);
        return EBB_OK;
    }
    sqlite3_str *bytes = sqlite3_str_new(NULL);
    ebb_status status = EBB_OK;
    for (; status == EBB_OK && stream->count; status = ebb_file_reader_next(stream, err))
        sqlite3_str_append(bytes, stream->bytes, (int)stream->count);
    if (sqlite3_str_errcode(bytes) == SQLITE_NOMEM)
        ebb_exit_out_of_memory();
    if (status == EBB_OK && sqlite3_str_errcode(bytes) != SQLITE_OK)
        status = ebb_fail(err, EBB_NO_MEMORY, "%s is too large to read this way; unpack it first",
                          stream->path);
    size_t size = (size_t)sqlite3_str_length(bytes);
    char *whole = sqlite3_str_finish(bytes);
    if (status == EBB_OK)
        ebb_db_open_memory(db, stream->path, whole, size, kind);
    else
        sqlite3_free(whole);
    return status;
}

static ebb_status read_table(ebb_file_reader *stream, ebb_trace_filter pick, ebb_trace *trace,
                             ebb_error *err) {
    if (!ebb_is_csv(stream))
        return ebb_fail(
            err, EBB_BAD_INPUT,
            "%s is not a trace: expected an ebbtide recording, a PyTorch memory snapshot "
            "or profiler trace, or UTF-8 CSV with the "
            "columns time_ns,event,block,size or id,lower,upper,size",
            stream->path);
    if (pick.memory == EBB_FILTER_CPU || pick.ordinal)
        return ebb_fail(err, EBB_BAD_INPUT, "--device: %s is no recording, and has only device 0",
                        stream->path);
    return ebb_csv_read_trace(stream, trace, err);
}

/* A file from the profiler is left in `json`, since the next may be its other half. */
static ebb_status read_file(ebb_file_reader *stream, ebb_trace_filter pick, ebb_traces *found,
                            ebb_profiler_file *json, ebb_error *err) {
    if (ebb_is_database(stream)) {
        ebb_db db;
        EBB_TRY(open_database(stream, "trace", &db, err));
        ebb_traces_load(&db, pick, found);
        return ebb_db_close(&db, err);
    }
    if (ebb_is_pickle(stream))
        return ebb_snapshot_read(stream, found, err);
    if (ebb_is_json(stream))
        return ebb_profiler_read(stream, json, err);
    EBB_PUSH(*found, {0});
    return read_table(stream, pick, found->at, err);
}

static ebb_status read_path(const char *path, ebb_trace_filter pick, ebb_traces *found,
                            ebb_profiler_file *json, ebb_error *err) {
    if (ebb_is_directory(path)) {
        ebb_trace_writer writer;
        ebb_trace_writer_open(&writer, NULL);
        ebb_spool_recover(path, &writer);
        writer.db.name = path;
        ebb_traces_load(&writer.db, pick, found);
        return ebb_db_close(&writer.db, err);
    }
    ebb_file_reader stream;
    ebb_status status = ebb_file_reader_open(&stream, path, err);
    if (status == EBB_OK)
        status = read_file(&stream, pick, found, json, err);
    ebb_file_reader_close(&stream);
    return status;
}

/* Leaves both files empty. */
static ebb_status pick_profiled(ebb_profiler_file *file, ebb_profiler_file *partner,
                                ebb_trace_filter pick, ebb_traces *traces, ebb_error *err) {
    ebb_traces found = {0};
    char *title =
        partner ? ebb_format("%s + %s", file->path, partner->path) : ebb_format("%s", file->path);
    ebb_status status = ebb_profiler_to_traces(file, partner, &found, err);
    if (status == EBB_OK)
        status = ebb_select_devices(title, pick, &found, traces, err);
    ebb_traces_free(&found);
    ebb_profiler_free(file);
    if (partner)
        ebb_profiler_free(partner);
    free(title);
    return status;
}

typedef struct {
    ebb_traces_visitor *take;
    void *context;
    const char *ranks;
    ebb_traces traces;
    bool any;
} handover;

/* A recording's ranks were picked as it was read. */
static ebb_status hand_over(handover *h, ebb_status status, ebb_error *err) {
    if (status == EBB_OK && h->traces.count &&
        ebb_rank_is_listed(h->ranks, &h->traces.at->origin.rank)) {
        h->any = true;
        status = h->take(h->context, &h->traces, err);
    }
    ebb_traces_free(&h->traces);
    h->traces = (ebb_traces){0};
    return status;
}

ebb_status ebb_input_for_each(const char *const *paths, size_t count, ebb_trace_filter pick,
                              ebb_traces_visitor *take, void *context, ebb_error *err) {
    ebb_status status = EBB_OK;
    ebb_profiler_file waiting = {0};
    handover h = {take, context, .ranks = pick.ranks};
    for (size_t i = 0; status == EBB_OK && i < count; i++) {
        ebb_traces found = {0};
        ebb_profiler_file json = {0};
        status = read_path(paths[i], pick, &found, &json, err);
        ebb_profiler_file *partner =
            status == EBB_OK && waiting.path && ebb_profiler_files_pair_up(&waiting, &json) ? &json
                                                                                            : NULL;
        if (status == EBB_OK && waiting.path)
            status = hand_over(&h, pick_profiled(&waiting, partner, pick, &h.traces, err), err);
        if (status == EBB_OK && found.count)
            status = hand_over(&h, ebb_select_devices(paths[i], pick, &found, &h.traces, err), err);
        ebb_traces_free(&found);
        ebb_profiler_free(&waiting);
        waiting = json;
    }
    if (status == EBB_OK && waiting.path)
        status = hand_over(&h, pick_profiled(&waiting, NULL, pick, &h.traces, err), err);
    ebb_profiler_free(&waiting);
    if (status == EBB_OK && !h.any)
        return ebb_fail(err, EBB_BAD_INPUT, "--ranks: %s no rank among %s",
                        count > 1 ? "the inputs hold" : "the input holds", pick.ranks);
    return status;
}

static ebb_status append(void *context, ebb_traces *traces, ebb_error *err) {
    (void)err;
    EBB_EACH (trace, *traces)
        EBB_PUSH(*(ebb_traces *)context, *trace);
    traces->count = 0;
    return EBB_OK;
}

ebb_status ebb_input_traces(const char *const *paths, size_t count, ebb_trace_filter pick,
                            ebb_traces *traces, ebb_error *err) {
    return ebb_input_for_each(paths, count, pick, append, traces, err);
}

ebb_status ebb_is_saved_plan(const char *path, bool *saved, ebb_error *err) {
    struct stat info;
    *saved = false;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return EBB_OK;
    ebb_file_reader stream;
    ebb_db db;
    ebb_status status = ebb_file_reader_open(&stream, path, err);
    if (status == EBB_OK && ebb_is_database(&stream) &&
        (status = open_database(&stream, "plan", &db, err)) == EBB_OK) {
        status = ebb_db_close(&db, err);
        *saved = status == EBB_OK;
    }
    ebb_file_reader_close(&stream);
    return status == EBB_BAD_INPUT ? EBB_OK : status;
}

ebb_status ebb_input_plans(const char *path, ebb_plan_set *set, ebb_error *err) {
    ebb_file_reader stream;
    ebb_db db;
    *set = (ebb_plan_set){0};
    ebb_status status = ebb_file_reader_open(&stream, path, err);
    if (status == EBB_OK && !ebb_is_database(&stream))
        status = ebb_fail(err, EBB_BAD_INPUT, "%s is not a plan; 'ebbtide plan -o FILE' saves one",
                          path);
    if (status == EBB_OK && (status = open_database(&stream, "plan", &db, err)) == EBB_OK) {
        ebb_plan_set_load(&db, set);
        status = ebb_db_close(&db, err);
    }
    ebb_file_reader_close(&stream);
    if (status != EBB_OK)
        ebb_plan_set_free(set);
    return status;
}

ebb_status ebb_input_plan(const char *path, ebb_cycle *cycle, ebb_plan *plan, ebb_error *err) {
    ebb_plan_set set;
    *cycle = (ebb_cycle){0};
    *plan = (ebb_plan){0};
    EBB_TRY(ebb_input_plans(path, &set, err));
    *plan = *set.plans.at;
    *cycle = *plan->cycle;
    free((ebb_cycle *)plan->cycle);
    plan->cycle = cycle;
    *set.plans.at = (ebb_plan){0};
    ebb_plan_set_free(&set);
    return EBB_OK;
}
