#include "tool/cli/common/trace_info.h"

#include "base/atomic_output.h"
#include "tool/import/input.h"
#include "tool/report/output/csv_and_json.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static error_t parse(int key, char *text, struct argp_state *state) {
    ebb_trace_info *info = state->input;
    if (key != EBB_OPTION_ALL && key != EBB_OPTION_TABLES)
        return ARGP_ERR_UNKNOWN;
    info->all |= key == EBB_OPTION_ALL;
    info->tables = key == EBB_OPTION_TABLES ? text : info->tables;
    return 0;
}

static const struct argp_option options[] = {
    {"all", EBB_OPTION_ALL, NULL, 0, "Print every table, and all its rows", 0},
    {"tables", EBB_OPTION_TABLES, "DIR", 0, "Also write every table here, as CSV", 0},
    {0},
};

const struct argp ebb_info_parser = {.options = options, parse};

ebb_status ebb_trace_info_read(ebb_trace_info *info, const ebb_common_options *o, ebb_rank_set *job,
                               ebb_trace *trace, ebb_error *err) {
    EBB_TRY(ebb_read_ranks(o, job, trace, &info->before.trace, err));
    if (info->tables && mkdir(info->tables, 0777) != 0 && !ebb_is_directory(info->tables))
        return ebb_fail(err, EBB_IO, "cannot make %s: %s", info->tables, strerror(errno));
    info->compares = info->before.trace.title;
    if (info->compares) {
        ebb_analyzed_trace_init(&info->before);
        ebb_profile_make(&info->before, &info->earlier);
    }
    return EBB_OK;
}

/* Every file is opened before any is kept, so that one failure leaves all existing files
 * unchanged. */
static ebb_status write_tables(const char *directory, const ebb_table_list *tables, bool force,
                               ebb_error *err) {
    ebb_output *outputs = EBB_NEW(ebb_output, tables->count);
    char **paths = EBB_NEW(char *, tables->count);
    ebb_status status = EBB_OK;
    for (size_t i = 0; status == EBB_OK && i < tables->count; i++) {
        if (!tables->at[i].cells.count)
            continue;
        paths[i] = ebb_format("%s/%s.csv", directory, tables->at[i].name);
        status = ebb_output_open(&outputs[i], paths[i], force, err);
        if (status == EBB_OK)
            ebb_table_csv(&tables->at[i], outputs[i].file);
    }
    for (size_t i = 0; i < tables->count; i++) {
        status = ebb_output_close(&outputs[i], status, err);
        free(paths[i]);
    }
    free(paths);
    free(outputs);
    return status;
}

ebb_status ebb_trace_info_finish(ebb_trace_info *info, bool force, ebb_error *err) {
    if (info->compares)
        ebb_add_difference(&info->earlier, &info->profile, &info->document);
    return info->tables ? write_tables(info->tables, &info->document.tables, force, err) : EBB_OK;
}

void ebb_trace_info_free(ebb_trace_info *info) {
    ebb_document_free(&info->document);
    ebb_profile_free(&info->profile);
    ebb_profile_free(&info->earlier);
    ebb_analyzed_trace_free(&info->before);
}
