#include "tool/cli/commands/record_files.h"

enum { OPTION_STEPS = EBB_OPTION_OWN, OPTION_SKIP, OPTION_PAUSED };

typedef struct {
    ebb_launch launch;
    const char *output;
} recording;

static error_t parse(int key, char *text, struct argp_state *state) {
    recording *r = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &r->launch;
    else if (key == 'o')
        r->output = text;
    else if (key == OPTION_STEPS && ebb_count_option("--steps", text) < 2)
        argp_error(state, "--steps: give at least 2, since the first step includes set-up");
    else if (key == OPTION_STEPS)
        ebb_set_variable("EBBTIDE_STEPS", text);
    else if (key == OPTION_SKIP && ebb_count_option("--skip", text))
        ebb_set_variable("EBBTIDE_SKIP", text);
    else if (key == OPTION_PAUSED)
        ebb_default_variable("EBBTIDE_SKIP", "0");
    else if (key != OPTION_SKIP)
        return ARGP_ERR_UNKNOWN;
    return 0;
}

int ebb_command_record(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"output", 'o', "FILE", 0,
         "The database to write (default: ebbtide.db). Each process puts its host, pid, rank and "
         "variables for %h, %p, %r and %q{VAR}",
         0},
        {"steps", OPTION_STEPS, "N", 0, "Stop recording after N marked steps; the program goes on",
         0},
        {"skip", OPTION_SKIP, "N", 0, "Begin paused, and resume after N marked steps", 0},
        {"paused", OPTION_PAUSED, NULL, 0,
         "Begin paused, until 'ebbtide ctl' or the program resumes", 0},
        {0},
    };
    static const struct argp_child children[] = {{.argp = &ebb_launch_parser}, {0}};
    static const struct argp parser = {own, parse,
                                       .doc = "Record a program's allocations and ops into SQLite.",
                                       .children = children};
    recording r = {.launch.recording = true};
    argp_err_exit_status = EBB_EXIT_NOT_STARTED;
    ebb_parse_command(&parser, argc, argv, ARGP_IN_ORDER, &r);

    ebb_error err;
    ebb_recordings files;
    ebb_ending ending = {.status = EBB_EXIT_NOT_STARTED};
    if (ebb_recordings_open(&files, r.output, &r.launch, &err) == EBB_OK)
        ending = ebb_launch_program(&r.launch, ebb_recordings_catch_up, &files);
    else
        ebb_log("%s", err.message);
    ebb_recordings_close(&files, &ending);
    return ending.status;
}
