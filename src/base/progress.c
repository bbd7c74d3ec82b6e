/* A thread draws the line, so that it ticks through work that never reports. The cursor is left at
 * the line's start, after which whatever comes next need only erase to its end. */
#include "base/progress.h"

#include "base/error.h"
#include "base/numbers.h"
#include "base/units.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { SECOND_NS = 1000000000, TICK_NS = SECOND_NS / 5, WORK_BYTES = 256, DEFAULT_COLUMNS = 80 };

static struct {
    bool allowed;
    int64_t began_ns;
    pthread_t thread;
    pthread_mutex_t lock; /* of what follows */
    bool running, drawn;
    pthread_cond_t ended;
    char work[WORK_BYTES];
    uint64_t done_bytes, total_bytes;
} line = {.lock = PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER};

/* A line that wrapped could not be erased. A character has no more columns than bytes. */
static int fitting_bytes(const char *text, size_t other_columns) {
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    size_t columns = size.ws_col ? size.ws_col : DEFAULT_COLUMNS;
    size_t count = strnlen(text, columns - EBB_MIN(columns, other_columns + 1));
    while (count && (text[count] & 0xc0) == 0x80)
        count--;
    return (int)count;
}

static bool is_in_background(void) {
    pid_t owner = tcgetpgrp(STDERR_FILENO);
    return owner > 0 && owner != getpgrp();
}

static void draw_if_due(void) {
    int64_t elapsed_ns = ebb_now_ns() - line.began_ns;
    if (!line.running || elapsed_ns < SECOND_NS || is_in_background())
        return;
    char amount[48] = "", tail[80];
    if (line.done_bytes < line.total_bytes)
        snprintf(amount, sizeof amount, ", %d%%", (int)(100 * line.done_bytes / line.total_bytes));
    else if (line.done_bytes && !line.total_bytes)
        snprintf(amount, sizeof amount, ", %s", ebb_size_text(line.done_bytes).text);
    int length = snprintf(tail, sizeof tail, "%s (%d s)", amount, (int)(elapsed_ns / SECOND_NS));
    dprintf(STDERR_FILENO, EBB_ERASE_LINE "%.*s%s\r", fitting_bytes(line.work, (size_t)length),
            line.work, tail);
    line.drawn = true;
}

static void *tick(void *unused) {
    pthread_mutex_lock(&line.lock);
    while (line.running) {
        int64_t next_ns = ebb_now_ns() + TICK_NS;
        pthread_cond_clockwait(&line.ended, &line.lock, CLOCK_MONOTONIC,
                               &(struct timespec){next_ns / SECOND_NS, next_ns % SECOND_NS});
        draw_if_due();
    }
    pthread_mutex_unlock(&line.lock);
    return unused;
}

void ebb_progress_allow(void) {
    const char *terminal = getenv("TERM");
    line.allowed = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    line.began_ns = ebb_now_ns();
}

void ebb_progress_begin(const char *format, ...) {
    if (!line.allowed)
        return;
    pthread_mutex_lock(&line.lock);
    va_list args;
    va_start(args, format);
    vsnprintf(line.work, sizeof line.work, format, args);
    va_end(args);
    ebb_make_printable(line.work);
    line.done_bytes = line.total_bytes = 0;
    line.running = line.running || pthread_create(&line.thread, NULL, tick, NULL) == 0;
    ebb_log_erases_line = line.running;
    draw_if_due();
    pthread_mutex_unlock(&line.lock);
}

void ebb_progress_count(uint64_t done_bytes, uint64_t total_bytes) {
    if (!line.running)
        return;
    pthread_mutex_lock(&line.lock);
    line.done_bytes = done_bytes;
    line.total_bytes = total_bytes;
    pthread_mutex_unlock(&line.lock);
}

void ebb_progress_end(void) {
    if (!line.running)
        return;
    pthread_mutex_lock(&line.lock);
    line.running = false;
    pthread_cond_signal(&line.ended);
    pthread_mutex_unlock(&line.lock);
    pthread_join(line.thread, NULL);
    if (line.drawn)
        dprintf(STDERR_FILENO, EBB_ERASE_LINE);
    ebb_log_erases_line = line.drawn = false;
}
