#include "tool/cli/common/info_options.h"

#include "tool/import/input.h"
#include "tool/report/output/csv_and_json.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static error_t parse(int key, char *text, struct argp_state *state) {
    ebb_profiling *p = state->input;
    if (key != EBB_OPTION_ALL && key != EBB_OPTION_TABLES)
        return ARGP_ERR_UNKNOWN;
    p->all |= key == EBB_OPTION_ALL;
    p->tables = key == EBB_OPTION_TABLES ? text : p->tables;
    return 0;
}

static const struct argp_option options[] = {
    {"all", EBB_OPTION_ALL, NULL, 0, "Print every table, and all its rows", 0},
    {"tables", EBB_OPTION_TABLES, "DIR", 0, "Also write every table here, as CSV", 0},
    {0},
};

const struct argp ebb_profiling_parser = {.options = options, parse};

ebb_status ebb_profiling_read(ebb_profiling *p, const ebb_analysis *o, ebb_rank_set *job,
                              ebb_trace *trace, ebb_error *err) {
    EBB_TRY(ebb_read_job(o, job, trace, &p->before.trace, err));
    if (p->tables && mkdir(p->tables, 0777) != 0 && !ebb_is_directory(p->tables))
        return ebb_fail(err, EBB_IO, "cannot make %s: %s", p->tables, strerror(errno));
    p->compares = p->before.trace.title;
    if (p->compares) {
        ebb_analyzed_trace_init(&p->before);
        ebb_profile_make(&p->before, &p->earlier);
    }
    return EBB_OK;
}

/* All are opened first, so that a file in the way leaves every one as it was. */
static ebb_status write_tables(const char *directory, const ebb_sheets *sheets, bool force,
                               ebb_error *err) {
    ebb_output *outputs = EBB_NEW(ebb_output, sheets->count);
    char **paths = EBB_NEW(char *, sheets->count);
    ebb_status status = EBB_OK;
    for (size_t i = 0; status == EBB_OK && i < sheets->count; i++) {
        if (!sheets->at[i].cells.count)
            continue;
        paths[i] = ebb_format("%s/%s.csv", directory, sheets->at[i].name);
        status = ebb_output_open(&outputs[i], paths[i], force, err);
        if (status == EBB_OK)
            ebb_sheet_csv(&sheets->at[i], outputs[i].file);
    }
    for (size_t i = 0; i < sheets->count; i++) {
        status = ebb_output_close(&outputs[i], status, err);
        free(paths[i]);
    }
    free(paths);
    free(outputs);
    return status;
}

ebb_status ebb_profiling_finish(ebb_profiling *p, bool force, ebb_error *err) {
    if (p->compares)
        ebb_add_difference(&p->earlier, &p->profile, &p->brief);
    return p->tables ? write_tables(p->tables, &p->brief.sheets, force, err) : EBB_OK;
}

void ebb_profiling_free(ebb_profiling *p) {
    ebb_brief_free(&p->brief);
    ebb_profile_free(&p->profile);
    ebb_profile_free(&p->earlier);
    ebb_analyzed_trace_free(&p->before);
}
