#include "protocol/control/client.h"

#include "base/numbers.h"
#include "base/units.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

ebb_ctl_calls ebb_ctl_calls_make(const ebb_ctl_addresses *addresses,
                                 const ebb_ctl_request *request) {
    ebb_ctl_calls errands = {0};
    EBB_EACH (address, *addresses)
        EBB_PUSH(errands, {*address, .request = *request});
    return errands;
}

static void fail(ebb_ctl_call *errand, int cause) {
    if (cause == ENOENT || cause == ESRCH || cause == ECONNRESET || cause == EPIPE)
        ebb_error_set(&errand->error, "process %d has ended", errand->address.pid);
    else
        ebb_error_set(&errand->error, "cannot reach process %d: %s", errand->address.pid,
                      strerror(cause));
}

static int send_request(ebb_ctl_call *errand) {
    errand->request.magic = EBB_CONTROL_MAGIC;
    int fd = ebb_ctl_connect(&errand->address);
    if (fd >= 0 && send(fd, &errand->request, sizeof errand->request, MSG_NOSIGNAL) > 0)
        return fd;
    fail(errand, errno);
    if (fd >= 0)
        close(fd);
    return -1;
}

static bool await(int fd, int64_t due_ns) {
    int ready;
    do {
        int64_t left_ms = EBB_MAX(due_ns - ebb_now_ns(), 0) / 1000000;
        ready = poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)EBB_MIN(left_ms, INT_MAX));
    } while (ready < 0 && errno == EINTR);
    return ready > 0;
}

static void take_reply(ebb_ctl_call *errand, int fd) {
    ebb_ctl_reply reply;
    ssize_t size = recv(fd, &reply, sizeof reply, MSG_TRUNC);
    if (size <= 0) {
        fail(errand, size ? errno : ECONNRESET);
    } else if (size != sizeof reply || reply.magic != EBB_CONTROL_MAGIC ||
               reply.state >= EBB_RECORDER_STATES) {
        ebb_error_set(&errand->error, "process %d is recorded by another build of ebbtide",
                      errand->address.pid);
    } else {
        reply.error[sizeof reply.error - 1] = reply.spool[sizeof reply.spool - 1] = '\0';
        reply.output[sizeof reply.output - 1] = '\0';
        errand->reply = reply;
        errand->answered = true;
        if (reply.error[0])
            ebb_error_set(&errand->error, "process %d: %s", errand->address.pid, reply.error);
    }
}

void ebb_ctl_calls_run(ebb_ctl_calls *errands, int64_t patience_ns) {
    int *fds = EBB_NEW(int, errands->count);
    for (size_t i = 0; i < errands->count; i++)
        fds[i] = errands->at[i].error.message[0] ? -1 : send_request(&errands->at[i]);
    int64_t due_ns = ebb_now_ns() + patience_ns;
    for (size_t i = 0; i < errands->count; i++) {
        ebb_ctl_call *errand = &errands->at[i];
        if (fds[i] < 0)
            continue;
        if (await(fds[i], due_ns))
            take_reply(errand, fds[i]);
        else
            ebb_error_set(&errand->error, "process %d did not answer within %s; is it stopped?",
                          errand->address.pid, ebb_duration_text(patience_ns).text);
        shutdown(fds[i], SHUT_RDWR); /* a forked child may hold it too */
        close(fds[i]);
    }
    free(fds);
}
