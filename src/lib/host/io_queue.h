/* A thread that does jobs first in, first out. All zeros is idle, with no thread yet. */
#ifndef EBB_LIB_HOST_IO_QUEUE_H
#define EBB_LIB_HOST_IO_QUEUE_H

#include <pthread.h>
#include <stdbool.h>

typedef struct ebb_io_request {
    void (*work)(struct ebb_io_request *job);
    struct ebb_io_request *next;
    bool done;
} ebb_io_request;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    ebb_io_request *first, *last;
    bool started, stopping;
} ebb_io_queue;

/* If no thread can be had, the job is done at once. */
void ebb_io_queue_submit(ebb_io_queue *channel, ebb_io_request *job);
void ebb_io_queue_wait(ebb_io_queue *channel, const ebb_io_request *job);
void ebb_io_queue_stop(ebb_io_queue *channel); /* once every job has been awaited */

#endif
