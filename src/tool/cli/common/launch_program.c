#include "tool/cli/common/launch_program.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/rank.h"
#include "base/units.h"
#include "tool/cli/common/environment.h"
#include "tool/cli/common/install_dir.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static error_t parse(int key, char *text, struct argp_state *state) {
    ebb_launch *launch = state->input;
    ebb_error err;
    switch (key) {
    case EBB_OPTION_BUDGET:
        launch->budget_bytes = 0;
        launch->auto_budget = strcmp(text, "auto") == 0;
        if (launch->auto_budget)
            return 0;
        text = ebb_size_argument(text, state);
        ebb_check_option("--budget", ebb_parse_size(text, &launch->budget_bytes, &err), &err);
        free(text);
        if (!launch->budget_bytes)
            argp_error(state, "--budget: give a size above 0");
        return 0;
    case EBB_OPTION_RANKS:
        ebb_check_option("--ranks", ebb_check_ranks(text, &err), &err);
        launch->ranks = text;
        ebb_setenv("EBBTIDE_RANKS", text);
        return 0;
    case ARGP_KEY_INIT:
        text = getenv("EBBTIDE_RANKS");
        launch->ranks = text && *text ? text : NULL;
        return 0;
    case 'f':
        launch->force = true;
        return 0;
    case 'q':
        launch->quiet = true;
        return 0;
    case ARGP_KEY_ARG: /* the rest is the program's */
        launch->command = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    case ARGP_KEY_SUCCESS:
        if (ebb_check_install(&err) == EBB_OK)
            return 0;
        ebb_log("%s", err.message);
        exit(EBB_EXIT_NOT_STARTED);
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "give the program to run after --");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {"budget", EBB_OPTION_BUDGET, "SIZE", 0,
     "Keep at most this much tensor data in memory, such as 20GiB, and offload the rest. On a GPU, "
     "'auto' uses the memory that is free",
     0},
    {"ranks", EBB_OPTION_RANKS, "LIST", 0,
     "Apply only to these ranks, such as 0,4-7 or local:0. The others run without ebbtide", 0},
    {"quiet", 'q', NULL, 0, "Print only warnings and errors", 0},
    EBB_FORCE_OPTION,
    {0},
};

const struct argp ebb_launch_parser = {.options = options, parse, "-- COMMAND [ARG...]"};

static void prepare_environment(const ebb_launch *launch) {
    char *library = ebb_library_path();
    ebb_add_adapter_to_pythonpath();
    ebb_preload_library();
    if (launch->recording)
        ebb_setenv_default("NVTX_INJECTION64_PATH", library);
    free(library);
    char budget[24];
    snprintf(budget, sizeof budget, "%" PRIu64, launch->budget_bytes);
    if (launch->budget_bytes || launch->auto_budget)
        ebb_setenv("EBBTIDE_BUDGET", launch->auto_budget ? "auto" : budget);
}

static ebb_exit_info describe_exit(int wait_status) {
    ebb_exit_info exit_info = {.started = true, .status = WEXITSTATUS(wait_status)};
    if (WIFSIGNALED(wait_status)) {
        exit_info.killed = true;
        exit_info.status = 128 + WTERMSIG(wait_status);
        snprintf(exit_info.words, sizeof exit_info.words, "killed by signal %d (%s)",
                 WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
    } else {
        snprintf(exit_info.words, sizeof exit_info.words, "exited with status %d",
                 exit_info.status);
    }
    return exit_info;
}

typedef struct {
    void (*poll)(void *context);
    void *context;
    sem_t ended;
} poller;

static bool launched;
static _Thread_local poller *own_poller;

bool ebb_has_launched(void) {
    return launched;
}

/* Runs if the polling thread runs out of memory. Our parent expects us to exit only after the
 * program does. */
static void wait_for_program_exit(void) {
    while (own_poller && sem_wait(&own_poller->ended) != 0)
        continue;
}

/* Runs at idle priority: training threads work in lockstep, so preempting one would delay them
 * all. */
static void *poll_until_exit(void *argument) {
    poller *t = own_poller = argument;
    at_quick_exit(wait_for_program_exit);
    pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0});
    for (;;) {
        int64_t due_ns = ebb_now_ns() + 250000000;
        struct timespec due = {due_ns / 1000000000, due_ns % 1000000000};
        if (sem_clockwait(&t->ended, CLOCK_MONOTONIC, &due) == 0)
            return NULL;
        t->poll(t->context);
    }
}

static int wait_for(pid_t child, const sigset_t *signals) {
    int wait_status = 0;
    while (waitpid(child, &wait_status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);
        /* A signal from the terminal has already reached the program. */
        if (number > 0 && number != SIGCHLD && info.si_code != SI_KERNEL)
            kill(child, number);
    }
    return wait_status;
}

/* The signals stay blocked afterwards, so that a second Ctrl-C cannot lose the recording. */
ebb_exit_info ebb_launch_program(const ebb_launch *launch, void (*poll)(void *context),
                                 void *context) {
    static const int watched[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals, original;
    sigemptyset(&signals);
    for (size_t i = 0; i < EBB_LENGTH(watched); i++)
        sigaddset(&signals, watched[i]);
    sigprocmask(SIG_BLOCK, &signals, &original);
    signal(SIGCHLD, SIG_DFL); /* if inherited as ignored, the exit status would be lost */
    prepare_environment(launch);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &original);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t child;
    int cause =
        posix_spawnp(&child, launch->command[0], NULL, &attributes, launch->command, environ);
    posix_spawnattr_destroy(&attributes);
    if (cause) {
        ebb_log("cannot run %s: %s", launch->command[0], strerror(cause));
        return (ebb_exit_info){.status = cause == ENOENT ? 127 : 126};
    }
    launched = true;
    signal(SIGXFSZ, SIG_IGN); /* so that passing the file size limit is an ordinary error */
    poller t = {.poll = poll, context};
    pthread_t thread;
    sem_init(&t.ended, 0, 0);
    bool polling = poll && pthread_create(&thread, NULL, poll_until_exit, &t) == 0;
    int wait_status = wait_for(child, &signals);
    sem_post(&t.ended);
    if (polling)
        pthread_join(thread, NULL);
    return describe_exit(wait_status);
}
