#include "tool/cli/common/options.h"

#include "tool/import/input.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

void ebb_parse_command(const struct argp *parser, int argc, char **argv, unsigned flags,
                       void *input) {
    if (argp_parse(parser, argc, argv, flags, NULL, input) != 0) /* it exits on a mistake */
        ebb_exit_out_of_memory();
}

void ebb_setenv(const char *name, const char *value) {
    if (setenv(name, value, 1) != 0)
        ebb_exit_out_of_memory();
}

void ebb_setenv_default(const char *name, const char *value) {
    if (!getenv(name))
        ebb_setenv(name, value);
}

void ebb_check_option(const char *option, ebb_status status, const ebb_error *err) {
    if (status == EBB_OK)
        return;
    ebb_log("%s: %s", option, err->message);
    exit(argp_err_exit_status);
}

int64_t ebb_parse_count_option(const char *option, const char *text) {
    char *rest;
    ebb_error err;
    errno = 0;
    int64_t value = strtoll(text, &rest, 10);
    if (rest == text || *rest || errno || value < 0)
        ebb_check_option(option, ebb_fail(&err, EBB_BAD_INPUT, "'%s' is not a whole number", text),
                         &err);
    return value;
}

char *ebb_size_argument(const char *text, struct argp_state *state) {
    if (state->next < state->argc && isalpha((unsigned char)*state->argv[state->next])) {
        char *joined = ebb_format("%s %s", text, state->argv[state->next]);
        if (ebb_parse_size(joined, &(uint64_t){0}, &(ebb_error){0}) == EBB_OK &&
            access(state->argv[state->next], F_OK) != 0) {
            state->next++;
            return joined;
        }
        free(joined);
    }
    return ebb_format("%s", text);
}

static error_t parse_input(int key, char *text, struct argp_state *state) {
    ebb_common_options *options = state->input;
    ebb_error err;
    switch (key) {
    case EBB_OPTION_PID:
        options->pick.pid = ebb_parse_count_option("--pid", text);
        return 0;
    case EBB_OPTION_DEVICE:
        options->pick.memory = strcmp(text, "cpu") == 0 ? EBB_FILTER_CPU : EBB_FILTER_GPU;
        if (options->pick.memory == EBB_FILTER_GPU && (!*text || text[strspn(text, "0123456789")]))
            argp_error(state, "--device: give cpu, or a GPU's number");
        if (options->pick.memory == EBB_FILTER_GPU)
            options->pick.ordinal = ebb_parse_count_option("--device", text);
        return 0;
    case EBB_OPTION_RANKS:
        ebb_check_option("--ranks", ebb_check_ranks(text, &err), &err);
        options->pick.ranks = text;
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
        ebb_input_traces(options->inputs, options->input_count, options->pick, &traces, err);
    if (status == EBB_OK && traces.count > 1)
        status = ebb_fail(err, EBB_BAD_INPUT, EBB_ONE_INPUT_TEXT);
    if (status == EBB_OK)
        *trace = traces.at[--traces.count];
    if (status == EBB_OK && trace->gpu.others && options->pick.memory == EBB_FILTER_ANY)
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

int ebb_finish_command(ebb_status status, ebb_error *err) {
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EBB_OK)
        status = ebb_fail(err, EBB_IO, "cannot write to standard output: %s", strerror(errno));
    if (status == EBB_OK)
        return 0;
    if (err->message[0])
        ebb_log("%s", err->message);
    return status == EBB_NO_FIT ? EBB_EXIT_NO_FIT : EBB_EXIT_BAD_INPUT;
}

char *ebb_shell_quote(const char *word) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_";
    if (*word && !word[strspn(word, plain)])
        return ebb_format("%s", word);
    char *quoted = EBB_NEW(char, 4 * strlen(word) + 3), *end = quoted;
    *end++ = '\'';
    for (; *word; word++)
        if (*word == '\'')
            end = stpcpy(end, "'\\''");
        else
            *end++ = *word;
    *end = '\'';
    return quoted;
}

char *ebb_shell_join(char *const *words) {
    char *line = ebb_shell_quote(*words);
    while (*++words) {
        char *word = ebb_shell_quote(*words), *longer = ebb_format("%s %s", line, word);
        free(word);
        free(line);
        line = longer;
    }
    return line;
}
