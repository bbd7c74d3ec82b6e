#include "cli/launch.h"
#include "host/file.h"
#include "report/json.h"
#include "runtime/summary.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { OPTION_PLAN = EBB_OPTION_OWN, OPTION_SUMMARY };

typedef struct {
    ebb_launch launch;
    const char *plan, *summary_path;
    char *directory; /* where each process keeps its summary */
    ebb_output out;
    ebb_summary summary; /* of the process that did most */
    size_t process_count;
} run;

static error_t parse(int key, char *text, struct argp_state *state) {
    run *r = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &r->launch;
    else if (key == OPTION_PLAN)
        r->plan = text;
    else if (key == OPTION_SUMMARY)
        r->summary_path = text;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

/* Finds whatever would stop the run, before the program has spent any time. */
static ebb_status prepare(run *r, ebb_error *err) {
    if (!r->plan && !r->launch.budget_bytes)
        return ebb_fail(err, EBB_BAD_INPUT, "run needs --plan FILE or --budget SIZE");
    if (r->plan) {
        ebb_script *script;
        EBB_TRY(ebb_load_script(r->plan, &script, err));
        ebb_status status = ebb_script_check_budget(script, r->launch.budget_bytes, err);
        r->summary.predicted_bytes = script->footprint_bytes;
        r->summary.predicted_step_ns = script->step_ns;
        free(script);
        EBB_TRY(status);
        EBB_TRY(ebb_set_path_variable("EBBTIDE_PLAN", r->plan, err));
    }
    ebb_swap_file file;
    EBB_TRY(ebb_swap_file_open(&file, err));
    close(file.fd);
    if (r->summary_path)
        EBB_TRY(ebb_output_open(&r->out, r->summary_path, r->launch.force, err));
    r->directory = ebb_format("%s/ebbtide-run-XXXXXX", ebb_swap_directory());
    if (!mkdtemp(r->directory))
        return ebb_fail(err, EBB_IO, "cannot make %s: %s", r->directory, strerror(errno));
    return ebb_set_path_variable("EBBTIDE_SUMMARIES", r->directory, err);
}

static uint64_t allocations(const ebb_summary *s) {
    return s->allocations_on_plan + s->allocations_off_plan;
}

static bool did_more(const ebb_summary *a, const ebb_summary *b) {
    uint64_t a_steps = a->steps_on_plan + a->steps_off_plan;
    uint64_t b_steps = b->steps_on_plan + b->steps_off_plan;
    return a_steps != b_steps ? a_steps > b_steps : allocations(a) > allocations(b);
}

static void collect(run *r) {
    DIR *directory = opendir(r->directory);
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        ebb_summary summary;
        int fd = openat(dirfd(directory), entry->d_name, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            continue;
        if (read(fd, &summary, sizeof summary) == sizeof summary && allocations(&summary)) {
            r->process_count++;
            if (did_more(&summary, &r->summary))
                r->summary = summary;
        }
        close(fd);
    }
    if (directory)
        closedir(directory);
    r->summary.reason[sizeof r->summary.reason - 1] = '\0';
}

static void write_summary(const run *r, const ebb_ending *ending, FILE *file) {
    const ebb_summary *s = &r->summary;
    int64_t steps = (int64_t)s->steps_on_plan;
    yajl_gen json = ebb_json_begin(file);
    ebb_json_number(json, "steps_on_plan", steps);
    ebb_json_number(json, "steps_off_plan", s->steps_off_plan);
    ebb_json_number(json, "allocations_on_plan", s->allocations_on_plan);
    ebb_json_number(json, "allocations_off_plan", s->allocations_off_plan);
    ebb_json_number(json, "joins", s->joins);
    ebb_json_text(json, "off_plan_because", s->reason[0] ? s->reason : NULL);
    ebb_json_number(json, "moved_bytes", s->swapped_bytes + s->paged_bytes);
    ebb_json_number(json, "paged_bytes", s->paged_bytes);
    ebb_json_number(json, "peak_bytes", s->peak_bytes);
    ebb_json_number(json, "predicted_bytes", r->plan ? (int64_t)s->predicted_bytes : -1);
    ebb_json_number(json, "step_ns", steps ? s->on_plan_ns / steps : -1);
    ebb_json_number(json, "stall_ns", steps ? s->stall_ns / steps : -1);
    ebb_json_number(json, "predicted_step_ns", r->plan ? s->predicted_step_ns : -1);
    ebb_json_number(json, "processes", r->process_count);
    ebb_json_text(json, "ending", ending->words);
    ebb_json_end(json);
}

static void conclude(run *r, const ebb_ending *ending) {
    collect(r);
    if (r->process_count)
        ebb_summary_say(&r->summary, r->launch.quiet);
    else
        ebb_say("warning: nothing was applied: " EBB_UNSEEN);
    if (r->process_count > 1 && !r->launch.quiet)
        ebb_say("those figures are for the busiest of %zu processes, each with its own budget",
                r->process_count);
    if (r->out.file)
        write_summary(r, ending, r->out.file);
}

int ebb_command_run(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"plan", OPTION_PLAN, "FILE", 0, "The plan to apply (default: $EBBTIDE_PLAN)", 0},
        {"summary", OPTION_SUMMARY, "FILE", 0, "Write what happened here, as JSON", 0},
        {0},
    };
    static const struct argp_child children[] = {{.argp = &ebb_launch_parser}, {0}};
    static const struct argp parser = {own, parse, .doc = "Run a program under a plan.",
                                       .children = children};
    const char *inherited = getenv("EBBTIDE_PLAN");
    run r = {.plan = inherited && *inherited ? inherited : NULL};
    argp_err_exit_status = EBB_EXIT_NOT_STARTED;
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &r);

    ebb_error err = {0};
    ebb_ending ending = {.status = EBB_EXIT_NOT_STARTED};
    if (prepare(&r, &err) == EBB_OK)
        ending = ebb_launch_program(&r.launch, NULL, NULL);
    if (ending.started)
        conclude(&r, &ending);
    if (ebb_output_close(&r.out, ending.started ? EBB_OK : EBB_IO, &err) != EBB_OK &&
        err.message[0])
        ebb_say("%s", err.message);
    if (r.directory)
        ebb_remove_directory(r.directory);
    free(r.directory);
    return ending.status;
}
