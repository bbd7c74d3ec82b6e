#include "cli/cli.h"
#include "formats/csv.h"

#include <string.h>

enum { OPTION_FORMAT = EBB_OPTION_OWN, OPTION_FORM };

typedef struct {
    ebb_analysis common; /* first, so that ebb_parse_analysis can take this for it */
    void (*write)(const ebb_trace *trace, FILE *file);
} export_options;

static error_t parse(int key, char *text, struct argp_state *state) {
    export_options *options = state->input;
    if (key == OPTION_FORMAT) {
        if (strcmp(text, "csv") != 0)
            argp_error(state, "--format: the only format is csv");
    } else if (key == OPTION_FORM) {
        if (strcmp(text, "buffers") != 0 && strcmp(text, "accesses") != 0)
            argp_error(state, "--form: give buffers or accesses");
        options->write = text[0] == 'b' ? ebb_buffers_write : ebb_accesses_write;
    } else {
        return ebb_parse_analysis(key, text, state);
    }
    return 0;
}

int ebb_command_export(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"format", OPTION_FORMAT, "csv", 0, "The format to write (default: csv)", 0},
        {"form", OPTION_FORM, "FORM", 0,
         "buffers (id,lower,upper,size) or accesses (time_ns,event,block,size); by default, "
         "buffers only for a buffer list",
         0},
        {"output", 'o', "FILE", 0, "Write here instead of to standard output", 0},
        EBB_FORCE_OPTION,
        {0},
    };
    static const struct argp_child children[] = {{.argp = &ebb_input_parser}, {0}};
    static const struct argp parser = {own, parse, .doc = "Write a trace as CSV.",
                                       .children = children};
    export_options options = {0};
    argp_parse(&parser, argc, argv, 0, NULL, &options);

    ebb_error err;
    ebb_output out = {0};
    ebb_trace trace = {0};
    ebb_status status = EBB_OK;
    if (options.common.output)
        status = ebb_output_open(&out, options.common.output, options.common.force, &err);
    if (status == EBB_OK)
        status = ebb_read_input(&options.common, &trace, &err);
    if (!options.write)
        options.write =
            trace.origin.source == EBB_SOURCE_BUFFERS ? ebb_buffers_write : ebb_accesses_write;
    if (status == EBB_OK)
        options.write(&trace, out.file ? out.file : stdout);
    ebb_trace_free(&trace);
    return ebb_finish(ebb_output_close(&out, status, &err), &err);
}
