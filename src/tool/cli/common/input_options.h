/* The options of every command that reads a trace (INPUT, which process or GPU to read, and the
 * output), and reading that trace. */
#ifndef EBB_TOOL_CLI_COMMON_INPUT_OPTIONS_H
#define EBB_TOOL_CLI_COMMON_INPUT_OPTIONS_H

#include "tool/cli/common/options.h"
#include "tool/store/trace_tables.h"

#define EBB_ONE_INPUT_TEXT "give one INPUT, or an execution trace and its profiler trace"

/* A paragraph for the end of --help. */
#define EBB_INPUT_HELP                                                                             \
    "INPUT is a trace from 'ebbtide record', a PyTorch memory snapshot or profiler trace, or a "   \
    "CSV trace. Its peak load is the most tensor memory that is live at once."

typedef struct {
    const char *const *inputs, *output;
    size_t input_count;
    ebb_trace_filter filter;
    bool force, json;
} ebb_common_options;

/* Parses INPUT, --pid, --ranks and --device into an ebb_common_options. */
extern const struct argp ebb_input_parser;

/* Reads the inputs, which must make one trace. The caller frees it whether or not this fails. */
ebb_status ebb_read_input(const ebb_common_options *options, ebb_trace *trace, ebb_error *err);

/* A parser function for -o, --force and --json, whose input is an ebb_common_options. It passes
 * that to its first child. */
error_t ebb_parse_common_option(int key, char *text, struct argp_state *state);

#endif
