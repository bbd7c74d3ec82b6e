#include "cli/launch.h"
#include "formats/spool.h"
#include "formats/spool_layout.h"
#include "host/file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

enum { OPTION_STEPS = EBB_OPTION_OWN };

typedef struct {
    ebb_launch launch;
    const char *output;
    char *spool;
    ebb_output out;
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
        setenv("EBBTIDE_STEPS", text, 1);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static ebb_status make_spool(const recording *r, ebb_error *err) {
    if (r->launch.force)
        ebb_remove_directory(r->spool);
    if (mkdir(r->spool, 0700) != 0)
        return errno == EEXIST
                   ? ebb_fail(err, EBB_IO,
                              "%s holds a recording that is under way or was interrupted; 'ebbtide "
                              "import' recovers it, and --force discards it",
                              r->spool)
                   : ebb_fail(err, EBB_IO, "cannot make %s: %s", r->spool, strerror(errno));
    char *path = ebb_format("%s/" EBB_SPOOL_COMMAND, r->spool);
    char *line = ebb_command_line(r->launch.command);
    FILE *file = fopen(path, "we");
    if (file) {
        fputs(line, file);
        fclose(file);
    }
    free(line);
    free(path);
    return ebb_set_path_variable("EBBTIDE_SPOOL", r->spool, err);
}

static void catch_up(void *folder) {
    ebb_folder_catch_up(folder);
}

static void say_saved(const recording *r, uint64_t event_count, const ebb_ending *ending) {
    if (!event_count) {
        ebb_say("warning: %s holds no events: " EBB_UNSEEN, r->output);
        return;
    }
    struct stat info;
    if (r->launch.quiet || stat(r->output, &info) != 0)
        return;
    char *quoted = ebb_quoted(r->output);
    ebb_say("recorded %" PRIu64 " events in %s (%s); the program %s%s", event_count, r->output,
            ebb_size_text((uint64_t)info.st_size).text, ending->words[0] == 'k' ? "was " : "",
            ending->words);
    ebb_say("next: ebbtide report %s --budget 50%%", quoted);
    free(quoted);
}

static int record(recording *r, ebb_writer *writer) {
    ebb_error err;
    ebb_folder *folder = ebb_folder_open(r->spool, writer);
    r->launch.recording = true;
    ebb_ending ending = ebb_launch_program(&r->launch, catch_up, folder);
    ebb_link link = {0};
    ebb_folder_catch_up(folder);
    if (ending.started && !ebb_folder_has_gpu(folder) &&
        ebb_swap_file_measure(&link, &err) != EBB_OK) {
        ebb_say("warning: %s", err.message);
        link = (ebb_link){0};
    }
    uint64_t event_count = ebb_folder_close(folder, &link, ending.words);
    ebb_status status = ebb_db_close(&writer->db, &err);
    status = ebb_output_close(&r->out, ending.started ? status : EBB_IO, &err);
    if (status == EBB_OK || !ending.started)
        ebb_remove_directory(r->spool);
    else
        ebb_say("%s; the recording is kept in %s, for 'ebbtide import'", err.message, r->spool);
    if (status == EBB_OK)
        say_saved(r, event_count, &ending);
    return ending.status;
}

int ebb_command_record(int argc, char **argv) {
    static const struct argp_option own[] = {
        {"output", 'o', "FILE", 0, "The database to write (default: ebbtide.db)", 0},
        {"steps", OPTION_STEPS, "N", 0, "Stop recording after N marked steps; the program goes on",
         0},
        {0},
    };
    static const struct argp_child children[] = {{.argp = &ebb_launch_parser}, {0}};
    static const struct argp parser = {own, parse,
                                       .doc = "Record a program's allocations and ops into SQLite.",
                                       .children = children};
    recording r = {.output = "ebbtide.db"};
    argp_err_exit_status = EBB_EXIT_NOT_STARTED;
    argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &r);

    ebb_error err;
    ebb_writer writer = {0};
    r.spool = ebb_format("%s.spool", r.output);
    ebb_status status = ebb_output_open(&r.out, r.output, r.launch.force, &err);
    if (status == EBB_OK) {
        ebb_writer_open(&writer, &r.out);
        status = writer.db.status == EBB_OK ? make_spool(&r, &err) : writer.db.status;
    }
    int exit_status = EBB_EXIT_NOT_STARTED;
    if (status == EBB_OK) {
        exit_status = record(&r, &writer);
    } else {
        ebb_db_close(&writer.db, &err);
        ebb_output_close(&r.out, status, &err);
        ebb_say("%s", err.message);
    }
    free(r.spool);
    return exit_status;
}
