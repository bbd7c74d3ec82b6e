/* A thread that does jobs first in, first out. All zeros is idle, with no thread yet. */
#ifndef EBB_LIB_HOST_IO_QUEUE_H
#define EBB_LIB_HOST_IO_QUEUE_H

#include <pthread.h>
#include <stdbool.h>

typedef struct ebb_job {
    void (*work)(struct ebb_job *job);
    struct ebb_job *next;
    bool done;
} ebb_job;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    ebb_job *first, *last;
    bool started, stopping;
} ebb_channel;

/* If no thread can be had, the job is done at once. */
void ebb_channel_queue(ebb_channel *channel, ebb_job *job);
void ebb_channel_await(ebb_channel *channel, const ebb_job *job);
void ebb_channel_stop(ebb_channel *channel); /* once every job has been awaited */

#endif
