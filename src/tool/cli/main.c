/* The entry point of the `ebbtide` command: top-level help, and dispatch to a subcommand. */
#include "base/alloc.h"
#include "base/progress.h"
#include "base/version.h"
#include "tool/cli/commands/commands.h"
#include "tool/cli/common/exit_status.h"

#include <argp.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;  /* NULL for an internal command that only the library runs */
    bool shares_terminal; /* with the user's program, so it shows no progress line */
} commands[] = {
    {"record", ebb_command_record, "Record a program's tensor allocations and ops into a trace",
     true},
    {"import", ebb_command_import,
     "Convert a PyTorch or CSV trace, or recover an interrupted recording", false},
    {"info", ebb_command_info,
     "Show a trace's steps, its peak memory and what is in use at the peak", false},
    {"report", ebb_command_report, "Explain a job's memory use, and compare ways to reduce it",
     false},
    {"plan", ebb_command_plan, "Plan which tensors to swap or rebuild, and where each is placed",
     false},
    {"run", ebb_command_run, "Run a program with a plan, or within a memory budget", true},
    {"export", ebb_command_export,
     "Write a trace or a plan as a Perfetto timeline, or a trace as CSV", false},
    {"ctl", ebb_command_ctl, "Pause, resume, dump or inspect a recording in progress", true},
    {"doctor", ebb_command_doctor, "Check this machine's setup, and say how to fix what is wrong",
     true},
    {"plan-helper", ebb_command_plan_helper, NULL, true},
};

static void print_usage(FILE *file) {
    fputs("Usage: ebbtide COMMAND [OPTION...]\n"
          "Train in less memory, without changing the program. ebbtide offloads or drops\n"
          "idle tensors, and prefetches or rebuilds them before their next use.\n\n",
          file);
    for (size_t i = 0; i < EBB_LENGTH(commands); i++)
        if (commands[i].summary)
            fprintf(file, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\nOut of memory? With a file from torch.cuda.memory._dump_snapshot():\n"
          "  ebbtide report oom.pickle -o oom.html\n\n"
          "To train within a budget, record a short run, plan, and run:\n"
          "  ebbtide record -o run.db -- python train.py\n"
          "  ebbtide plan run.db --budget 50% -o plan.db\n"
          "  ebbtide run --plan plan.db -- python train.py\n\n"
          "'ebbtide COMMAND --help' lists its options; --version shows the version.\n",
          file);
}

/* Reopens a closed standard stream on /dev/null, so that no output file gets its descriptor. It
 * stays unwritable, and a program that we run finds it closed. */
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
