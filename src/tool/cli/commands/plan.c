/* `ebbtide plan`: finds the best plan for a trace, prints it, and saves it with -o. */
#include "base/atomic_output.h"
#include "tool/cli/commands/commands.h"
#include "tool/cli/common/exit_status.h"
#include "tool/cli/common/plan_options.h"
#include "tool/cli/common/recorded_steps.h"
#include "tool/cli/common/shell_quote.h"

static char *next_command(const ebb_planning *p) {
    if (!ebb_is_recording(p->analyzed.cycle.source))
        return NULL;
    if (ebb_is_estimate(&p->comparison.winner->plan))
        return NULL;
    if (!p->common.output)
        return ebb_format("add -o plan.db to save this plan");
    char *plan = ebb_shell_quote(p->common.output);
    const char *program = p->analyzed.trace.command;
    bool unproven = ebb_plan_swaps_scanned(&p->comparison.winner->plan);
    char *line = ebb_format("ebbtide run %s--plan %s -- %s", unproven ? "--validate " : "", plan,
                            program ? program : "COMMAND");
    free(plan);
    return line;
}

static ebb_status make_plan(ebb_planning *p, ebb_output *out, ebb_error *err) {
    EBB_TRY(ebb_read_ranks(&p->common, &p->job, &p->analyzed.trace, NULL, err));
    if (out->file && p->config.recompute && !p->analyzed.trace.origin.has_recipes)
        return ebb_fail(err, EBB_BAD_INPUT, "-o: " EBB_ESTIMATE_REFUSAL);
    EBB_TRY(ebb_planning_compare(p, err));
    if (!p->comparison.winner)
        return ebb_planning_fail_no_fit(p, err);
    const ebb_plan *plan = &p->comparison.winner->plan;
    EBB_TRY(ebb_try_recorded_steps(&p->analyzed.trace, plan, &p->report.recorded, err));
    return out->file ? ebb_save_rank_plans(&p->job, plan, out, err) : EBB_OK;
}

int ebb_command_plan(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"output", 'o', "FILE", 0, "Save the plan, for 'ebbtide run'", 0},
        EBB_FORCE_OPTION,
        EBB_JSON_OPTION,
        {0},
    };
    static const struct argp_child children[] = {{.argp = &ebb_planning_parser}, {0}};
    static const struct argp parser = {
        own, ebb_parse_common_option,
        .doc = "Plan which tensors to swap or recompute, when, and where each "
               "one is placed in memory.\v" EBB_INPUT_HELP "\n\n" EBB_SWAP_HELP,
        .children = children};
    ebb_planning p = {.config.winner_only = true};
    ebb_parse_command(&parser, argc, argv, 0, &p);

    ebb_error err;
    ebb_output out = {0};
    ebb_status status = EBB_OK;
    if (p.common.output)
        status = ebb_output_open(&out, p.common.output, p.common.force, &err);
    if (status == EBB_OK)
        status = make_plan(&p, &out, &err);
    status = ebb_output_close(&out, status, &err);
    if (status == EBB_OK) {
        char *next = next_command(&p);
        p.report.next_command = next;
        (p.common.json ? ebb_plan_json : ebb_plan_text)(&p.report, stdout);
        free(next);
    }
    ebb_planning_free(&p);
    return ebb_finish_command(status, &err);
}
