/* `ebbtide export`: writes a trace or a plan as a Chrome trace for Perfetto, or a trace as CSV. */
#include "tool/report/chrome_trace/export.h"
#include "base/atomic_output.h"
#include "base/progress.h"
#include "base/text.h"
#include "tool/cli/commands/commands.h"
#include "tool/cli/common/exit_status.h"
#include "tool/cli/common/plan_options.h"
#include "tool/import/common/gzip_writer.h"
#include "tool/import/csv/trace_csv.h"
#include "tool/import/input.h"

#include <errno.h>
#include <string.h>

enum { OPTION_FORMAT = EBB_OPTION_FIRST_LOCAL, OPTION_FORM };

typedef struct {
    ebb_planning planning; /* first, so that the shared parsers can cast to it */
    const char *format, *form;
} export_options;

static error_t parse(int key, char *text, struct argp_state *state) {
    export_options *options = state->input;
    if (key == OPTION_FORMAT) {
        if (strcmp(text, "csv") != 0 && strcmp(text, "chrome") != 0)
            argp_error(state, "--format: give chrome or csv");
        options->format = text;
    } else if (key == OPTION_FORM) {
        if (strcmp(text, "buffers") != 0 && strcmp(text, "accesses") != 0)
            argp_error(state, "--form: give buffers or accesses");
        options->form = text;
    } else {
        return ebb_parse_common_option(key, text, state);
    }
    return 0;
}

static bool wants_plan(const ebb_planning *p) {
    return p->given_args.count || p->external.count || p->analyzed.swap_scanned;
}

static bool wants_chrome(const export_options *options) {
    const char *output = options->planning.common.output;
    if (options->format)
        return strcmp(options->format, "chrome") == 0;
    return !options->form && output &&
           (ebb_has_suffix(output, ".json") || ebb_has_suffix(output, ".json.gz"));
}

/* Only when writing a file: standard output may share the terminal with the progress line. */
static void show_progress(const ebb_common_options *options) {
    if (options->output)
        ebb_progress_begin("writing %s", options->output);
}

static ebb_status export_csv(export_options *options, FILE *file, ebb_error *err) {
    ebb_planning *p = &options->planning;
    ebb_trace *trace = &p->analyzed.trace;
    if (wants_plan(p))
        return ebb_fail(err, EBB_BAD_INPUT, "a plan is exported only with --format chrome");
    EBB_TRY(ebb_read_input(&p->common, trace, err));
    if (!trace->blocks.count)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s holds no allocations on a GPU; --format chrome shows its kernels",
                        trace->title);
    if (trace->pauses.list.count)
        ebb_log("warning: %s was paused, and CSV cannot show where", trace->title);
    bool buffers = options->form ? strcmp(options->form, "buffers") == 0
                                 : trace->origin.source == EBB_SOURCE_BUFFERS;
    show_progress(&p->common);
    (buffers ? ebb_buffer_csv_write : ebb_access_csv_write)(trace, file);
    return EBB_OK;
}

static bool matches_filter(const ebb_plan_assignment *assignment, ebb_trace_filter filter) {
    bool by_gpu = filter.memory == EBB_FILTER_GPU && assignment->gpu != EBB_NONE;
    ebb_rank rank = {true, .number = assignment->rank == EBB_NONE ? 0 : assignment->rank};
    return (filter.ranks || by_gpu) && ebb_rank_is_listed(filter.ranks, &rank) &&
           (!by_gpu || assignment->gpu == filter.ordinal);
}

static ebb_status export_saved_plan(const ebb_common_options *options, FILE *file, ebb_error *err) {
    ebb_plan_set set;
    EBB_TRY(ebb_input_plans(*options->inputs, &set, err));
    const ebb_plan *plan = NULL;
    EBB_EACH (assignment, set.assignments)
        if (!plan && matches_filter(assignment, options->filter))
            plan = &set.plans.at[assignment->plan];
    ebb_chrome_export_plan(plan ? plan : set.plans.at, *options->inputs, "saved", file);
    ebb_plan_set_free(&set);
    return EBB_OK;
}

static ebb_status export_plan(ebb_planning *p, FILE *file, ebb_error *err) {
    if (p->external.count > 1)
        return ebb_fail(err, EBB_BAD_INPUT, "--with: a timeline shows one plan");
    p->config.winner_only = true;
    EBB_TRY(ebb_planning_run(p, err));
    const ebb_strategy_result *shown =
        p->external.count ? p->comparison.results.at : p->comparison.winner;
    if (!shown)
        return ebb_planning_fail_no_fit(p, err);
    ebb_chrome_export_plan(&shown->plan, p->report.input, p->report.link_origin, file);
    return EBB_OK;
}

static ebb_status export_chrome(export_options *options, FILE *file, ebb_error *err) {
    ebb_planning *p = &options->planning;
    if (options->form)
        return ebb_fail(err, EBB_BAD_INPUT, "--form works only with --format csv");
    if (wants_plan(p))
        return export_plan(p, file, err);
    bool saved = false;
    if (p->common.input_count == 1)
        EBB_TRY(ebb_is_saved_plan(p->common.inputs[0], &saved, err));
    if (saved)
        return export_saved_plan(&p->common, file, err);
    EBB_TRY(ebb_read_input(&p->common, &p->analyzed.trace, err));
    show_progress(&p->common);
    ebb_chrome_export_trace(&p->analyzed.trace, file);
    return EBB_OK;
}

static ebb_status export_to(export_options *options, FILE *file, ebb_error *err) {
    return (wants_chrome(options) ? export_chrome : export_csv)(options, file, err);
}

static ebb_status export_gzipped(export_options *options, const ebb_output *out, ebb_error *err) {
    FILE *file = ebb_gzip_writer_open(out->file);
    ebb_status status = file ? export_to(options, file, err) : EBB_OK;
    if ((!file || fclose(file) != 0) && status == EBB_OK)
        return ebb_fail(err, EBB_IO, "cannot write %s: %s", out->path, strerror(errno));
    return status;
}

int ebb_command_export(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"format", OPTION_FORMAT, "chrome|csv", 0,
         "chrome is a timeline for Perfetto, and csv a table (default: csv, unless FILE ends in "
         ".json)",
         0},
        {"form", OPTION_FORM, "FORM", 0,
         "The CSV columns: buffers (id,lower,upper,size) or accesses (time_ns,event,block,size). "
         "The default is accesses, unless INPUT is a buffer list",
         0},
        {"output", 'o', "FILE", 0,
         "Write here instead of to standard output; gzipped if FILE ends in .gz", 0},
        EBB_FORCE_OPTION,
        {0},
    };
    static const struct argp_child children[] = {{.argp = &ebb_planning_parser}, {0}};
    static const struct argp parser = {
        own, parse,
        .doc =
            "Write a trace as a Perfetto timeline or as CSV. With a planning option, or a saved "
            "plan as INPUT, the timeline shows one simulated step of that plan.\v" EBB_INPUT_HELP,
        .children = children};
    export_options options = {0};
    const ebb_common_options *common = &options.planning.common;
    ebb_parse_command(&parser, argc, argv, 0, &options);

    ebb_error err;
    ebb_output out = {0};
    ebb_status status = EBB_OK;
    if (common->output)
        status = ebb_output_open(&out, common->output, common->force, &err);
    if (status == EBB_OK && common->output && ebb_has_suffix(common->output, ".gz"))
        status = export_gzipped(&options, &out, &err);
    else if (status == EBB_OK)
        status = export_to(&options, out.file ? out.file : stdout, &err);
    ebb_progress_end();
    ebb_planning_free(&options.planning);
    return ebb_finish_command(ebb_output_close(&out, status, &err), &err);
}
