/* `ebbtide info`: prints the memory and time profile of a trace, or the difference between two. */
#include "tool/cli/commands/commands.h"
#include "tool/cli/common/exit_status.h"
#include "tool/cli/common/trace_info.h"
#include "tool/report/output/csv_and_json.h"
#include "tool/report/output/terminal.h"
#include "tool/report/ranks.h"

enum { TOP_ROWS = 5 };

typedef struct {
    ebb_common_options common; /* first, so that the shared parsers can cast to it */
    ebb_trace_info trace_info;
} info_options;

static error_t parse(int key, char *text, struct argp_state *state) {
    if (key == ARGP_KEY_INIT)
        state->child_inputs[1] = &((info_options *)state->input)->trace_info;
    return ebb_parse_common_option(key, text, state);
}

static void print_json(const ebb_trace_info *p, const ebb_rank_set *job) {
    yajl_gen json = ebb_json_begin(stdout);
    ebb_profile_json(&p->profile, json);
    if (p->compares) {
        ebb_json_object(json, "before");
        ebb_profile_json(&p->earlier, json);
        yajl_gen_map_close(json);
    }
    ebb_ranks_json(job, NULL, json);
    ebb_document_json(&p->document, json);
    ebb_json_end(json);
}

int ebb_command_info(int argc, char **argv) {
    static const struct argp_option own[] = {EBB_FORCE_OPTION, EBB_JSON_OPTION, {0}};
    static const struct argp_child children[] = {
        {.argp = &ebb_input_parser}, {.argp = &ebb_info_parser}, {0}};
    static const struct argp parser = {
        own, parse,
        .doc = "Show a trace's steps, its peak memory, what is in use at the peak and, if it ran "
               "out of memory, why. With two traces, show what changed.\v" EBB_INPUT_HELP,
        .children = children};
    info_options o = {0};
    ebb_trace_info *p = &o.trace_info;
    ebb_parse_command(&parser, argc, argv, 0, &o);

    ebb_error err;
    ebb_analyzed_trace analyzed = {0};
    ebb_rank_set job = {0};
    ebb_status status = ebb_trace_info_read(p, &o.common, &job, &analyzed.trace, &err);
    if (status == EBB_OK) {
        ebb_analyzed_trace_init(&analyzed);
        ebb_profile_make(&analyzed, &p->profile);
        ebb_add_diagnosis(&p->profile, &p->document.verdict);
        ebb_add_ranks_section(&job, NULL, &p->document);
        ebb_add_profile_sections(&p->profile, &p->document);
        status = ebb_trace_info_finish(p, o.common.force, &err);
    }
    if (status == EBB_OK && o.common.json)
        print_json(p, &job);
    else if (status == EBB_OK)
        ebb_print_profile(&p->document, p->all ? SIZE_MAX : TOP_ROWS, stdout);
    ebb_trace_info_free(p);
    ebb_analyzed_trace_free(&analyzed);
    ebb_rank_set_free(&job);
    return ebb_finish_command(status, &err);
}
