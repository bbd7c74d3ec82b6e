/* Only a thread itself can change its mask, and these have usually blocked every signal. But glibc
 * lets no program block the one by which setuid reaches all threads. So the library's handler goes
 * in front of glibc's, and changes the mask that is restored when it returns. */
#include "lib/session/earlier_threads.h"

#include "lib/host/signal_mask.h"

#include <dirent.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { SETUID_SIGNAL = __SIGRTMIN + 1, KERNEL_SET_BYTES = NSIG / 8 };

typedef void handler(int number, siginfo_t *info, void *context);

/* glibc's sigaction refuses its own signals, so this is the kernel's struct. */
typedef struct {
    handler *handle;
    uint64_t rest[3];
} kernel_action;

static handler *_Atomic glibc_handler;

static void on_signal(int number, siginfo_t *info, void *context) {
    sigset_t *mask = &((ucontext_t *)context)->uc_sigmask;
    if (info->si_code != SI_QUEUE)
        glibc_handler(number, info, context);
    else if (sigismember(mask, SIGSEGV))
        ebb_mask_for_kernel(mask);
}

static bool blocks_faults(long thread) {
    static const char KEY[] = "SigBlk:";
    char line[256];
    snprintf(line, sizeof line, "/proc/self/task/%ld/status", thread);
    FILE *status = fopen(line, "re");
    uint64_t blocked = 0;
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, KEY, strlen(KEY)) == 0)
            blocked = strtoull(line + strlen(KEY), NULL, 16);
    if (status)
        fclose(status);
    return blocked >> (SIGSEGV - 1) & 1;
}

static bool interrupt(long thread, kernel_action action) {
    if (!glibc_handler) {
        glibc_handler = action.handle;
        action.handle = on_signal;
        syscall(SYS_rt_sigaction, SETUID_SIGNAL, &action, NULL, KERNEL_SET_BYTES);
    }
    siginfo_t info = {.si_signo = SETUID_SIGNAL, .si_code = SI_QUEUE};
    return syscall(SYS_rt_tgsigqueueinfo, getpid(), thread, SETUID_SIGNAL, &info) == 0;
}

bool ebb_mend_earlier_threads(void) {
    kernel_action action = {0};
    syscall(SYS_rt_sigaction, SETUID_SIGNAL, NULL, &action, KERNEL_SET_BYTES);
    if ((void *)action.handle == (void *)SIG_DFL || (void *)action.handle == (void *)SIG_IGN)
        return false; /* glibc has yet to start a thread */
    bool any = false;
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        long thread = strtol(entry->d_name, NULL, 10);
        any |= thread > 0 && blocks_faults(thread) && interrupt(thread, action);
    }
    if (threads)
        closedir(threads);
    return any;
}
