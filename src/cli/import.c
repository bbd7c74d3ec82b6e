#include "cli/cli.h"
#include "formats/input.h"
#include "formats/spool.h"

static ebb_status import(const ebb_analysis *options, const ebb_output *out, ebb_error *err) {
    bool picked = options->pick.pid || options->pick.memory != EBB_PICK_ANY;
    if (ebb_is_directory(options->input) && !picked) { /* keeps every timeline */
        ebb_writer writer;
        ebb_writer_open(&writer, out);
        ebb_spool_recover(options->input, &writer);
        return ebb_db_close(&writer.db, err);
    }
    ebb_trace trace;
    EBB_TRY(ebb_input_trace(options->input, options->pick, &trace, err));
    if (trace.sibling_count && !options->pick.pid)
        ebb_say("%s holds %zu processes; only the busiest is copied", options->input,
                trace.sibling_count + 1);
    ebb_status status = ebb_trace_save(&trace, out, err);
    ebb_trace_free(&trace);
    return status;
}

int ebb_command_import(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"output", 'o', "FILE", 0, "The database to write (required)", 0}, EBB_FORCE_OPTION, {0}};
    static const struct argp_child children[] = {{.argp = &ebb_input_parser}, {0}};
    static const struct argp parser = {own, ebb_parse_analysis,
                                       .doc = "Store a CSV trace, or an orphaned spool, in SQLite.",
                                       .children = children};
    ebb_analysis options = {0};
    argp_parse(&parser, argc, argv, 0, NULL, &options);

    ebb_error err;
    if (!options.output)
        return ebb_finish(ebb_fail(&err, EBB_BAD_INPUT, "import needs -o FILE"), &err);
    ebb_output out;
    ebb_status status = ebb_output_open(&out, options.output, options.force, &err);
    if (status == EBB_OK)
        status = import(&options, &out, &err);
    return ebb_finish(ebb_output_close(&out, status, &err), &err);
}
