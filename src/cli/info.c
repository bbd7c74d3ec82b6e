#include "cli/cli.h"
#include "formats/input.h"

int ebb_command_info(int argc, char **argv) {
    static const struct argp_option own[] = {EBB_JSON_OPTION, {0}};
    static const struct argp_child children[] = {{.argp = &ebb_input_parser}, {0}};
    static const struct argp parser = {
        own, ebb_parse_analysis, .doc = "Show a trace's steps, its peak and what is live at it.",
        .children = children};
    ebb_analysis options = {0};
    argp_parse(&parser, argc, argv, 0, NULL, &options);

    ebb_error err;
    ebb_study study = {0};
    ebb_status status = ebb_read_input(&options, &study.trace, &err);
    if (status == EBB_OK) {
        ebb_study_make(&study);
        if (options.json)
            ebb_profile_json(&study, stdout);
        else
            ebb_profile_text(study.trace.title, &study, stdout);
    }
    ebb_study_free(&study);
    return ebb_finish(status, &err);
}
