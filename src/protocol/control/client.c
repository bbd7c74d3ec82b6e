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
    ebb_ctl_calls calls = {0};
    EBB_EACH (address, *addresses)
        EBB_PUSH(calls, {*address, .request = *request});
    return calls;
}

static void fail(ebb_ctl_call *call, int cause) {
    if (cause == ENOENT || cause == ESRCH || cause == ECONNRESET || cause == EPIPE)
        ebb_error_set(&call->error, "process %d has ended", call->address.pid);
    else
        ebb_error_set(&call->error, "cannot reach process %d: %s", call->address.pid,
                      strerror(cause));
}

static int send_request(ebb_ctl_call *call) {
    call->request.magic = EBB_CONTROL_MAGIC;
    int fd = ebb_ctl_connect(&call->address);
    if (fd >= 0 && send(fd, &call->request, sizeof call->request, MSG_NOSIGNAL) > 0)
        return fd;
    fail(call, errno);
    if (fd >= 0)
        close(fd);
    return -1;
}

static bool wait_readable(int fd, int64_t deadline_ns) {
    int ready;
    do {
        int64_t left_ms = EBB_MAX(deadline_ns - ebb_now_ns(), 0) / 1000000;
        ready = poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)EBB_MIN(left_ms, INT_MAX));
    } while (ready < 0 && errno == EINTR);
    return ready > 0;
}

static void receive_reply(ebb_ctl_call *call, int fd) {
    ebb_ctl_reply reply;
    ssize_t size = recv(fd, &reply, sizeof reply, MSG_TRUNC);
    if (size <= 0) {
        fail(call, size ? errno : ECONNRESET);
    } else if (size != sizeof reply || reply.magic != EBB_CONTROL_MAGIC ||
               reply.state >= EBB_RECORDER_STATES) {
        ebb_error_set(&call->error, "process %d is recorded by another build of ebbtide",
                      call->address.pid);
    } else {
        reply.error[sizeof reply.error - 1] = reply.spool[sizeof reply.spool - 1] = '\0';
        reply.output[sizeof reply.output - 1] = '\0';
        call->reply = reply;
        call->answered = true;
        if (reply.error[0])
            ebb_error_set(&call->error, "process %d: %s", call->address.pid, reply.error);
    }
}

void ebb_ctl_calls_run(ebb_ctl_calls *calls, int64_t timeout_ns) {
    int *fds = EBB_NEW(int, calls->count);
    for (size_t i = 0; i < calls->count; i++)
        fds[i] = calls->at[i].error.message[0] ? -1 : send_request(&calls->at[i]);
    int64_t deadline_ns = ebb_now_ns() + timeout_ns;
    for (size_t i = 0; i < calls->count; i++) {
        ebb_ctl_call *call = &calls->at[i];
        if (fds[i] < 0)
            continue;
        if (wait_readable(fds[i], deadline_ns))
            receive_reply(call, fds[i]);
        else
            ebb_error_set(&call->error, "process %d did not answer within %s; is it stopped?",
                          call->address.pid, ebb_duration_text(timeout_ns).text);
        shutdown(fds[i], SHUT_RDWR); /* a forked child may hold it too */
        close(fds[i]);
    }
    free(fds);
}
