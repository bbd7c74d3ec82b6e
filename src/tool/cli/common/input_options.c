#include "tool/cli/common/input_options.h"

#include "tool/import/input.h"

#include <inttypes.h>
#include <string.h>

static error_t parse_input(int key, char *text, struct argp_state *state) {
    ebb_common_options *options = state->input;
    ebb_error err;
    switch (key) {
    case EBB_OPTION_PID:
        options->filter.pid = ebb_parse_count_option("--pid", text);
        return 0;
    case EBB_OPTION_DEVICE:
        options->filter.memory = strcmp(text, "cpu") == 0 ? EBB_FILTER_CPU : EBB_FILTER_GPU;
        if (options->filter.memory == EBB_FILTER_GPU &&
            (!*text || text[strspn(text, "0123456789")]))
            argp_error(state, "--device: give cpu, or a GPU's number");
        if (options->filter.memory == EBB_FILTER_GPU)
            options->filter.ordinal = ebb_parse_count_option("--device", text);
        return 0;
    case EBB_OPTION_RANKS:
        ebb_check_option("--ranks", ebb_check_ranks(text, &err), &err);
        options->filter.ranks = text;
        return 0;
    case ARGP_KEY_ARGS:
        options->inputs = (const char *const *)&state->argv[state->next];
        options->input_count = (size_t)(state->argc - state->next);
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(
            state,
            "give an INPUT: a recording, a PyTorch snapshot or profiler trace, or a CSV trace");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option input_options[] = {
    {.doc = "Choosing what to read:", .group = 2},
    {"pid", EBB_OPTION_PID, "N", 0,
     "Read this process of a recording (default: the one that allocated most)", 0},
    {"ranks", EBB_OPTION_RANKS, "LIST", 0,
     "Read only these ranks, such as 0,4-7 or local:0. 'all' treats the inputs as the ranks of one "
     "job",
     0},
    {"device", EBB_OPTION_DEVICE, "cpu|N", 0,
     "Read the CPU's memory or that of GPU N (default: the GPUs, if the program used any)", 0},
    {0},
};

const struct argp ebb_input_parser = {.options = input_options, parse_input, "INPUT..."};

ebb_status ebb_read_input(const ebb_common_options *options, ebb_trace *trace, ebb_error *err) {
    ebb_traces traces = {0};
    ebb_status status =
        ebb_input_traces(options->inputs, options->input_count, options->filter, &traces, err);
    if (status == EBB_OK && traces.count > 1)
        status = ebb_fail(err, EBB_BAD_INPUT, EBB_ONE_INPUT_TEXT);
    if (status == EBB_OK)
        *trace = traces.at[--traces.count];
    if (status == EBB_OK && trace->gpu.others && options->filter.memory == EBB_FILTER_ANY)
        ebb_log("%s holds several GPUs; this is GPU %" PRIu32 ", and --device picks another",
                trace->title, trace->gpu.ordinal);
    ebb_traces_free(&traces);
    return status;
}

error_t ebb_parse_common_option(int key, char *text, struct argp_state *state) {
    ebb_common_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options;
        return 0;
    case 'o':
        options->output = text;
        return 0;
    case 'f':
        options->force = true;
        return 0;
    case EBB_OPTION_JSON:
        options->json = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}
