/* `ebbtide run`: runs a program with a plan or a budget, then reports how it went. */
#include "base/atomic_output.h"
#include "base/path_template.h"
#include "base/shm_slots.h"
#include "base/swap_file.h"
#include "protocol/autoplan.h"
#include "protocol/run_stats.h"
#include "tool/cli/commands/commands.h"
#include "tool/cli/commands/run_mark_validated.h"
#include "tool/cli/commands/run_min_on_plan.h"
#include "tool/cli/commands/run_summary.h"
#include "tool/cli/common/environment.h"
#include "tool/cli/common/launch_program.h"
#include "tool/cli/common/plan_loader.h"
#include "tool/report/output/json_writer.h"
#include "tool/trace/trace.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
    OPTION_PLAN = EBB_OPTION_FIRST_LOCAL,
    OPTION_SUMMARY,
    OPTION_VALIDATE,
    OPTION_PLANNING,
    OPTION_MIN_ON_PLAN
};
enum { CYCLES_TO_VALIDATE = 2, EXIT_NOT_VALIDATED = 1, EXIT_TOO_FEW_ON_PLAN = 3 };

typedef struct {
    ebb_launch launch;
    const char *plan, *summary_path;
    const char *eviction_option; /* --swap or --recompute, if either was given */
    int stats_fd;                /* shared memory in which each process keeps its statistics */
    ebb_output out;
    ebb_run_summary all;
    ebb_run_stats summary; /* of the worst rank, or else the process that did most */
    size_t process_count, rank_count;
    bool validating, on_device; /* the plan or the budget is a GPU's */
    double min_on_plan;         /* a fraction; negative if none is asked for */
    uint64_t steps_to_validate;
    ebb_plan_marker marker;
} run_state;

static void choose_planning(const char *text) {
    ebb_planning_mode mode;
    ebb_error err;
    ebb_check_option("--planning", ebb_parse_planning(text, &mode, &err), &err);
    ebb_setenv("EBBTIDE_PLANNING", text);
}

static void choose_eviction(const char *option, const char *variable, const char *text) {
    bool searches;
    ebb_error err;
    ebb_check_option(option, ebb_parse_none_or_search(text, &searches, &err), &err);
    ebb_setenv(variable, text);
}

static double parse_min_on_plan(const char *text) {
    double fraction = 0;
    ebb_error err;
    ebb_status status = ebb_parse_percent(text, &fraction, &err);
    if (status == EBB_OK && fraction > 1)
        status = ebb_fail(&err, EBB_BAD_INPUT, "give at most 100%%");
    ebb_check_option("--min-on-plan", status, &err);
    return fraction;
}

static error_t parse(int key, char *text, struct argp_state *state) {
    run_state *r = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &r->launch;
    else if (key == OPTION_PLAN)
        r->plan = text;
    else if (key == OPTION_SUMMARY)
        r->summary_path = text;
    else if (key == OPTION_VALIDATE)
        r->validating = true;
    else if (key == OPTION_MIN_ON_PLAN)
        r->min_on_plan = parse_min_on_plan(text);
    else if (key == OPTION_PLANNING)
        choose_planning(text);
    else if (key == EBB_OPTION_SWAP)
        choose_eviction(r->eviction_option = "--swap", "EBBTIDE_SWAP", text);
    else if (key == EBB_OPTION_RECOMPUTE)
        choose_eviction(r->eviction_option = "--recompute", "EBBTIDE_RECOMPUTE", text);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static ebb_status prepare_plan(run_state *r, ebb_error *err) {
    if (r->validating) {
        ebb_setenv("EBBTIDE_VALIDATE", "1");
        EBB_TRY(ebb_plan_marker_open(&r->marker, r->plan, err));
    }
    ebb_compiled_plan_set plans;
    EBB_TRY(ebb_load_compiled_plans(r->plan, r->launch.command, &plans, err));
    ebb_status status = ebb_compiled_plan_set_check_budget(&plans, r->launch.budget_bytes, err);
    const ebb_compiled_plan *plan = plans.at[EBB_DEFAULT_PLAN];
    r->summary.predicted_bytes = plan->footprint_bytes;
    r->summary.predicted_step_ns = plan->step_ns;
    r->on_device = plan->on_device;
    r->steps_to_validate = (uint64_t)CYCLES_TO_VALIDATE * plan->marks_per_cycle;
    ebb_compiled_plan_set_free(&plans);
    EBB_TRY(status);
    if (!r->on_device && (r->validating || r->launch.auto_budget))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s is for a GPU, and %s was not planned from a recording of one",
                        r->validating ? "--validate" : "--budget auto", r->plan);
    return ebb_setenv_path("EBBTIDE_PLAN", r->plan, err);
}

/* A task that --ranks excludes must not create the summary file. */
static ebb_status prepare_summary(run_state *r, ebb_error *err) {
    const char *path = r->summary_path;
    unsetenv("EBBTIDE_SUMMARY_NAME");
    if (!path)
        return EBB_OK;
    if (!ebb_is_path_template(path) && !(r->launch.ranks && ebb_own_rank().count > 1))
        return ebb_output_open(&r->out, path, r->launch.force, err);
    ebb_setenv("EBBTIDE_SUMMARY_NAME", path);
    return ebb_check_path_template(path, err);
}

/* Checks everything that could fail the run, before the program is started. */
static ebb_status prepare(run_state *r, ebb_error *err) {
    if (!r->plan && r->validating)
        return ebb_fail(err, EBB_BAD_INPUT, "--validate needs --plan FILE");
    if (!r->plan && !r->launch.budget_bytes && !r->launch.auto_budget)
        return ebb_fail(err, EBB_BAD_INPUT, "run needs --plan FILE or --budget SIZE");
    if (r->plan && r->eviction_option)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "%s cannot change a saved plan; give it to 'ebbtide plan'",
                        r->eviction_option);
    r->on_device = r->launch.auto_budget;
    if (r->plan)
        EBB_TRY(prepare_plan(r, err));
    if (!r->on_device) {
        ebb_swap_file file;
        EBB_TRY(ebb_swap_file_open(&file, err));
        close(file.fd);
    }
    EBB_TRY(prepare_summary(r, err));
    r->stats_fd = ebb_shm_slots_create();
    if (r->stats_fd < 0)
        return ebb_fail(err, EBB_IO, "cannot make a memfd: %s", strerror(errno));
    char *address = ebb_shm_slots_address(r->stats_fd);
    ebb_setenv("EBBTIDE_SUMMARIES", address);
    free(address);
    return EBB_OK;
}

/* A process may have statistics for both the CPU and a GPU. If any GPU has some, the CPU's are
 * ignored. */
static void select_worst(run_state *r) {
    if (!r->all.count)
        return;
    ebb_run_summary ranks = ebb_run_summary_by_rank(&r->all);
    r->summary =
        ranks.count ? *ebb_worst_stats(&ranks) : ebb_worst_stats_of_process(&r->all, r->all.at);
    r->rank_count = ranks.count;
    r->process_count = ebb_count_processes(&r->all, r->summary.on_device);
    EBB_EACH (s, r->all) {
        if (s->fault[0]) /* of any process */
            memcpy(r->summary.fault, s->fault, sizeof s->fault);
    }
    free(ranks.at);
}

static void write_summary(const run_state *r, const ebb_exit_info *exit_info, FILE *file) {
    yajl_gen json = ebb_json_begin(file);
    ebb_run_summary_json(&r->all, &r->summary, json);
    ebb_json_number(json, "processes", r->process_count);
    ebb_json_text(json, "ending", exit_info->words);
    ebb_json_end(json);
}

/* Writes one file for each distinct expansion of the --summary pattern. */
static void write_named_summaries(const run_state *r, const ebb_exit_info *exit_info) {
    for (size_t i = 0; i < r->all.count; i++) {
        const ebb_run_stats *s = &r->all.at[i];
        run_state some = *r;
        some.all = ebb_run_summary_for_file(&r->all, i);
        select_worst(&some);
        ebb_error err = {0};
        if (some.all.count && s->is_nameless) {
            ebb_error_set(&err, "no summary was written: %s", s->file);
        } else if (some.all.count && s->file[0] &&
                   ebb_output_open(&some.out, s->file, r->launch.force, &err) == EBB_OK) {
            write_summary(&some, exit_info, some.out.file);
            ebb_output_close(&some.out, EBB_OK, &err);
        }
        if (err.message[0])
            ebb_log("%s", err.message);
        free(some.all.at);
    }
}

static void report_run(run_state *r, const ebb_exit_info *exit_info) {
    r->all = ebb_run_summary_read(r->stats_fd);
    select_worst(r);
    ebb_rank own = ebb_own_rank();
    if (!r->all.count && r->launch.ranks) {
        if (own.count <= 1 || ebb_rank_is_listed(r->launch.ranks, &own))
            ebb_log("warning: nothing was applied: no rank among %s allocated anything",
                    r->launch.ranks);
    } else if (r->on_device && !r->summary.on_device)
        ebb_log("warning: nothing was applied: the %s is for a GPU, and the program allocated "
                "nothing on one",
                r->plan ? "plan" : "budget");
    else if (r->process_count)
        ebb_run_summary_print(&r->all, &r->summary, r->launch.quiet);
    else
        ebb_log("warning: nothing was applied: " EBB_NO_EVENTS_TEXT);
    if (r->rank_count > 1 && !r->launch.quiet)
        ebb_log("these figures are for rank %" PRIu32
                ", the worst of %zu, each with its own budget",
                r->summary.rank.number, r->rank_count);
    else if (r->process_count > 1 && !r->launch.quiet)
        ebb_log("these figures are for the busiest of %zu processes, each with its own budget",
                r->process_count);
    if (r->out.file)
        write_summary(r, exit_info, r->out.file);
    else
        write_named_summaries(r, exit_info);
}

static ebb_status check_validation_run(const run_state *r, const ebb_exit_info *exit_info,
                                       ebb_error *err) {
    const ebb_run_stats *s = &r->summary;
    uint64_t steps = ebb_most_steps_on_a_gpu(&r->all, s);
    if (s->fault[0])
        return ebb_fail(
            err, EBB_BAD_INPUT,
            "the GPU faulted (%s), probably because a kernel used a block that was swapped out",
            s->fault);
    if (exit_info->status)
        return ebb_fail(err, EBB_BAD_INPUT, "the program %s%s", ebb_exit_verb(exit_info),
                        exit_info->words);
    if (steps < r->steps_to_validate)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "validation needs %" PRIu64 " steps on plan, and the program ran %" PRIu64,
                        r->steps_to_validate, steps);
    return EBB_OK;
}

/* Returns the exit status. */
static int finish_validation(run_state *r, const ebb_exit_info *exit_info) {
    ebb_error err;
    if (check_validation_run(r, exit_info, &err) != EBB_OK ||
        ebb_mark_validated(&r->marker, &r->all, r->steps_to_validate, &err) != EBB_OK) {
        ebb_log("%s is not validated: %s", r->plan, err.message);
        return exit_info->status ? exit_info->status : EXIT_NOT_VALIDATED;
    }
    if (!r->launch.quiet)
        ebb_log("%s is validated: no kernel used a block that was swapped out", r->plan);
    return 0;
}

static void print_failure(const run_state *r, const ebb_exit_info *exit_info) {
    const ebb_run_stats *failed = ebb_worst_failure(&r->all);
    if (failed && (exit_info->status || !r->launch.quiet))
        ebb_run_stats_print_failure(failed);
}

/* Returns the exit status. A task that --ranks excludes has nothing to meet. */
static int check_steps_on_plan(const run_state *r) {
    ebb_rank own = ebb_own_rank();
    ebb_error err;
    if (!r->all.count && r->launch.ranks && own.count > 1 &&
        !ebb_rank_is_listed(r->launch.ranks, &own))
        return 0;
    if (ebb_check_min_on_plan(&r->all, r->on_device || r->summary.on_device, r->min_on_plan, &err))
        return 0;
    ebb_log("--min-on-plan %g%% is not met: %s", 100 * r->min_on_plan, err.message);
    return EXIT_TOO_FEW_ON_PLAN;
}

int ebb_command_run(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"plan", OPTION_PLAN, "FILE", 0, "The plan to apply (default: $EBBTIDE_PLAN)", 0},
        {"summary", OPTION_SUMMARY, "FILE", 0,
         "Write the run's statistics as JSON. In the name, %h is the host, %p the pid, %r the rank "
         "and %q{VAR} an environment variable",
         0},
        {"planning", OPTION_PLANNING, "HOW", 0,
         "With --budget and no --plan, how a plan is made during the run: 'background' (the "
         "default), 'wait' (the program waits for it) or 'off' (only page on demand)",
         0},
        {"recompute", EBB_OPTION_RECOMPUTE, "none|search", 0,
         "With --budget and no --plan, whether the plan may drop idle tensors and rebuild them "
         "(default: search, unless --swap is given)",
         0},
        {"swap", EBB_OPTION_SWAP, "none|search", 0,
         "With --budget and no --plan, whether the plan may offload idle tensors (default: search)",
         0},
        {"min-on-plan", OPTION_MIN_ON_PLAN, "PERCENT", 0,
         "Exit with status 3 if the program succeeds, but on some rank less than this share of the "
         "steps after warm-up ran on plan, such as 90%",
         0},
        {"validate", OPTION_VALIDATE, NULL, 0,
         "Test a plan made with --swap-scanned: unmap GPU memory while it is swapped out, so that "
         "any use of it faults. If none does, mark the plan as validated",
         0},
        {0},
    };
    static const struct argp_child children[] = {{.argp = &ebb_launch_parser}, {0}};
    static const struct argp parser = {
        own, parse,
        .doc = "Run a program in less memory, with a saved plan or with just a budget.\vOn plan, "
               "idle tensors are offloaded or dropped, and then prefetched or rebuilt before their "
               "next use. A step that "
               "differs from the plan runs off plan: memory is paged on demand, which is slower "
               "and gives the same results.",
        .children = children};
    const char *inherited = getenv("EBBTIDE_PLAN");
    run_state r = {.plan = inherited && *inherited ? inherited : NULL, .min_on_plan = -1};
    argp_err_exit_status = EBB_EXIT_NOT_STARTED;
    ebb_parse_command(&parser, argc, argv, ARGP_IN_ORDER, &r);

    ebb_error err = {0};
    ebb_exit_info exit_info = {.status = EBB_EXIT_NOT_STARTED};
    if (prepare(&r, &err) == EBB_OK)
        exit_info = ebb_launch_program(&r.launch, NULL, NULL);
    if (exit_info.started)
        report_run(&r, &exit_info);
    if (exit_info.started && r.validating)
        exit_info.status = finish_validation(&r, &exit_info);
    if (exit_info.started)
        print_failure(&r, &exit_info);
    if (exit_info.started && !exit_info.status && r.min_on_plan >= 0)
        exit_info.status = check_steps_on_plan(&r);
    ebb_plan_marker_free(&r.marker);
    if (ebb_output_close(&r.out, exit_info.started ? EBB_OK : EBB_IO, &err) != EBB_OK &&
        err.message[0])
        ebb_log("%s", err.message);
    free(r.all.at);
    return exit_info.status;
}
