#include "tool/cli/common/options.h"

#include "base/alloc.h"
#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

void ebb_parse_command(const struct argp *parser, int argc, char **argv, unsigned flags,
                       void *input) {
    if (argp_parse(parser, argc, argv, flags, NULL, input) != 0) /* it exits on a mistake */
        ebb_exit_out_of_memory();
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
