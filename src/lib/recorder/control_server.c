#include "lib/recorder/control_server.h"

#include "base/process.h"
#include "lib/recorder/recorder_control.h"
#include "protocol/control/socket.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { REQUEST_TIMEOUT_MS = 2000, POLL_MS = 1000, THREADS_FIELD = 17 };

static ebb_ctl_socket listener;
static int connection = -1;
static pthread_mutex_t connection_lock = PTHREAD_MUTEX_INITIALIZER; /* held across fork */

static void lock(void) {
    pthread_mutex_lock(&connection_lock);
}

static void unlock(void) {
    pthread_mutex_unlock(&connection_lock);
}

static void close_connection(void) {
    if (connection >= 0)
        close(connection);
    connection = -1;
}

static void in_child(void) {
    close_connection();
    ebb_ctl_socket_close(&listener);
    unlock();
}

/* A client that has timed out has reported that nothing was done, so its request is ignored. */
static void serve_request(int fd) {
    struct pollfd client = {fd, POLLIN | POLLRDHUP, 0};
    if (!ebb_is_own_user(fd) || poll(&client, 1, REQUEST_TIMEOUT_MS) <= 0 ||
        client.revents != POLLIN)
        return;
    ebb_ctl_request request;
    ebb_ctl_reply reply;
    bool valid = recv(fd, &request, sizeof request, MSG_TRUNC) == sizeof request &&
                 request.magic == EBB_CONTROL_MAGIC && request.command < EBB_CTL_COMMANDS;
    if (valid)
        ebb_recorder_handle_request(&request, &reply);
    else
        reply.magic = EBB_CONTROL_MAGIC;
    send(fd, &reply, valid ? sizeof reply : sizeof reply.magic, MSG_NOSIGNAL);
}

/* If the main thread has called pthread_exit, this thread must not keep the process alive. */
static bool is_last_thread(void) {
    char text[1024] = "";
    int fd = ebb_move_off_stdio(open("/proc/self/stat", O_RDONLY | O_CLOEXEC));
    if (fd < 0)
        return false;
    const char *at = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(fd);
    if (!at || at[2] != 'Z')
        return false;
    for (int field = 0; at && field <= THREADS_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at && strtol(at, NULL, 10) <= 2;
}

static void *serve_forever(void *unused) {
    (void)unused;
    for (;;) {
        int ready = poll(&(struct pollfd){listener.socket, POLLIN, 0}, 1, POLL_MS);
        if (!ebb_ctl_socket_is_ours(&listener) || (!ready && is_last_thread()))
            return NULL;
        if (ready <= 0)
            continue;
        lock();
        connection =
            ebb_move_off_stdio(accept4(listener.socket, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
        unlock();
        if (connection >= 0)
            serve_request(connection);
        else
            poll(NULL, 0, POLL_MS / 10); /* out of descriptors, perhaps */
        lock();
        close_connection();
        unlock();
    }
}

static int start_thread(void) {
    pthread_t thread;
    int cause = ebb_start_thread(&thread, serve_forever, NULL);
    if (!cause) {
        pthread_setname_np(thread, "ebbtide-ctl");
        pthread_detach(thread);
    }
    return cause;
}

void ebb_control_server_start(void) {
    ebb_error err;
    ebb_recorder_id id = ebb_own_recorder_id();
    if (ebb_ctl_socket_open(&listener, &id, &err) == EBB_OK) {
        pthread_atfork(lock, unlock, in_child);
        int cause = start_thread();
        if (!cause)
            return;
        ebb_ctl_socket_close(&listener);
        ebb_error_set(&err, "cannot start a thread: %s", strerror(cause));
    }
    ebb_log("warning: 'ebbtide ctl' cannot reach process %d: %s", (int)getpid(), err.message);
}
