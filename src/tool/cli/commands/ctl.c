/* `ebbtide ctl`: sends a request to running recorders, and prints their replies. */
#include "tool/cli/commands/ctl.h"

#include "base/path_template.h"
#include "base/rank.h"
#include "protocol/control/target.h"
#include "tool/cli/commands/commands.h"
#include "tool/cli/common/environment.h"
#include "tool/cli/common/exit_status.h"

#include <string.h>

enum { OPTION_RESET = EBB_OPTION_FIRST_LOCAL, OPTION_JOB, OPTION_TIMEOUT, OPTION_FOR_LIBRARY };

typedef enum { STATUS, PAUSE, RESUME, DUMP, STATS, SET, ACTIONS } ctl_action;

static const struct {
    const char *name;
    ebb_ctl_command ask;
} actions[ACTIONS] = {{"status", EBB_CTL_STATUS}, {"pause", EBB_CTL_PAUSE},
                      {"resume", EBB_CTL_RESUME}, {"dump", EBB_CTL_FLUSH},
                      {"stats", EBB_CTL_FLUSH},   {"set", EBB_CTL_SET}};

#define ACTION_LIST "status, pause, resume, dump, stats or set"

typedef struct {
    const char *target, *output;
    ctl_action action;
    ebb_ctl_request request;
    int64_t timeout_ns;
    bool force, json, all, reset;
    bool for_library; /* run by the library, which reads either the JSON or an error message */
    ebb_ctl_calls calls;
    ebb_dumps dumps;
    ebb_spool_stats *stats; /* one for each call */
} ctl_state;

static void parse_argument(ctl_state *c, const char *text, struct argp_state *state) {
    ebb_error err;
    if (state->arg_num == 0) {
        c->target = text;
    } else if (state->arg_num == 1) {
        while (c->action < ACTIONS && strcmp(actions[c->action].name, text) != 0)
            c->action++;
        if (c->action == ACTIONS)
            argp_error(state, "'%s' is not an action; give " ACTION_LIST, text);
    } else if (c->action == SET) {
        ebb_check_option("set", ebb_ctl_parse_setting(&c->request, text, &err), &err);
    } else if (c->action == DUMP && !c->output) {
        c->output = text;
    } else {
        argp_error(state, "unexpected argument '%s' for %s", text, actions[c->action].name);
    }
}

static void check_arguments(const ctl_state *c, struct argp_state *state) {
    ebb_error err;
    if (state->arg_num < 2)
        argp_error(state, "give a TARGET, such as all, and then " ACTION_LIST);
    if (c->action == SET && state->arg_num == 2)
        argp_error(state, "give what to set: steps=N, pause-at=N or resume-at=N");
    if (c->action != DUMP && (c->output || c->force))
        argp_error(state, "--output and --force work only with dump");
    if (c->action != STATS && (c->reset || c->all))
        argp_error(state, "--reset and --all work only with stats");
    if (c->output && !c->for_library)
        ebb_check_option("dump", ebb_check_path_template(c->output, &err), &err);
}

static error_t parse(int key, char *text, struct argp_state *state) {
    ctl_state *c = state->input;
    ebb_error err;
    c->force |= key == 'f';
    c->json |= key == EBB_OPTION_JSON;
    c->all |= key == EBB_OPTION_ALL;
    c->reset |= key == OPTION_RESET;
    c->for_library |= key == OPTION_FOR_LIBRARY;
    if (key == 'o')
        c->output = text;
    else if (key == OPTION_JOB && !*text)
        argp_error(state, "--job: give a name");
    else if (key == OPTION_JOB)
        ebb_setenv("EBBTIDE_JOB", text);
    else if (key == OPTION_TIMEOUT)
        ebb_check_option("--timeout", ebb_parse_duration(text, &c->timeout_ns, &err), &err);
    else if (key == ARGP_KEY_ARG)
        parse_argument(c, text, state);
    else if (key == ARGP_KEY_END)
        check_arguments(c, state);
    else if (key <= 0 || key > OPTION_FOR_LIBRARY)
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static void read_stats(ctl_state *c) {
    c->stats = EBB_NEW(ebb_spool_stats, c->calls.count);
    for (size_t i = 0; i < c->calls.count; i++) {
        ebb_ctl_call *call = &c->calls.at[i];
        ebb_spool_prefix part = ebb_written_prefix(call);
        ebb_error err;
        if (ebb_call_succeeded(call) &&
            ebb_spool_stats_read(&part, call->reply.stats_order, &c->stats[i], &err) != EBB_OK)
            call->error = err;
    }
}

/* Resets only the events that were shown, so that each event is counted exactly once. */
static void reset_stats(ctl_state *c) {
    EBB_EACH (call, c->calls)
        call->request = (ebb_ctl_request){.command = EBB_CTL_RESET, .order = call->reply.order};
    ebb_ctl_calls_run(&c->calls, c->timeout_ns);
}

static void print_text(const ctl_state *c) {
    if (c->action == DUMP)
        ebb_dumps_print(&c->dumps);
    else if (c->action != STATS)
        ebb_recorders_print(&c->calls);
    for (size_t i = 0, shown = 0; c->stats && i < c->calls.count; i++)
        if (ebb_call_succeeded(&c->calls.at[i])) {
            fputs(shown++ ? "\n" : "", stdout);
            ebb_recorder_stats_print(&c->calls.at[i], &c->stats[i], c->all);
        }
}

static void print_json(const ctl_state *c) {
    yajl_gen json = ebb_json_begin(stdout);
    ebb_json_text(json, "host", ebb_own_rank().host);
    ebb_json_array(json, "recorders");
    for (size_t i = 0; i < c->calls.count; i++) {
        ebb_json_object(json, NULL);
        ebb_recorder_json(&c->calls.at[i], json);
        if (c->stats && ebb_call_succeeded(&c->calls.at[i]))
            ebb_recorder_stats_json(&c->stats[i], json);
        else if (c->stats)
            ebb_json_text(json, "stats", NULL);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
    if (c->action == DUMP)
        ebb_dumps_json(&c->dumps, json);
    ebb_json_end(json);
}

static const ebb_error *first_error(const ebb_ctl_calls *calls) {
    EBB_EACH (call, *calls)
        if (!ebb_call_succeeded(call))
            return &call->error;
    return NULL;
}

static bool any_succeeded(const ebb_ctl_calls *calls) {
    EBB_EACH (call, *calls)
        if (ebb_call_succeeded(call))
            return true;
    return false;
}

/* `missed` has a message if part of the target matched no recorder. */
static ebb_status print_results(ctl_state *c, ebb_status status, const ebb_error *missed,
                                ebb_error *err) {
    const ebb_error *fault = missed->message[0] ? missed : first_error(&c->calls);
    if (c->for_library && (status != EBB_OK || fault)) {
        fputs(status == EBB_OK ? fault->message : err->message, stdout);
        return ebb_fail(err, EBB_NO_FIT, "%s", "");
    }
    if (c->json && (status == EBB_OK || status == EBB_NO_FIT || c->dumps.count))
        print_json(c);
    else if (!c->json)
        print_text(c);
    if (c->reset && fflush(stdout) == 0 && !ferror(stdout))
        reset_stats(c);
    if (missed->message[0])
        ebb_log("%s", missed->message);
    EBB_EACH (call, c->calls)
        if (!ebb_call_succeeded(call))
            ebb_log("%s", call->error.message);
    bool failed = missed->message[0] || first_error(&c->calls);
    return status == EBB_OK && failed ? ebb_fail(err, EBB_NO_FIT, "%s", "") : status;
}

static ebb_status run_action(ctl_state *c, ebb_error *err) {
    ebb_ctl_addresses found = {0};
    ebb_error missed = {0};
    if (*c->target || !c->for_library)
        EBB_TRY(ebb_target_find(c->target, false, &found, &missed, err));
    c->request.command = actions[c->action].ask;
    c->calls = ebb_ctl_calls_make(&found, &c->request);
    free(found.at);
    if (!c->calls.count && !missed.message[0] && !c->for_library) {
        if (c->action != STATUS)
            ebb_error_set(&missed, "no recorder is running");
        else if (!c->json)
            puts("No recorder is running.");
    }
    ebb_ctl_calls_run(&c->calls, c->timeout_ns);
    ebb_status status = EBB_OK;
    if (c->action == DUMP && any_succeeded(&c->calls))
        status = ebb_dumps_write(&c->calls, c->output, c->force, &c->dumps, err);
    if (c->action == STATS)
        read_stats(c);
    return print_results(c, status, &missed, err);
}

int ebb_command_ctl(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"output", 'o', "FILE", 0,
         "Where dump writes (default: next to the recording). In the name, %h is the host, %p the "
         "pid, %r the rank and %q{VAR} an environment variable",
         0},
        {"reset", OPTION_RESET, NULL, 0, "Reset the statistics after showing them", 0},
        {"all", EBB_OPTION_ALL, NULL, 0, "Show every row of the statistics", 0},
        {"job", OPTION_JOB, "NAME", 0,
         "Limit 'all' and 'rank:N' to programs started with EBBTIDE_JOB=NAME", 0},
        {"timeout", OPTION_TIMEOUT, "TIME", 0, "How long to wait for answers (default: 10s)", 0},
        {"for-library", OPTION_FOR_LIBRARY, NULL, OPTION_HIDDEN, NULL, 0},
        EBB_FORCE_OPTION,
        EBB_JSON_OPTION,
        {0},
    };
    static const struct argp parser = {
        own, parse, "TARGET status|pause|resume|stats\nTARGET dump [FILE]\nTARGET set KEY=N...",
        .doc = "Control the programs that you are running under 'ebbtide record' on this machine. "
               "dump writes the trace so far, and recording continues.\v"
               "TARGET is all, a pid (with its child processes), pid:N (that process alone), "
               "rank:N, rank:N-M, or the file being recorded. Separate several with commas.\n\n"
               "KEY is steps (stop recording once N steps are recorded), pause-at or resume-at "
               "(when the program's step N ends). +N counts from the current step, and 'none' "
               "clears the setting."};
    ctl_state c = {.timeout_ns = EBB_CTL_TIMEOUT_NS};
    ebb_parse_command(&parser, argc, argv, 0, &c);

    ebb_error err;
    ebb_status status = run_action(&c, &err);
    for (size_t i = 0; c.stats && i < c.calls.count; i++)
        ebb_spool_stats_free(&c.stats[i]);
    free(c.stats);
    ebb_dumps_free(&c.dumps);
    free(c.calls.at);
    return ebb_finish_command(status, &err);
}
