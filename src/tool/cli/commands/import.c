/* `ebbtide import`: converts any supported input to a SQLite trace, or recovers a spool. */
#include "base/atomic_output.h"
#include "tool/cli/commands/commands.h"
#include "tool/cli/common/exit_status.h"
#include "tool/cli/common/input_options.h"
#include "tool/import/input.h"
#include "tool/import/spool/importer.h"

#include <string.h>

static ebb_status import(const ebb_common_options *options, const ebb_output *out, ebb_error *err) {
    bool filtered =
        options->filter.pid || options->filter.ranks || options->filter.memory != EBB_FILTER_ANY;
    if (options->input_count == 1 && ebb_is_directory(*options->inputs) &&
        !filtered) { /* keeps every timeline */
        ebb_trace_writer writer;
        ebb_trace_writer_open(&writer, out);
        ebb_spool_recover(*options->inputs, &writer);
        return ebb_db_close(&writer.db, err);
    }
    ebb_traces traces = {0};
    ebb_trace_filter filter = options->filter;
    filter.every_device = true;
    ebb_status status =
        ebb_input_traces(options->inputs, options->input_count, filter, &traces, err);
    /* The devices of one file, or of one pair, rise in number and share a title. */
    for (size_t i = 1; status == EBB_OK && i < traces.count; i++)
        if (strcmp(traces.at[i].title, traces.at->title) != 0 ||
            traces.at[i].gpu.ordinal <= traces.at[i - 1].gpu.ordinal)
            status = ebb_fail(err, EBB_BAD_INPUT, EBB_ONE_INPUT_TEXT);
    if (status == EBB_OK && traces.at->sibling_count && !filter.pid)
        ebb_log("%s holds %zu processes; only the one that allocated most is copied, and --pid "
                "picks another",
                traces.at->title, traces.at->sibling_count + 1);
    if (status == EBB_OK && traces.at->gpu.others && filter.memory == EBB_FILTER_ANY)
        ebb_log("%s holds several GPUs; only GPU %" PRIu32 " is copied", traces.at->title,
                traces.at->gpu.ordinal);
    if (status == EBB_OK)
        status = ebb_traces_save(&traces, out, err);
    ebb_traces_free(&traces);
    return status;
}

int ebb_command_import(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"output", 'o', "FILE", 0, "The database to write (required)", 0}, EBB_FORCE_OPTION, {0}};
    static const struct argp_child children[] = {{.argp = &ebb_input_parser}, {0}};
    static const struct argp parser = {
        own, ebb_parse_common_option,
        .doc = "Convert a trace to ebbtide's SQLite format. To recover an interrupted recording, "
               "give its FILE.spool directory as INPUT.\v" EBB_INPUT_HELP,
        .children = children};
    ebb_common_options options = {0};
    ebb_parse_command(&parser, argc, argv, 0, &options);

    ebb_error err;
    if (!options.output)
        return ebb_finish_command(ebb_fail(&err, EBB_BAD_INPUT, "import needs -o FILE"), &err);
    ebb_output out;
    ebb_status status = ebb_output_open(&out, options.output, options.force, &err);
    if (status == EBB_OK)
        status = import(&options, &out, &err);
    return ebb_finish_command(ebb_output_close(&out, status, &err), &err);
}
