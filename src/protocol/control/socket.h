/* A recorder's Unix socket. Its file is unlinked as soon as it is made, and the recorder holds it
 * open, so the only path to it is /proc/PID/fd/N. The kernel lets no other user follow that, and
 * takes it away however the process ends. An abstract socket would be open to everyone. */
#ifndef EBB_PROTOCOL_CONTROL_SOCKET_H
#define EBB_PROTOCOL_CONTROL_SOCKET_H

#include "base/alloc.h"
#include "base/error.h"
#include "protocol/control/recorder_id.h"

#include <sys/types.h>

typedef struct {
    int socket, file; /* listening, and not blocking; and its file */
    ino_t socket_inode, file_inode;
} ebb_ctl_socket;

ebb_status ebb_ctl_socket_open(ebb_ctl_socket *door, const ebb_recorder_id *badge, ebb_error *err);

/* False once the program has closed the socket, whose number may now be one of its own. */
bool ebb_ctl_socket_is_ours(const ebb_ctl_socket *door);

/* Safe in a forked child. */
void ebb_ctl_socket_close(ebb_ctl_socket *door);

/* Whether the other end of a connection has our user id. */
bool ebb_is_own_user(int connection);

/* Someone else's door. */
typedef struct {
    int pid, fd; /* as this process's /proc has them */
    ebb_recorder_id id;
} ebb_ctl_address;

typedef EBB_VEC(ebb_ctl_address) ebb_ctl_addresses;

/* Adds the door of one process, or with 0 those of all this user's. Connects to none. */
void ebb_find_recorders(int pid, ebb_ctl_addresses *found);

/* A connection that does not block, or -1 with errno set. */
int ebb_ctl_connect(const ebb_ctl_address *address);

#endif
