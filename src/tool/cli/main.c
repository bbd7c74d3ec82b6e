#include "tool/cli/common/options.h"

#include "base/progress.h"
#include "base/version.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;  /* NULL for one that only the library calls */
    bool shares_terminal; /* with a program, so it shows no progress */
} commands[] = {
    {"record", ebb_command_record, "Record a program's allocations and ops into SQLite", true},
    {"import", ebb_command_import, "Store a foreign trace, or an orphaned spool, in SQLite", false},
    {"info", ebb_command_info, "Show a trace's steps, its peak and what is live at it", false},
    {"report", ebb_command_report,
     "Say why a job needs its memory, and compare settings and strategies", false},
    {"plan", ebb_command_plan, "Choose and save the best plan", false},
    {"run", ebb_command_run, "Run a program under a plan", true},
    {"export", ebb_command_export, "Write a trace or a plan as a timeline, or a trace as CSV",
     false},
    {"ctl", ebb_command_ctl, "Pause, resume, dump or question running recorders", true},
    {"doctor", ebb_command_doctor, "Say what works on this machine, and how to mend the rest",
     true},
    {"script", ebb_command_script, NULL, true},
    {"consult", ebb_command_consult, NULL, true},
};

static void print_usage(FILE *file) {
    fputs("Usage: ebbtide COMMAND [OPTION...]\n"
          "Train in less memory, without changing the program.\n\n",
          file);
    for (size_t i = 0; i < EBB_LENGTH(commands); i++)
        if (commands[i].summary)
            fprintf(file, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\nOut of memory? With a file from torch.cuda.memory._dump_snapshot():\n"
          "  ebbtide report oom.pickle -o oom.html\n\n"
          "The whole loop:\n"
          "  ebbtide record -o run.db -- python train.py\n"
          "  ebbtide plan run.db --budget 50% -o plan.db\n"
          "  ebbtide run --plan plan.db -- python train.py\n\n"
          "'ebbtide COMMAND --help' lists a command's options, and 'ebbtide --version' the "
          "release.\n",
          file);
}

/* A closed standard stream is held open, so that no output takes its number. It cannot be written,
 * and a program that we run finds it closed. */
static void hold_standard_streams(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDONLY | O_CLOEXEC);
}

int main(int argc, char **argv) {
    hold_standard_streams();
    if (argc < 2) {
        print_usage(stderr);
        return EBB_EXIT_BAD_INPUT;
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_usage(stdout);
        return 0;
    }
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
        puts("ebbtide " EBB_VERSION);
        return ebb_finish_command(EBB_OK, &(ebb_error){0});
    }
    argp_err_exit_status = EBB_EXIT_BAD_INPUT;
    for (size_t i = 0; i < EBB_LENGTH(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0) {
            char name[32]; /* argp takes the name for its messages from argv[0] */
            snprintf(name, sizeof name, "ebbtide %s", commands[i].name);
            argv[1] = name;
            if (!commands[i].shares_terminal)
                ebb_progress_allow();
            int status = commands[i].run(argc - 1, argv + 1);
            argv[1] = NULL;
            return status;
        }
    ebb_log("'%s' is not a command; 'ebbtide --help' lists them", argv[1]);
    return EBB_EXIT_BAD_INPUT;
}
