/* Shows what a program can see of its own signal masks. Usage: signal_masks CASE [ARGUMENT] */
#include "blocked_faults.h"

#include <errno.h>
#include <inttypes.h>
#include <setjmp.h>
#include <sys/mman.h>

static void print_set(const sigset_t *set) {
    uint64_t bits = 0;
    for (int number = 1; number <= 64; number++)
        bits |= (uint64_t)(sigismember(set, number) == 1) << (number - 1);
    printf("%016" PRIx64 "\n", bits);
}

static void print_mask(void) {
    sigset_t mask;
    REQUIRE(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    print_set(&mask);
}

static uint64_t draw(void) {
    static uint64_t state;
    state = state * 6364136223846793005 + 1442695040888963407;
    return state >> 33;
}

static sigset_t random_set(void) {
    static const int numbers[] = {SIGSEGV, SIGSTKFLT, SIGUSR2};
    sigset_t set;
    draw() % 2 ? sigemptyset(&set) : sigfillset(&set);
    for (int i = 0; i < 3; i++)
        draw() % 2 ? sigaddset(&set, numbers[i]) : sigdelset(&set, numbers[i]);
    return set;
}

static void random_changes(const char *unused) {
    static const int hows[] = {SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK, -1};
    (void)unused;
    blocked_work = print_mask;
    for (int i = 0; i < 300; i++) {
        sigset_t set = random_set(), old = set;
        int how = hows[draw() % 4];
        errno = 0;
        int result = (draw() % 2 ? sigprocmask : pthread_sigmask)(how, &set, &old);
        printf("%d %d ", result, errno);
        print_set(&old);
        if (i % 4 == 0)
            work_in_new_thread(NULL);
        struct sigaction action;
        REQUIRE(sigaction(SIGUSR1, NULL, &action) == 0);
        print_set(&action.sa_mask);
        if (draw() % 4)
            handle_with_mask(random_set());
        else
            signal(SIGUSR1, work_in_handler);
    }
}

static volatile char *forbidden_page;

static void fault(void) {
    *forbidden_page = 1;
}

static void exit_at_once(int number) {
    _exit(number);
}

static void crash(const char *how) {
    run_with_faults_blocked(how, fault);
}

/* The kernel calls no handler for a fault that is blocked. */
static void crash_past_handler(const char *how) {
    signal(SIGSEGV, exit_at_once);
    crash(how);
}

static void fault_again(int number) {
    if (write(STDOUT_FILENO, "handled\n", 8) != 8)
        _exit(number);
    fault();
}

static void crash_in_handler(const char *unused) {
    (void)unused;
    signal(SIGSEGV, fault_again);
    fault();
}

static sigjmp_buf recovery;

static void recover(int number) {
    siglongjmp(recovery, number);
}

/* A jump restores the mask with no call that the library could see. */
static void jump_out(const char *others) {
    sigset_t all = all_but(0), rest = all_but(SIGSEGV);
    signal(SIGSEGV, recover);
    if (strcmp(others, "blocked") == 0)
        pthread_sigmask(SIG_BLOCK, &rest, NULL);
    else if (!sigsetjmp(recovery, 1) && pthread_sigmask(SIG_BLOCK, &all, NULL) == 0)
        recover(1);
    for (volatile int i = 0; i < 3; i++)
        if (!sigsetjmp(recovery, 1))
            fault();
    print_mask();
}

static void wait_for_sent(const char *unused) {
    (void)unused;
    sigset_t all = all_but(0);
    int number;
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    kill(getpid(), SIGSEGV);
    print_mask();
    REQUIRE(sigwait(&all, &number) == 0 && number == SIGSEGV);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(const char *argument);
    } cases[] = {{"random_changes", random_changes},
                 {"crash", crash},
                 {"crash_past_handler", crash_past_handler},
                 {"crash_in_handler", crash_in_handler},
                 {"jump_out", jump_out},
                 {"wait_for_sent", wait_for_sent}};
    forbidden_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    make_weights();
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run(argc > 2 ? argv[2] : "");
            return 0;
        }
    return 2;
}
