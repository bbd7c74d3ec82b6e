#include "lib/host/io_queue.h"

#include "base/process.h"

static void *serve(void *argument) {
    ebb_channel *c = argument;
    pthread_mutex_lock(&c->lock);
    while (!c->stopping) {
        ebb_job *job = c->first;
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

static void start(ebb_channel *c) {
    pthread_mutex_init(&c->lock, NULL);
    pthread_cond_init(&c->changed, NULL);
    c->started = ebb_start_thread(&c->thread, serve, c) == 0;
}

void ebb_channel_queue(ebb_channel *c, ebb_job *job) {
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

void ebb_channel_await(ebb_channel *c, const ebb_job *job) {
    pthread_mutex_lock(&c->lock);
    while (!job->done)
        pthread_cond_wait(&c->changed, &c->lock);
    pthread_mutex_unlock(&c->lock);
}

void ebb_channel_stop(ebb_channel *c) {
    if (!c->started)
        return;
    pthread_mutex_lock(&c->lock);
    c->stopping = true;
    pthread_cond_broadcast(&c->changed);
    pthread_mutex_unlock(&c->lock);
    pthread_join(c->thread, NULL);
}
