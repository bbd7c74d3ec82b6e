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

bool ebb_is_database(const ebb_file_reader *input) {
    return input->count >= sizeof EBB_SQLITE_MAGIC &&
           memcmp(input->bytes, EBB_SQLITE_MAGIC, sizeof EBB_SQLITE_MAGIC) == 0;
}

static bool can_open_in_place(const ebb_file_reader *input) {
    struct stat info;
    return !input->is_gzip && stat(input->path, &info) == 0 && S_ISREG(info.st_mode) &&
           ebb_db_path_fits(input->path);
}

/* Whatever SQLite cannot open by its path is read into memory. */
static ebb_status open_database(ebb_file_reader *input, const char *kind, ebb_db *db,
                                ebb_error *err) {
    if (can_open_in_place(input)) {
        ebb_db_open(db, input->path, kind);
        return EBB_OK;
    }
    sqlite3_str *bytes = sqlite3_str_new(NULL);
    ebb_status status = EBB_OK;
    for (; status == EBB_OK && input->count; status = ebb_file_reader_next(input, err))
        sqlite3_str_append(bytes, input->bytes, (int)input->count);
    if (sqlite3_str_errcode(bytes) == SQLITE_NOMEM)
        ebb_exit_out_of_memory();
    if (status == EBB_OK && sqlite3_str_errcode(bytes) != SQLITE_OK)
        status = ebb_fail(err, EBB_NO_MEMORY,
                          "%s is too large to read into memory; save it uncompressed, as a regular "
                          "file with a short path",
                          input->path);
    size_t size = (size_t)sqlite3_str_length(bytes);
    char *whole = sqlite3_str_finish(bytes);
    if (status == EBB_OK)
        ebb_db_open_memory(db, input->path, whole, size, kind);
    else
        sqlite3_free(whole);
    return status;
}

static ebb_status read_csv(ebb_file_reader *input, ebb_trace_filter filter, ebb_trace *trace,
                           ebb_error *err) {
    if (!ebb_is_csv(input))
        return ebb_fail(
            err, EBB_BAD_INPUT,
            "%s is not a trace: expected an ebbtide recording, a PyTorch memory snapshot "
            "or profiler trace, or UTF-8 CSV with the "
            "columns time_ns,event,block,size or id,lower,upper,size",
            input->path);
    if (filter.memory == EBB_FILTER_CPU || filter.ordinal)
        return ebb_fail(err, EBB_BAD_INPUT, "--device: %s is a CSV file, which has only device 0",
                        input->path);
    return ebb_csv_read_trace(input, trace, err);
}

/* A profiler file is returned in `json`, because the next input may be the other of its pair. */
static ebb_status read_file(ebb_file_reader *input, ebb_trace_filter filter, ebb_traces *found,
                            ebb_profiler_file *json, ebb_error *err) {
    if (ebb_is_database(input)) {
        ebb_db db;
        EBB_TRY(open_database(input, "trace", &db, err));
        ebb_traces_load(&db, filter, found);
        return ebb_db_close(&db, err);
    }
    if (ebb_is_pickle(input))
        return ebb_snapshot_read(input, found, err);
    if (ebb_is_json(input))
        return ebb_profiler_read(input, json, err);
    EBB_PUSH(*found, {0});
    return read_csv(input, filter, found->at, err);
}

static ebb_status read_path(const char *path, ebb_trace_filter filter, ebb_traces *found,
                            ebb_profiler_file *json, ebb_error *err) {
    if (ebb_is_directory(path)) {
        ebb_trace_writer writer;
        ebb_trace_writer_open(&writer, NULL);
        ebb_spool_recover(path, &writer);
        writer.db.name = path;
        ebb_traces_load(&writer.db, filter, found);
        return ebb_db_close(&writer.db, err);
    }
    ebb_file_reader input;
    ebb_status status = ebb_file_reader_open(&input, path, err);
    if (status == EBB_OK)
        status = read_file(&input, filter, found, json, err);
    ebb_file_reader_close(&input);
    return status;
}

/* Frees both files. */
static ebb_status select_profiler_traces(ebb_profiler_file *file, ebb_profiler_file *partner,
                                         ebb_trace_filter filter, ebb_traces *traces,
                                         ebb_error *err) {
    ebb_traces found = {0};
    char *title =
        partner ? ebb_format("%s + %s", file->path, partner->path) : ebb_format("%s", file->path);
    ebb_status status = ebb_profiler_to_traces(file, partner, &found, err);
    if (status == EBB_OK)
        status = ebb_select_devices(title, filter, &found, traces, err);
    ebb_traces_free(&found);
    ebb_profiler_free(file);
    if (partner)
        ebb_profiler_free(partner);
    free(title);
    return status;
}

typedef struct {
    ebb_traces_visitor *visit;
    void *context;
    const char *ranks;
    ebb_traces traces;
    bool visited_any;
} visit_state;

/* A recording was already filtered by rank as it was read; other inputs are filtered here. */
static ebb_status visit_traces(visit_state *state, ebb_status status, ebb_error *err) {
    if (status == EBB_OK && state->traces.count &&
        ebb_rank_is_listed(state->ranks, &state->traces.at->origin.rank)) {
        state->visited_any = true;
        status = state->visit(state->context, &state->traces, err);
    }
    ebb_traces_free(&state->traces);
    state->traces = (ebb_traces){0};
    return status;
}

ebb_status ebb_input_for_each(const char *const *paths, size_t count, ebb_trace_filter filter,
                              ebb_traces_visitor *visit, void *context, ebb_error *err) {
    ebb_status status = EBB_OK;
    ebb_profiler_file unpaired = {0};
    visit_state state = {visit, context, .ranks = filter.ranks};
    for (size_t i = 0; status == EBB_OK && i < count; i++) {
        ebb_traces found = {0};
        ebb_profiler_file json = {0};
        status = read_path(paths[i], filter, &found, &json, err);
        ebb_profiler_file *partner =
            status == EBB_OK && unpaired.path && ebb_profiler_files_pair_up(&unpaired, &json)
                ? &json
                : NULL;
        if (status == EBB_OK && unpaired.path)
            status = visit_traces(
                &state, select_profiler_traces(&unpaired, partner, filter, &state.traces, err),
                err);
        if (status == EBB_OK && found.count)
            status = visit_traces(
                &state, ebb_select_devices(paths[i], filter, &found, &state.traces, err), err);
        ebb_traces_free(&found);
        ebb_profiler_free(&unpaired);
        unpaired = json;
    }
    if (status == EBB_OK && unpaired.path)
        status = visit_traces(
            &state, select_profiler_traces(&unpaired, NULL, filter, &state.traces, err), err);
    ebb_profiler_free(&unpaired);
    if (status == EBB_OK && !state.visited_any)
        return ebb_fail(err, EBB_BAD_INPUT, "--ranks: %s no rank among %s",
                        count > 1 ? "the inputs hold" : "the input holds", filter.ranks);
    return status;
}

static ebb_status append(void *context, ebb_traces *traces, ebb_error *err) {
    (void)err;
    EBB_EACH (trace, *traces)
        EBB_PUSH(*(ebb_traces *)context, *trace);
    traces->count = 0;
    return EBB_OK;
}

ebb_status ebb_input_traces(const char *const *paths, size_t count, ebb_trace_filter filter,
                            ebb_traces *traces, ebb_error *err) {
    return ebb_input_for_each(paths, count, filter, append, traces, err);
}

ebb_status ebb_is_saved_plan(const char *path, bool *saved, ebb_error *err) {
    struct stat info;
    *saved = false;
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode))
        return EBB_OK;
    ebb_file_reader input;
    ebb_db db;
    ebb_status status = ebb_file_reader_open(&input, path, err);
    if (status == EBB_OK && ebb_is_database(&input) &&
        (status = open_database(&input, "plan", &db, err)) == EBB_OK) {
        status = ebb_db_close(&db, err);
        *saved = status == EBB_OK;
    }
    ebb_file_reader_close(&input);
    return status == EBB_BAD_INPUT ? EBB_OK : status;
}

ebb_status ebb_input_read_plans(ebb_file_reader *input, ebb_plan_set *set, ebb_error *err) {
    *set = (ebb_plan_set){0};
    if (!ebb_is_database(input))
        return ebb_fail(err, EBB_BAD_INPUT, "%s is not a plan; 'ebbtide plan -o FILE' saves one",
                        input->path);
    ebb_db db;
    EBB_TRY(open_database(input, "plan", &db, err));
    ebb_plan_set_load(&db, set);
    ebb_status status = ebb_db_close(&db, err);
    if (status != EBB_OK)
        ebb_plan_set_free(set);
    return status;
}

ebb_status ebb_input_plans(const char *path, ebb_plan_set *set, ebb_error *err) {
    ebb_file_reader input;
    *set = (ebb_plan_set){0};
    ebb_status status = ebb_file_reader_open(&input, path, err);
    if (status == EBB_OK)
        status = ebb_input_read_plans(&input, set, err);
    ebb_file_reader_close(&input);
    return status;
}
