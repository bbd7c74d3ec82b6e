/* `ebbtide record`: runs a program and records it into one or more traces. */
#include "tool/cli/commands/commands.h"
#include "tool/cli/commands/record_files.h"
#include "tool/cli/common/environment.h"

enum { OPTION_STEPS = EBB_OPTION_FIRST_LOCAL, OPTION_SKIP, OPTION_PAUSED };

typedef struct {
    ebb_launch launch;
    const char *output;
} record_options;

static error_t parse(int key, char *text, struct argp_state *state) {
    record_options *r = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &r->launch;
    else if (key == 'o')
        r->output = text;
    else if (key == OPTION_STEPS && ebb_parse_count_option("--steps", text) < 2)
        argp_error(state, "--steps: give at least 2, since the first step includes set-up");
    else if (key == OPTION_STEPS)
        ebb_setenv("EBBTIDE_STEPS", text);
    else if (key == OPTION_SKIP && ebb_parse_count_option("--skip", text))
        ebb_setenv("EBBTIDE_SKIP", text);
    else if (key == OPTION_PAUSED)
        ebb_setenv_default("EBBTIDE_SKIP", "0");
    else if (key != OPTION_SKIP)
        return ARGP_ERR_UNKNOWN;
    return 0;
}

int ebb_command_record(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"output", 'o', "FILE", 0,
         "The trace to write (default: ebbtide.db). In the name, %h is the host, %p the pid, %r "
         "the rank and %q{VAR} an environment variable",
         0},
        {"steps", OPTION_STEPS, "N", 0, "Stop recording after N steps; the program keeps running",
         0},
        {"skip", OPTION_SKIP, "N", 0, "Skip the first N steps", 0},
        {"paused", OPTION_PAUSED, NULL, 0,
         "Start paused, until 'ebbtide ctl' or the program resumes recording", 0},
        {0},
    };
    static const struct argp_child children[] = {{.argp = &ebb_launch_parser}, {0}};
    static const struct argp parser = {
        own, parse,
        .doc = "Run a program and record its tensor allocations and ops into a trace, which is a "
               "SQLite file.\vRecord at least three steps. A step ends at each optimizer step, or "
               "at each call of ebb_step(). If the job does not fit in memory, add --budget.",
        .children = children};
    record_options r = {.launch.recording = true};
    argp_err_exit_status = EBB_EXIT_NOT_STARTED;
    ebb_parse_command(&parser, argc, argv, ARGP_IN_ORDER, &r);

    ebb_error err;
    ebb_record_files files;
    ebb_exit_info exit_info = {.status = EBB_EXIT_NOT_STARTED};
    if (ebb_record_files_open(&files, r.output, &r.launch, &err) == EBB_OK)
        exit_info = ebb_launch_program(&r.launch, ebb_record_files_poll, &files);
    else
        ebb_log("%s", err.message);
    ebb_record_files_close(&files, &exit_info);
    return exit_info.status;
}
