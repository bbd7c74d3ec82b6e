/* A thread that runs I/O requests in FIFO order. All zeros is an empty queue; the thread starts on
 * first use. */
#ifndef EBB_LIB_HOST_IO_QUEUE_H
#define EBB_LIB_HOST_IO_QUEUE_H

#include <pthread.h>
#include <stdbool.h>

typedef struct ebb_io_request {
    void (*work)(struct ebb_io_request *request);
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

/* If the thread cannot be started, the request runs synchronously. */
void ebb_io_queue_submit(ebb_io_queue *queue, ebb_io_request *request);
void ebb_io_queue_wait(ebb_io_queue *queue, const ebb_io_request *request);
void ebb_io_queue_stop(ebb_io_queue *queue); /* after waiting for every request */

#endif
