/* Bounds the host's wait for blocked work. If that work is itself waiting for the program, the wait
 * would never end, and nothing can tell it from slow work. So after $EBBTIDE_BLOCKED_TIMEOUT a
 * thread ends the process with a message that names the cause. */
#ifndef EBB_LIB_CUDA_STREAMS_WATCHDOG_H
#define EBB_LIB_CUDA_STREAMS_WATCHDOG_H

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

typedef struct {
    pthread_t thread;
    sem_t stopped;
    bool running;
} ebb_watchdog;

/* Call these around the wait. The second accepts a zeroed watchdog. */
void ebb_watchdog_start(ebb_watchdog *watchdog);
void ebb_watchdog_stop(ebb_watchdog *watchdog);

#endif
