/* The ways in which a program comes to run code with SIGSEGV blocked. */
#ifndef EBB_TESTS_BLOCKED_FAULTS_H
#define EBB_TESTS_BLOCKED_FAULTS_H

#include "training.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <ucontext.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static void (*blocked_work)(void);
static bool has_worked;

static inline void work_now(void) {
    blocked_work();
    has_worked = true;
}

static inline void work_in_handler(int number) {
    (void)number;
    work_now();
}

static inline void *work_in_thread(void *argument) {
    work_now();
    return argument;
}

static inline sigset_t all_but(int number) {
    sigset_t set;
    sigfillset(&set);
    if (number)
        sigdelset(&set, number);
    return set;
}

static inline void handle_with_mask(sigset_t mask) {
    struct sigaction action = {.sa_handler = work_in_handler, .sa_mask = mask};
    REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0);
}

static inline void work_in_new_thread(const pthread_attr_t *attributes) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, attributes, work_in_thread, NULL) == 0);
    pthread_join(thread, NULL);
}

static pthread_t early_thread;
static sem_t early_thread_has_blocked, early_thread_may_work;

static inline void *block_and_wait(void *argument) {
    sigset_t all = all_but(0);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    sem_post(&early_thread_has_blocked);
    while (sem_wait(&early_thread_may_work) != 0)
        continue;
    return work_in_thread(argument);
}

/* For the ways named early_thread and early_handler. Call it before ebb_enable. */
static inline void block_early(void) {
    handle_with_mask(all_but(0));
    sem_init(&early_thread_has_blocked, 0, 0);
    sem_init(&early_thread_may_work, 0, 0);
    REQUIRE(pthread_create(&early_thread, NULL, block_and_wait, NULL) == 0);
    sem_wait(&early_thread_has_blocked);
}

/* The handler of a pending signal runs under the mask of the call that it interrupts. */
static inline void work_in_wait(const char *how) {
    sigset_t one, others = all_but(SIGUSR1);
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    handle_with_mask(one);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
    raise(SIGUSR1);
    if (strcmp(how, "sigsuspend") == 0)
        sigsuspend(&others);
    else if (strcmp(how, "ppoll") == 0)
        ppoll(NULL, 0, NULL, &others);
    else if (strcmp(how, "pselect") == 0)
        pselect(0, NULL, NULL, NULL, NULL, &others);
    else if (strcmp(how, "epoll_pwait") == 0)
        epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, -1, &others);
}

static inline void work_in_context(void) {
    static char stack[1 << 20];
    static ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    callee.uc_link = &caller;
    callee.uc_sigmask = all_but(0);
    makecontext(&callee, work_now, 0);
    swapcontext(&caller, &callee);
}

static inline void work_and_post(union sigval done) {
    work_now();
    sem_post(done.sival_ptr);
}

static inline void work_in_timer(void) {
    static sem_t done;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = work_and_post,
                             .sigev_value.sival_ptr = &done};
    timer_t timer;
    sem_init(&done, 0, 0);
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
    sem_wait(&done);
    timer_delete(timer);
}

/* Returns whether `how` is a way to block it in the calling thread. */
static inline bool block_here(const char *how) {
    sigset_t all = all_but(0);
    if (strcmp(how, "pthread_sigmask") == 0 || strcmp(how, "inherited") == 0)
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    else if (strcmp(how, "sigprocmask") == 0)
        sigprocmask(SIG_SETMASK, &all, NULL);
    else if (strcmp(how, "syscall") == 0)
        syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, NSIG / 8);
    else if (strcmp(how, "sigblock") == 0)
        sigblock(~0);
    else if (strcmp(how, "sighold") == 0)
        sighold(SIGSEGV);
    else
        return strcmp(how, "parent_process") == 0;
    return true;
}

static inline void run_with_faults_blocked(const char *how, void (*work)(void)) {
    sigset_t before, all = all_but(0);
    pthread_sigmask(SIG_BLOCK, NULL, &before);
    blocked_work = work;
    if (block_here(how)) {
        strcmp(how, "inherited") == 0 ? work_in_new_thread(NULL) : work_now();
    } else if (strcmp(how, "attributes") == 0) {
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setsigmask_np(&attributes, &all);
        work_in_new_thread(&attributes);
        pthread_attr_destroy(&attributes);
    } else if (strcmp(how, "sa_mask") == 0) {
        handle_with_mask(all);
        raise(SIGUSR1);
    } else if (strcmp(how, "early_handler") == 0) {
        raise(SIGUSR1);
    } else if (strcmp(how, "early_thread") == 0) {
        sem_post(&early_thread_may_work);
        pthread_join(early_thread, NULL);
    } else if (strcmp(how, "swapcontext") == 0) {
        work_in_context();
    } else if (strcmp(how, "timer") == 0) {
        work_in_timer();
    } else {
        work_in_wait(how);
    }
    REQUIRE(has_worked);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

#endif
