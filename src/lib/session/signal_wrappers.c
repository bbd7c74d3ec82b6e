#include "lib/session/signal_wrappers.h"

#include "base/alloc.h"
#include "base/symbol_redirect.h"
#include "lib/host/fault_handler.h"
#include "lib/session/mask_wrappers.h"

#include <errno.h>
#include <pthread.h>

enum { SIGACTION, SIGNAL, SYSV_SIGNAL, WRAPPED };

static ebb_redirection redirections[WRAPPED];

/* By signal: the handler from whose mask SIGSEGV was taken, so that the program reads it back. */
static _Atomic sighandler_t handlers_with_faults_blocked[NSIG];

static bool blocks_faults(const struct sigaction *action) {
    return action && action->sa_handler != SIG_DFL && sigismember(&action->sa_mask, SIGSEGV);
}

static int wrap_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    ebb_sigaction_function *real = (ebb_sigaction_function *)redirections[SIGACTION].real;
    if (number == SIGSEGV)
        return ebb_fault_handler_sigaction(real, action, old);
    if (ebb_is_vfork_child())
        return real(number, action, old);
    struct sigaction allowing;
    sighandler_t blocking = blocks_faults(action) ? action->sa_handler : NULL;
    if (blocking) {
        allowing = *action;
        sigdelset(&allowing.sa_mask, SIGSEGV);
    }
    if (real(number, blocking ? &allowing : action, old) != 0)
        return -1;
    _Atomic sighandler_t *noted = &handlers_with_faults_blocked[number];
    sighandler_t before = action ? atomic_exchange(noted, blocking) : *noted;
    if (old && before && old->sa_handler == before)
        sigaddset(&old->sa_mask, SIGSEGV);
    return 0;
}

static void mend_earlier_handlers(void) {
    struct sigaction action;
    for (int number = 1; number < NSIG; number++)
        if (number != SIGSEGV && wrap_sigaction(number, NULL, &action) == 0 &&
            blocks_faults(&action))
            wrap_sigaction(number, &action, NULL);
}

static sighandler_t set_handler(int wrapped, int number, sighandler_t handler, int flags) {
    if (number != SIGSEGV || handler == SIG_ERR) {
        sighandler_t before = ((__typeof__(signal) *)redirections[wrapped].real)(number, handler);
        if (before != SIG_ERR && !ebb_is_vfork_child())
            handlers_with_faults_blocked[number] = NULL;
        return before;
    }
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags}, old;
    return wrap_sigaction(number, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

static sighandler_t wrap_signal(int number, sighandler_t handler) {
    return set_handler(SIGNAL, number, handler, SA_RESTART);
}

/* What `signal` is in a program that is compiled as strict ISO C. */
static sighandler_t wrap_sysv_signal(int number, sighandler_t handler) {
    return set_handler(SYSV_SIGNAL, number, handler, (int)(SA_RESETHAND | SA_NODEFER));
}

static ebb_redirection redirections[] = {{"sigaction", (void *)wrap_sigaction, NULL},
                                         {"signal", (void *)wrap_signal, NULL},
                                         {"__sysv_signal", (void *)wrap_sysv_signal, NULL}};

static bool redirected;

static void redirect(void) {
    int saved_errno = errno;
    redirected = ebb_redirect(redirections, EBB_LENGTH(redirections)) && ebb_wrap_mask_functions();
    if (redirected)
        mend_earlier_handlers();
    errno = saved_errno;
}

bool ebb_wrap_signal_functions(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, redirect);
    return redirected;
}
