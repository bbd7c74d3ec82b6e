/* Helpers for parsing command-line options with argp, and the keys of the shared options. */
#ifndef EBB_TOOL_CLI_COMMON_OPTIONS_H
#define EBB_TOOL_CLI_COMMON_OPTIONS_H

#include "base/error.h"

#include <argp.h>
#include <stdint.h>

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
    EBB_OPTION_RECOMPUTE,
    EBB_OPTION_WITH,
    EBB_OPTION_FIRST_LOCAL, /* each command numbers its own options from here */
};

#define EBB_FORCE_OPTION                                                                           \
    { "force", 'f', NULL, 0, "Overwrite existing files", 0 }
#define EBB_JSON_OPTION                                                                            \
    { "json", EBB_OPTION_JSON, NULL, 0, "Print JSON instead of text", 0 }

/* As argp_parse, but exits if memory runs out. */
void ebb_parse_command(const struct argp *parser, int argc, char **argv, unsigned flags,
                       void *input);

/* Ends the process with a usage error unless status is EBB_OK. */
void ebb_check_option(const char *option, ebb_status status, const ebb_error *err);
int64_t ebb_parse_count_option(const char *option, const char *text);

/* The text of an option that takes a size. Typed as `20 GiB`, its unit is the next word, which this
 * then takes too. Release with free. */
char *ebb_size_argument(const char *text, struct argp_state *state);

#endif
