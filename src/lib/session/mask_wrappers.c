#include "lib/session/mask_wrappers.h"

#include "base/alloc.h"
#include "base/symbol_redirect.h"
#include "lib/host/fault_handler.h"
#include "lib/session/earlier_threads.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

/* These wait under a mask, which the handlers that interrupt them run under too. The number is the
 * index of that argument. */
#define WAITS(X)                                                                                   \
    X(sigsuspend, 0)                                                                               \
    X(ppoll, 3) X(__ppoll_chk, 3) X(pselect, 5) X(epoll_pwait, 4) X(epoll_pwait2, 4)

/* Obsolete functions, which block signals without going through those that are wrapped. */
#define OBSOLETE(X) X(sigblock) X(sigsetmask) X(sighold) X(sigset)

#define OTHERS(X)                                                                                  \
    X(pthread_sigmask) X(sigprocmask) X(pthread_create) X(timer_create) X(setcontext) X(swapcontext)

#define INDEX(name, ...) CALL_##name,
enum { WAITS(INDEX) OBSOLETE(INDEX) OTHERS(INDEX) CALL_COUNT };

static ebb_redirection redirections[CALL_COUNT];

#define REAL(name) ((__typeof__(name) *)redirections[CALL_##name].real)

/* Only the library's handler can treat a real fault as the kernel treats a blocked one. */
static void install_handler_if_blocked(void) {
    static _Atomic bool installed;
    if (!ebb_the_mask_note.blocks_faults || installed)
        return;
    ebb_fault_handler_install();
    installed = true;
}

/* A child of vfork is setting the mask for another program, and shares the parent's note. */
static int wrap_pthread_sigmask(int how, const sigset_t *set, sigset_t *old) {
    if (ebb_is_vfork_child())
        return REAL(pthread_sigmask)(how, set, old);
    int cause = ebb_program_sigmask(how, set, old);
    install_handler_if_blocked();
    return cause;
}

static int wrap_sigprocmask(int how, const sigset_t *set, sigset_t *old) {
    int cause = wrap_pthread_sigmask(how, set, old);
    if (cause)
        errno = cause;
    return cause ? -1 : 0;
}

/* For a mask that the thread has been given without the wrappers. */
static void adopt_mask(void) {
    sigset_t none;
    sigemptyset(&none);
    ebb_program_sigmask(SIG_BLOCK, &none, NULL);
    install_handler_if_blocked();
}

typedef struct {
    void *(*run)(void *);
    void *argument;
    ebb_mask_note note;
} thread_start;

static void *begin_thread(void *context) {
    thread_start start = *(thread_start *)context;
    free(context);
    ebb_the_mask_note = start.note;
    adopt_mask();
    return start.run(start.argument);
}

static bool gives_own_mask(const pthread_attr_t *attributes) {
#ifdef PTHREAD_ATTR_NO_SIGMASK_NP
    sigset_t mask;
    return attributes && pthread_attr_getsigmask_np(attributes, &mask) == 0;
#else
    (void)attributes;
    return false;
#endif
}

static int wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                               void *(*run)(void *), void *argument) {
    bool inherits = !gives_own_mask(attributes);
    if (inherits && !ebb_the_mask_note.blocks_faults)
        return REAL(pthread_create)(thread, attributes, run, argument);
    thread_start *start = malloc(sizeof *start);
    if (!start)
        return EAGAIN;
    *start = (thread_start){run, argument, inherits ? ebb_the_mask_note : (ebb_mask_note){0}};
    int cause = REAL(pthread_create)(thread, attributes, begin_thread, start);
    if (cause)
        free(start);
    return cause;
}

/* glibc runs a timer's callback in a thread of its own making, with every signal blocked. A
 * callback may outlive its timer, so nothing could be freed: each function gets a fixed stand-in
 * instead. */
#define STAND_INS(X)                                                                               \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)

typedef void timer_callback(union sigval value);

#define STAND_IN_INDEX(index) STAND_IN_##index,
enum { STAND_INS(STAND_IN_INDEX) STAND_IN_COUNT };

static timer_callback *_Atomic callbacks[STAND_IN_COUNT];

#define STAND_IN(index)                                                                            \
    static void stand_in_##index(union sigval value) {                                             \
        adopt_mask();                                                                              \
        callbacks[index](value);                                                                   \
    }
STAND_INS(STAND_IN)

static timer_callback *stand_in_for(timer_callback *callback) {
#define STAND_IN_NAME(index) stand_in_##index,
    static timer_callback *const stand_ins[] = {STAND_INS(STAND_IN_NAME)};
    for (size_t i = 0; i < STAND_IN_COUNT; i++) {
        timer_callback *held = NULL;
        if (atomic_compare_exchange_strong(&callbacks[i], &held, callback) || held == callback)
            return stand_ins[i];
    }
    return callback;
}

static int wrap_timer_create(clockid_t clock, struct sigevent *event, timer_t *timer) {
    if (!event || event->sigev_notify != SIGEV_THREAD || !event->sigev_notify_function)
        return REAL(timer_create)(clock, event, timer);
    struct sigevent changed = *event;
    changed.sigev_notify_function = stand_in_for(event->sigev_notify_function);
    return REAL(timer_create)(clock, &changed, timer);
}

/* libc goes on reading the context once it has changed stacks, so a copy would not do. */
static void allow_faults_in(const ucontext_t *context) {
    if (context && sigismember(&context->uc_sigmask, SIGSEGV))
        sigdelset((sigset_t *)&context->uc_sigmask, SIGSEGV);
}

static int wrap_setcontext(const ucontext_t *context) {
    allow_faults_in(context);
    return REAL(setcontext)(context);
}

static int wrap_swapcontext(ucontext_t *saved, const ucontext_t *context) {
    allow_faults_in(context);
    return REAL(swapcontext)(saved, context);
}

/* The rest take only integers and pointers. Words that the caller did not give are never used. */
typedef uintptr_t untyped_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                                   uintptr_t);

static uintptr_t call_real(int index, const uintptr_t *w) {
    return ((untyped_function *)redirections[index].real)(w[0], w[1], w[2], w[3], w[4], w[5]);
}

static uintptr_t wait_allowing_faults(int index, const uintptr_t *given, int mask_index) {
    uintptr_t words[6];
    memcpy(words, given, sizeof words);
    sigset_t mask;
    if (words[mask_index]) {
        mask = *(const sigset_t *)words[mask_index];
        sigdelset(&mask, SIGSEGV);
        words[mask_index] = (uintptr_t)&mask;
    }
    return call_real(index, words);
}

#define WAIT_WRAPPER(name, mask_index)                                                             \
    static uintptr_t wrap_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,  \
                                 uintptr_t f) {                                                    \
        return wait_allowing_faults(CALL_##name, (uintptr_t[]){a, b, c, d, e, f}, mask_index);     \
    }
WAITS(WAIT_WRAPPER)

#define OBSOLETE_WRAPPER(name)                                                                     \
    static uintptr_t wrap_##name(uintptr_t a, uintptr_t b) {                                       \
        uintptr_t result = call_real(CALL_##name, (uintptr_t[6]){a, b});                           \
        ebb_kernel_block_faults(false);                                                            \
        return result;                                                                             \
    }
OBSOLETE(OBSOLETE_WRAPPER)

#define REDIRECTION(name, ...) {#name, (void *)wrap_##name, NULL},
static ebb_redirection redirections[] = {WAITS(REDIRECTION) OBSOLETE(REDIRECTION)
                                             OTHERS(REDIRECTION)};

/* The redirection rewrites every pointer to the function, the library's own included. */
static int unwrapped_sigmask(int how, const sigset_t *set, sigset_t *old) {
    __typeof__(pthread_sigmask) *real = REAL(pthread_sigmask);
    return (real ? real : pthread_sigmask)(how, set, old);
}

bool ebb_wrap_mask_functions(void) {
    ebb_kernel_sigmask = unwrapped_sigmask;
    if (!ebb_redirect(redirections, EBB_LENGTH(redirections)))
        return false;
    adopt_mask();
    if (ebb_mend_earlier_threads())
        ebb_fault_handler_install();
    return true;
}
