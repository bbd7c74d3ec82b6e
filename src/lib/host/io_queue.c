#include "lib/host/io_queue.h"

#include "base/process.h"

static void *serve(void *argument) {
    ebb_io_queue *queue = argument;
    pthread_mutex_lock(&queue->lock);
    while (!queue->stopping) {
        ebb_io_request *request = queue->first;
        if (!request) {
            pthread_cond_wait(&queue->changed, &queue->lock);
            continue;
        }
        pthread_mutex_unlock(&queue->lock);
        request->work(request);
        pthread_mutex_lock(&queue->lock);
        queue->first = request->next;
        request->done = true;
        pthread_cond_broadcast(&queue->changed);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

static void start(ebb_io_queue *queue) {
    pthread_mutex_init(&queue->lock, NULL);
    pthread_cond_init(&queue->changed, NULL);
    queue->started = ebb_start_thread(&queue->thread, serve, queue) == 0;
}

void ebb_io_queue_submit(ebb_io_queue *queue, ebb_io_request *request) {
    if (!queue->started)
        start(queue);
    if (!queue->started) {
        request->work(request);
        request->done = true;
        return;
    }
    pthread_mutex_lock(&queue->lock);
    *(queue->first ? &queue->last->next : &queue->first) = request;
    queue->last = request;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

void ebb_io_queue_wait(ebb_io_queue *queue, const ebb_io_request *request) {
    pthread_mutex_lock(&queue->lock);
    while (!request->done)
        pthread_cond_wait(&queue->changed, &queue->lock);
    pthread_mutex_unlock(&queue->lock);
}

void ebb_io_queue_stop(ebb_io_queue *queue) {
    if (!queue->started)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->thread, NULL);
}
