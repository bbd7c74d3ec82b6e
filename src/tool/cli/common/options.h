/* What the commands share. Each takes argv from its own name on and returns the exit status. */
#ifndef EBB_TOOL_CLI_COMMON_OPTIONS_H
#define EBB_TOOL_CLI_COMMON_OPTIONS_H

#include "base/atomic_output.h"
#include "tool/report/report.h"
#include "tool/store/trace_tables.h"

#include <argp.h>

enum {
    EBB_EXIT_NO_FIT = 1,
    EBB_EXIT_BAD_INPUT = 2,
};

int ebb_command_record(int argc, char **argv);
int ebb_command_import(int argc, char **argv);
int ebb_command_info(int argc, char **argv);
int ebb_command_report(int argc, char **argv);
int ebb_command_plan(int argc, char **argv);
int ebb_command_run(int argc, char **argv);
int ebb_command_export(int argc, char **argv);
int ebb_command_ctl(int argc, char **argv);
int ebb_command_doctor(int argc, char **argv);
int ebb_command_plan_helper(int argc, char **argv);

/* Keys of options that have no short form, so that a parser and its children never clash. */
enum {
    EBB_OPTION_JSON = 256,
    EBB_OPTION_ALL,
    EBB_OPTION_TABLES,
    EBB_OPTION_PID,
    EBB_OPTION_DEVICE,
    EBB_OPTION_RANKS,
    EBB_OPTION_LINK_RANKS,
    EBB_OPTION_BUDGET,
    EBB_OPTION_SLOWDOWN,
    EBB_OPTION_HOST_BUDGET,
    EBB_OPTION_LINK,
    EBB_OPTION_SWAP,
    EBB_OPTION_PLACE,
    EBB_OPTION_TIME_LIMIT,
    EBB_OPTION_SEED,
    EBB_OPTION_SWAP_SCANNED,
    EBB_OPTION_WITH,
    EBB_OPTION_FIRST_LOCAL, /* a command's own begin here */
};

#define EBB_ONE_INPUT_TEXT "give one INPUT, or an execution trace and its profiler trace"

/* Paragraphs that end the --help of several commands. */
#define EBB_INPUT_HELP                                                                             \
    "INPUT is a trace from 'ebbtide record', a PyTorch memory snapshot or profiler trace, or a "   \
    "CSV trace. Its peak load is the most tensor memory that is live at once."
#define EBB_SWAP_HELP                                                                              \
    "To swap a tensor is to offload it while it is idle (from a GPU to host memory, or from the "  \
    "CPU to disk) and to prefetch it before its next use. A plan's footprint is the memory that "  \
    "it needs."

/* The options of every command that reads a trace. */
typedef struct {
    const char *const *inputs, *output;
    size_t input_count;
    ebb_trace_filter pick;
    bool force, json;
} ebb_common_options;

extern const struct argp ebb_input_parser; /* INPUT and what to pick, into an ebb_common_options */

/* Reads the inputs, which must make one trace. The caller frees it whether or not this fails. */
ebb_status ebb_read_input(const ebb_common_options *options, ebb_trace *trace, ebb_error *err);

#define EBB_FORCE_OPTION                                                                           \
    { "force", 'f', NULL, 0, "Overwrite existing files", 0 }
#define EBB_JSON_OPTION                                                                            \
    { "json", EBB_OPTION_JSON, NULL, 0, "Print JSON instead of text", 0 }

/* A parser function for -o, --force and --json, whose input is an ebb_common_options. It passes
 * that to its first child. */
error_t ebb_parse_common_option(int key, char *text, struct argp_state *state);

/* argp_parse and setenv, which end the process if memory runs out. The last keeps what is set. */
void ebb_parse_command(const struct argp *parser, int argc, char **argv, unsigned flags,
                       void *input);
void ebb_setenv(const char *name, const char *value);
void ebb_setenv_default(const char *name, const char *value);

/* Ends the process with a usage error unless status is EBB_OK. */
void ebb_check_option(const char *option, ebb_status status, const ebb_error *err);
int64_t ebb_parse_count_option(const char *option, const char *text);

/* The text of an option that takes a size. Typed as `20 GiB`, its unit is the next word, which this
 * then takes too. Release with free. */
char *ebb_size_argument(const char *text, struct argp_state *state);

/* Prints the message, if there is one, and returns the exit status. Checks standard output too. */
int ebb_finish_command(ebb_status status, ebb_error *err);

/* The words as a shell would need them typed. Release with free. */
char *ebb_shell_quote(const char *word);
char *ebb_shell_join(char *const *words);

#endif
