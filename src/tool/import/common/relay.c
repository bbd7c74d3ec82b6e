#include "tool/import/common/relay.h"

#include "base/alloc.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

/* It gets no signals, so SIGPIPE does not end the process, nor another signal a call. */
static void *pass_on(void *context) {
    ebb_relay *relay = context;
    struct pollfd ends[] = {{relay->from, POLLIN, 0}, {relay->to, 0, 0}};
    char bytes[PIPE_BUF]; /* which are written whole or not at all */
    ssize_t count = 0;
    while (poll(ends, EBB_LENGTH(ends), -1) > 0 && !ends[1].revents &&
           (count = read(relay->from, bytes, sizeof bytes)) > 0) {
        relay->passed_bytes += count;
        if (write(relay->to, bytes, (size_t)count) != count)
            break;
    }
    relay->error = count < 0 ? errno : 0;
    close(relay->to);
    return NULL;
}

ebb_relay *ebb_relay_start(int *fd) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    ebb_relay *relay = EBB_NEW(ebb_relay, 1);
    *relay = (ebb_relay){.from = *fd, .to = ends[1]};
    if ((errno = ebb_start_thread(&relay->thread, pass_on, relay)) == 0) {
        *fd = ends[0];
        return relay;
    }
    close(ends[0]);
    close(ends[1]);
    free(relay);
    return NULL;
}

void ebb_relay_stop(ebb_relay *relay) {
    if (!relay)
        return;
    pthread_join(relay->thread, NULL);
    close(relay->from);
    free(relay);
}
