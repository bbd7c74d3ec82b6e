#include "cli/pictures.h"
#include "cli/planning.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    ebb_planning planning; /* first, so that the shared parsers can take this for it */
    ebb_pictures pictures;
} report_options;

static error_t parse(int key, char *text, struct argp_state *state) {
    if (key == ARGP_KEY_INIT)
        state->child_inputs[1] = &((report_options *)state->input)->pictures;
    return ebb_parse_analysis(key, text, state);
}

/* The `plan` command that gives the winner, or else the smallest plan there is. */
static char *next_command(const ebb_planning *p) {
    const ebb_result *best = p->comparison.winner;
    best = best ? best : ebb_smallest_result(&p->comparison);
    if (!best)
        return NULL;
    char budget[24], pid[24], ordinal[24];
    snprintf(budget, sizeof budget, "%" PRIu64,
             best->fits ? best->plan.budget_bytes : best->plan.footprint_bytes);
    snprintf(pid, sizeof pid, "%" PRId64, p->common.pick.pid);
    EBB_VEC(const char *) words = {0};
    for (size_t i = 0; i < p->common.input_count; i++)
        EBB_PUSH(words, p->common.inputs[i]);
    for (size_t i = 0; i < p->repeated.count; i++) {
        bool is_budget = i % 2 && strcmp(p->repeated.at[i - 1], "--budget") == 0;
        EBB_PUSH(words,
                 is_budget && (p->budget_parts > 1 || !best->fits) ? budget : p->repeated.at[i]);
    }
    if (p->common.pick.pid) {
        EBB_PUSH(words, "--pid");
        EBB_PUSH(words, pid);
    }
    if (p->common.pick.memory != EBB_PICK_ANY) {
        snprintf(ordinal, sizeof ordinal, "%" PRId64, p->common.pick.ordinal);
        EBB_PUSH(words, "--device");
        EBB_PUSH(words, p->common.pick.memory == EBB_PICK_CPU ? "cpu" : ordinal);
    }
    if (p->study.swap_scanned)
        EBB_PUSH(words, "--swap-scanned");
    EBB_PUSH(words, NULL);
    char *middle = ebb_command_line((char *const *)words.at);
    char *line = ebb_format("ebbtide plan %s -o plan.db", middle);
    free(middle);
    free(words.at);
    return line;
}

int ebb_command_report(int argc, char **argv) {
    static const struct argp_option own[] = {
        EBB_FORCE_OPTION,
        EBB_JSON_OPTION,
        {0},
    };
    static const struct argp_child children[] = {
        {.argp = &ebb_planning_parser}, {.argp = &ebb_pictures_parser}, {0}};
    static const struct argp parser = {own, parse, .doc = "Compare every strategy on a trace.",
                                       .children = children};
    report_options o = {0};
    ebb_planning *p = &o.planning;
    argp_parse(&parser, argc, argv, 0, NULL, &o);

    ebb_error err = {0};
    char *next = NULL;
    ebb_status status = ebb_pictures_open(&o.pictures, p->common.force, &err);
    if (status == EBB_OK)
        status = ebb_planning_run(p, &err);
    if (status == EBB_OK) {
        p->report.next_command = next = next_command(p);
        (p->common.json ? ebb_comparison_json : ebb_comparison_text)(&p->report, stdout);
    }
    status = ebb_pictures_close(&o.pictures, &p->report, status, &err);
    bool fits = false;
    EBB_EACH (result, p->comparison.results)
        fits |= result->fits;
    if (status == EBB_OK && !fits) { /* the text has said so already */
        char *verdict = ebb_verdict(&p->report);
        status = ebb_fail(&err, EBB_NO_FIT, "%s", p->common.json ? verdict : "");
        free(verdict);
    }
    free(next);
    ebb_planning_free(p);
    return ebb_finish(status, &err);
}
