/* A recorder's Unix control socket: creating it, finding it and connecting to it. Its file is
 * unlinked at once and held open by the recorder, so the only path to it is /proc/PID/fd/N. The
 * kernel denies that path to other users, and removes it however the process ends. An abstract
 * socket would be open to everyone. */
#ifndef EBB_PROTOCOL_CONTROL_SOCKET_H
#define EBB_PROTOCOL_CONTROL_SOCKET_H

#include "base/alloc.h"
#include "base/error.h"
#include "protocol/control/recorder_id.h"

#include <sys/types.h>

typedef struct {
    int socket, file; /* the non-blocking listener, and its unlinked file */
    ino_t socket_inode, file_inode;
} ebb_ctl_socket;

ebb_status ebb_ctl_socket_open(ebb_ctl_socket *listener, const ebb_recorder_id *id, ebb_error *err);

/* False once the program has closed the socket, whose number may now be one of its own. */
bool ebb_ctl_socket_is_ours(const ebb_ctl_socket *listener);

/* Safe in a forked child. */
void ebb_ctl_socket_close(ebb_ctl_socket *listener);

/* Whether the other end of a connection has our user id. */
bool ebb_is_own_user(int connection);

/* Where a recorder's socket is. */
typedef struct {
    int pid, fd; /* as this process's /proc has them */
    ebb_recorder_id id;
} ebb_ctl_address;

typedef EBB_VEC(ebb_ctl_address) ebb_ctl_addresses;

/* Appends the recorder in one process, or with 0 all of this user's. Connects to none. */
void ebb_find_recorders(int pid, ebb_ctl_addresses *found);

/* A non-blocking connection, or -1 with errno set. */
int ebb_ctl_connect(const ebb_ctl_address *address);

#endif
