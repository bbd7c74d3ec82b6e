#include "lib/session/signal_wrappers.h"

#include "base/alloc.h"
#include "base/symbol_redirect.h"
#include "lib/host/fault_handler.h"

#include <pthread.h>

enum { SIGACTION, SIGNAL, SYSV_SIGNAL, WRAPPED };

static ebb_redirection redirections[WRAPPED];

static int wrap_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    ebb_sigaction_function *real = (ebb_sigaction_function *)redirections[SIGACTION].real;
    return number == SIGSEGV ? ebb_fault_handler_sigaction(real, action, old)
                             : real(number, action, old);
}

static sighandler_t set_handler(int wrapped, int number, sighandler_t handler, int flags) {
    if (number != SIGSEGV || handler == SIG_ERR)
        return ((__typeof__(signal) *)redirections[wrapped].real)(number, handler);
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
    redirected = ebb_redirect(redirections, EBB_LENGTH(redirections));
}

bool ebb_wrap_signal_functions(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, redirect);
    return redirected;
}
