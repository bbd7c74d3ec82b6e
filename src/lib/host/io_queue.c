#include "lib/host/io_queue.h"

#include "base/process.h"

static void *serve(void *argument) {
    ebb_io_queue *c = argument;
    pthread_mutex_lock(&c->lock);
    while (!c->stopping) {
        ebb_io_request *job = c->first;
        if (!job) {
            pthread_cond_wait(&c->changed, &c->lock);
            continue;
        }
        pthread_mutex_unlock(&c->lock);
        job->work(job);
        pthread_mutex_lock(&c->lock);
        c->first = job->next;
        job->done = true;
        pthread_cond_broadcast(&c->changed);
    }
    pthread_mutex_unlock(&c->lock);
    return NULL;
}

static void start(ebb_io_queue *c) {
    pthread_mutex_init(&c->lock, NULL);
    pthread_cond_init(&c->changed, NULL);
    c->started = ebb_start_thread(&c->thread, serve, c) == 0;
}

void ebb_io_queue_submit(ebb_io_queue *c, ebb_io_request *job) {
    if (!c->started)
        start(c);
    if (!c->started) {
        job->work(job);
        job->done = true;
        return;
    }
    pthread_mutex_lock(&c->lock);
    *(c->first ? &c->last->next : &c->first) = job;
    c->last = job;
    pthread_cond_broadcast(&c->changed);
    pthread_mutex_unlock(&c->lock);
}

void ebb_io_queue_wait(ebb_io_queue *c, const ebb_io_request *job) {
    pthread_mutex_lock(&c->lock);
    while (!job->done)
        pthread_cond_wait(&c->changed, &c->lock);
    pthread_mutex_unlock(&c->lock);
}

void ebb_io_queue_stop(ebb_io_queue *c) {
    if (!c->started)
        return;
    pthread_mutex_lock(&c->lock);
    c->stopping = true;
    pthread_cond_broadcast(&c->changed);
    pthread_mutex_unlock(&c->lock);
    pthread_join(c->thread, NULL);
}
