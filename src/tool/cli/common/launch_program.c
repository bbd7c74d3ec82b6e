#include "tool/cli/common/launch_program.h"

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
        ebb_set_variable("EBBTIDE_RANKS", text);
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
        if (ebb_check_home(&err) == EBB_OK)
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

ebb_status ebb_set_path_variable(const char *name, const char *path, ebb_error *err) {
    char *absolute = realpath(path, NULL);
    if (!absolute)
        return ebb_fail(err, EBB_IO, "cannot find %s: %s", path, strerror(errno));
    ebb_set_variable(name, absolute);
    free(absolute);
    return EBB_OK;
}

static void prepare_environment(const ebb_launch *launch) {
    char *library = ebb_library_path();
    ebb_offer_adapter();
    ebb_preload_library();
    if (launch->recording)
        ebb_default_variable("NVTX_INJECTION64_PATH", library);
    free(library);
    char budget[24];
    snprintf(budget, sizeof budget, "%" PRIu64, launch->budget_bytes);
    if (launch->budget_bytes || launch->auto_budget)
        ebb_set_variable("EBBTIDE_BUDGET", launch->auto_budget ? "auto" : budget);
}

static ebb_ending describe(int wait_status) {
    ebb_ending ending = {.started = true, .status = WEXITSTATUS(wait_status)};
    if (WIFSIGNALED(wait_status)) {
        ending.killed = true;
        ending.status = 128 + WTERMSIG(wait_status);
        snprintf(ending.words, sizeof ending.words, "killed by signal %d (%s)",
                 WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
    } else {
        snprintf(ending.words, sizeof ending.words, "exited with status %d", ending.status);
    }
    return ending;
}

typedef struct {
    void (*tick)(void *context);
    void *context;
    sem_t ended;
} ticker;

static bool launched;
static _Thread_local ticker *own_ticker;

bool ebb_has_launched(void) {
    return launched;
}

/* Memory has run out in a tick. Whoever waits for us is waiting for the program. */
static void outlast_program(void) {
    while (own_ticker && sem_wait(&own_ticker->ended) != 0)
        continue;
}

/* Training keeps every core busy in lockstep, so taking one for a moment would hold up all. */
static void *keep_ticking(void *argument) {
    ticker *t = own_ticker = argument;
    at_quick_exit(outlast_program);
    pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0});
    for (;;) {
        int64_t due_ns = ebb_now_ns() + 250000000;
        struct timespec due = {due_ns / 1000000000, due_ns % 1000000000};
        if (sem_clockwait(&t->ended, CLOCK_MONOTONIC, &due) == 0)
            return NULL;
        t->tick(t->context);
    }
}

static int wait_for(pid_t child, const sigset_t *signals) {
    int wait_status = 0;
    while (waitpid(child, &wait_status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);
        /* What the terminal sends has reached the program already. */
        if (number > 0 && number != SIGCHLD && info.si_code != SI_KERNEL)
            kill(child, number);
    }
    return wait_status;
}

/* The signals stay blocked afterwards, so that a second Ctrl-C cannot cost the recording. */
ebb_ending ebb_launch_program(const ebb_launch *launch, void (*tick)(void *context),
                              void *context) {
    static const int watched[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals, original;
    sigemptyset(&signals);
    for (size_t i = 0; i < EBB_LENGTH(watched); i++)
        sigaddset(&signals, watched[i]);
    sigprocmask(SIG_BLOCK, &signals, &original);
    signal(SIGCHLD, SIG_DFL); /* if it came to us ignored, the status would be lost */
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
        return (ebb_ending){.status = cause == ENOENT ? 127 : 126};
    }
    launched = true;
    signal(SIGXFSZ, SIG_IGN); /* a write that is too large fails like any other */
    ticker t = {.tick = tick, context};
    pthread_t thread;
    sem_init(&t.ended, 0, 0);
    bool ticking = tick && pthread_create(&thread, NULL, keep_ticking, &t) == 0;
    int wait_status = wait_for(child, &signals);
    sem_post(&t.ended);
    if (ticking)
        pthread_join(thread, NULL);
    return describe(wait_status);
}
