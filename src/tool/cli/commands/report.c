/* `ebbtide report`: diagnoses a trace, compares every strategy and allocator setting on it, and
 * suggests the next command. */
#include "tool/cli/commands/commands.h"
#include "tool/cli/commands/report_batches.h"
#include "tool/cli/commands/report_figures.h"
#include "tool/cli/common/exit_status.h"
#include "tool/cli/common/plan_options.h"
#include "tool/cli/common/shell_quote.h"
#include "tool/cli/common/trace_info.h"
#include "tool/report/suggested_budget.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    ebb_planning planning; /* first, so that the shared parsers can cast to it */
    ebb_figure_output figure_output;
    ebb_trace_info trace_info;
    ebb_advice advice;
    ebb_alternatives alternatives;
    ebb_batches batches;
} report_options;

static error_t parse(int key, char *text, struct argp_state *state) {
    report_options *o = state->input;
    if (key == ARGP_KEY_INIT) {
        state->child_inputs[1] = &o->figure_output;
        state->child_inputs[2] = &o->trace_info;
        state->child_inputs[3] = &o->batches;
    }
    return ebb_parse_common_option(key, text, state);
}

/* The `plan` command for the suggested result. A single budget that was met stays as typed. */
static char *plan_command(const ebb_planning *p, size_t first_input) {
    const ebb_strategy_result *best = ebb_suggested_result(&p->report);
    if (!best)
        return NULL;
    ebb_text budget = ebb_round_budget_text(best);
    char pid[24], ordinal[24];
    snprintf(pid, sizeof pid, "%" PRId64, p->common.filter.pid);
    EBB_VEC(const char *) words = {0};
    for (size_t i = first_input; i < p->common.input_count; i++)
        EBB_PUSH(words, p->common.inputs[i]);
    for (size_t i = 0; i < p->given_args.count; i++) {
        bool is_budget = i % 2 && strcmp(p->given_args.at[i - 1], "--budget") == 0;
        EBB_PUSH(words, is_budget && (p->budget_parts > 1 || !best->fits) ? budget.text
                                                                          : p->given_args.at[i]);
    }
    if (p->common.filter.pid) {
        EBB_PUSH(words, "--pid");
        EBB_PUSH(words, pid);
    }
    if (p->common.filter.memory != EBB_FILTER_ANY) {
        snprintf(ordinal, sizeof ordinal, "%" PRId64, p->common.filter.ordinal);
        EBB_PUSH(words, "--device");
        EBB_PUSH(words, p->common.filter.memory == EBB_FILTER_CPU ? "cpu" : ordinal);
    }
    if (p->common.filter.ranks) {
        EBB_PUSH(words, "--ranks");
        EBB_PUSH(words, p->common.filter.ranks);
    }
    if (p->analyzed.swap_scanned)
        EBB_PUSH(words, "--swap-scanned");
    EBB_PUSH(words, NULL);
    char *middle = ebb_shell_join((char *const *)words.at);
    bool estimates = p->config.recompute && !p->analyzed.cycle.has_recipes;
    char *line = ebb_format("ebbtide plan %s%s", middle, estimates ? "" : " -o plan.db");
    free(middle);
    free(words.at);
    return line;
}

/* A plan made from PyTorch's own files cannot be run, so for those the next step is to record. */
static char *next_command(const report_options *o) {
    const ebb_planning *p = &o->planning;
    const ebb_trace *trace = &p->analyzed.trace;
    const char *program = trace->command ? trace->command : "COMMAND";
    bool from_torch_file = ebb_is_from_torch(trace->origin.source),
         enough = ebb_setting_is_enough(&p->report);
    const ebb_torch_setting *suggested = ebb_suggested_setting(&p->report);
    if (suggested && (enough || (from_torch_file && !p->budget_parts))) {
        char *setting = ebb_shell_quote(suggested->text);
        char *line = ebb_format("PYTORCH_CUDA_ALLOC_CONF=%s %s", setting, program);
        free(setting);
        return line;
    }
    ebb_cause cause = o->trace_info.profile.diagnosis.cause;
    if (enough || (from_torch_file && (cause == EBB_CAUSE_LEAK || cause == EBB_CAUSE_REQUEST)))
        return NULL;
    if (ebb_is_snapshot_without_history(trace))
        return ebb_format("torch.cuda.memory._record_memory_history()  # at the top of the script");
    if (from_torch_file)
        return ebb_format("ebbtide record %s-o run.db -- COMMAND",
                          p->analyzed.oom_need_bytes ? "--budget auto " : "");
    if (!p->comparison.winner && ebb_trace_missing_data(trace))
        return ebb_format("ebbtide record --force -o run.db -- %s", program);
    return plan_command(p, o->trace_info.compares ? p->common.input_count - 1 : 0);
}

/* A profiler trace without memory events still has timings to show, unless a plan is asked for. */
static bool has_only_times(const ebb_planning *p) {
    return !p->analyzed.trace.blocks.count &&
           p->analyzed.trace.origin.source == EBB_SOURCE_PROFILE && !p->budget_parts &&
           !p->external.count;
}

static char *record_again_command(const ebb_trace *trace) {
    return ebb_format("ebbtide record --budget %s --force -o run.db -- %s",
                      ebb_suggested_budget_text(&trace->failure).text,
                      trace->command ? trace->command : "COMMAND");
}

static ebb_status report_without_plans(report_options *o, const char *command, ebb_error *err) {
    ebb_planning *p = &o->planning;
    ebb_trace_info *trace_info = &o->trace_info;
    p->report = (ebb_report){p->analyzed.trace.title,         &p->analyzed,
                             .profile = &trace_info->profile, .document = &trace_info->document,
                             .all = trace_info->all,          .job = &p->job};
    ebb_analyzed_trace_init(&p->analyzed);
    ebb_profile_make(&p->analyzed, &trace_info->profile);
    ebb_timings_document(&p->report, command, &trace_info->document);
    if (ebb_trace_ends_in_failure(&p->analyzed.trace))
        p->report.next_command = trace_info->document.next =
            record_again_command(&p->analyzed.trace);
    return ebb_trace_info_finish(trace_info, p->common.force, err);
}

static ebb_status make_report(report_options *o, const char *command, ebb_error *err) {
    ebb_planning *p = &o->planning;
    ebb_trace_info *trace_info = &o->trace_info;
    const ebb_planner_config *config = &p->config;
    EBB_TRY(ebb_trace_info_read(trace_info, &p->common, &p->job, &p->analyzed.trace, err));
    if (o->batches.sizes[0])
        return ebb_report_batches(&o->batches, p, trace_info, command, err);
    if (has_only_times(p) || ebb_trace_ends_in_failure(&p->analyzed.trace))
        return report_without_plans(o, command, err);
    EBB_TRY(ebb_planning_compare(p, err));
    if (ebb_uses_torch(&p->analyzed.trace)) /* no other program reads PYTORCH_CUDA_ALLOC_CONF */
        ebb_advise(&p->analyzed.trace, config->budget_count == 1 ? config->budgets_bytes[0] : 0,
                   ebb_planner_deadline_ns(config), &o->advice);
    EBB_TRY(ebb_alternatives_find(&p->analyzed, config, &p->comparison, &o->alternatives, err));
    p->comparison.timed_out |= o->alternatives.timed_out;
    p->report.alternatives = &o->alternatives;
    ebb_profile_make(&p->analyzed, &trace_info->profile);
    p->report.profile = &trace_info->profile;
    p->report.advice = &o->advice;
    p->report.document = &trace_info->document;
    p->report.all = trace_info->all || trace_info->tables;
    ebb_report_document(&p->report, command, &trace_info->document);
    p->report.all = trace_info->all;
    p->report.next_command = trace_info->document.next = next_command(o);
    return ebb_trace_info_finish(trace_info, p->common.force, err);
}

int ebb_command_report(int argc, char **argv) {
    static const struct argp_option own[] = {
        EBB_FORCE_OPTION,
        EBB_JSON_OPTION,
        {0},
    };
    static const struct argp_child children[] = {{.argp = &ebb_planning_parser},
                                                 {.argp = &ebb_figure_output_parser},
                                                 {.argp = &ebb_info_parser},
                                                 {.argp = &ebb_batches_parser},
                                                 {0}};
    static const struct argp parser = {
        own, parse,
        .doc = "Explain a job's memory use, and compare swap plans and PyTorch allocator settings "
               "that reduce it. With two traces, show what changed and plan for the second. With "
               "several ranks, show the worst.\v" EBB_INPUT_HELP "\n\n" EBB_SWAP_HELP,
        .children = children};
    report_options o = {0};
    ebb_planning *p = &o.planning;
    char *words = argc > 1 ? ebb_shell_join(argv + 1) : NULL; /* before argp reorders them */
    ebb_parse_command(&parser, argc, argv, 0, &o);
    char *command = ebb_format("%s %s", argv[0], words ? words : "");

    ebb_error err = {0};
    ebb_status status = ebb_figure_output_open(&o.figure_output, p->common.force, &err);
    if (status == EBB_OK)
        status = make_report(&o, command, &err);
    if (status == EBB_OK)
        (p->common.json ? ebb_report_json : ebb_report_text)(&p->report, stdout);
    status = ebb_figure_output_close(&o.figure_output, &p->report, status, &err);
    if (status == EBB_OK && p->report.comparison && !ebb_best_fitting_result(&p->comparison) &&
        !ebb_setting_is_enough(&p->report)) { /* the text has said so already */
        char *verdict = ebb_verdict(&p->report);
        status = ebb_fail(&err, EBB_NO_FIT, "%s", p->common.json ? verdict : "");
        free(verdict);
    }
    if (status == EBB_OK && p->report.largest_batch)
        status = ebb_batches_status(&o.batches, p, &err);
    free(words);
    free(command);
    ebb_advice_free(&o.advice);
    ebb_alternatives_free(&o.alternatives);
    ebb_largest_batch_free(&o.batches.largest);
    ebb_trace_info_free(&o.trace_info);
    ebb_planning_free(p);
    return ebb_finish_command(status, &err);
}
