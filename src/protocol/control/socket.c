#include "protocol/control/socket.h"

#include "base/process.h"
#include "protocol/control/proc_status.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static int new_socket(void) {
    return ebb_move_off_stdio(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

static ino_t inode_of(int fd) {
    struct stat info;
    return fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode) ? info.st_ino : 0;
}

/* Through the directory's descriptor, since a socket's path must be short. */
static bool bind_in(ebb_ctl_socket *listener, int directory, const char *name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%.82s", directory, name);
    listener->socket = new_socket();
    listener->socket_inode = inode_of(listener->socket);
    if (listener->socket < 0 ||
        bind(listener->socket, (struct sockaddr *)&address, sizeof address) != 0)
        return false;
    listener->file = ebb_move_off_stdio(openat(directory, name, O_PATH | O_CLOEXEC));
    listener->file_inode = inode_of(listener->file);
    return listener->file >= 0 && fchmodat(directory, name, 0600, 0) == 0 &&
           listen(listener->socket, SOMAXCONN) == 0;
}

/* Returns 0, or the cause of failure. */
static int open_under(ebb_ctl_socket *listener, const char *parent, const char *name) {
    *listener = (ebb_ctl_socket){.socket = -1, .file = -1};
    char *path = ebb_format("%s/ebbtide-XXXXXX", parent);
    int cause = mkdtemp(path) ? 0 : errno;
    if (!cause) {
        int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        cause = directory >= 0 && bind_in(listener, directory, name) ? 0 : errno;
        if (directory >= 0) {
            unlinkat(directory, name, 0);
            close(directory);
        }
        rmdir(path);
    }
    if (cause)
        ebb_ctl_socket_close(listener);
    free(path);
    return cause;
}

ebb_status ebb_ctl_socket_open(ebb_ctl_socket *listener, const ebb_recorder_id *id,
                               ebb_error *err) {
    const char *parents[] = {"/dev/shm", "/tmp", getenv("TMPDIR")};
    int cause = 0;
    for (size_t i = 0; i < EBB_LENGTH(parents); i++)
        if (parents[i] &&
            !(cause = open_under(listener, parents[i], ebb_recorder_id_format(id).text)))
            return EBB_OK;
    return ebb_fail(err, EBB_IO, "cannot make a socket in /dev/shm, /tmp or TMPDIR: %s",
                    strerror(cause));
}

bool ebb_ctl_socket_is_ours(const ebb_ctl_socket *listener) {
    return listener->socket_inode && inode_of(listener->socket) == listener->socket_inode;
}

void ebb_ctl_socket_close(ebb_ctl_socket *listener) {
    if (ebb_ctl_socket_is_ours(listener))
        close(listener->socket);
    if (listener->file_inode && inode_of(listener->file) == listener->file_inode)
        close(listener->file);
    *listener = (ebb_ctl_socket){.socket = -1, .file = -1};
}

bool ebb_is_own_user(int connection) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.uid == geteuid();
}

/* A forked child briefly holds its parent's socket, so the pid must be checked. In a pid namespace,
 * a process's own pid is the last on the NSpid line. */
static bool has_own_pid(int pid, int64_t own_pid) {
    return pid == own_pid || (own_pid && ebb_proc_status_number(pid, "NSpid:\t") == own_pid);
}

static void find_in(int pid, ebb_ctl_addresses *found) {
    char path[48], link[PATH_MAX];
    struct stat info;
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *directory = stat(path, &info) == 0 && info.st_uid == geteuid() ? opendir(path) : NULL;
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        ebb_ctl_address address = {.pid = pid, .fd = (int)strtol(entry->d_name, NULL, 10)};
        ssize_t length = readlinkat(dirfd(directory), entry->d_name, link, sizeof link - 1);
        link[length < 0 ? 0 : length] = '\0';
        if (ebb_recorder_id_parse(link, &address.id) && has_own_pid(pid, address.id.pid)) {
            EBB_PUSH(*found, address);
            break;
        }
    }
    if (directory)
        closedir(directory);
}

void ebb_find_recorders(int pid, ebb_ctl_addresses *found) {
    DIR *directory = pid ? NULL : opendir("/proc");
    if (pid)
        find_in(pid, found);
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
            find_in((int)strtol(entry->d_name, NULL, 10), found);
    if (directory)
        closedir(directory);
}

/* The descriptor may have been reused since it was found, so it is opened and checked again. */
static int open_socket_file(const ebb_ctl_address *address) {
    char path[48], link[PATH_MAX] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", address->pid, address->fd);
    int file = open(path, O_PATH | O_CLOEXEC);
    if (file < 0)
        return -1;
    ebb_recorder_id id;
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    if (readlink(path, link, sizeof link - 1) > 0 && ebb_recorder_id_parse(link, &id) &&
        memcmp(&id, &address->id, sizeof id) == 0)
        return file;
    close(file);
    errno = ENOENT;
    return -1;
}

int ebb_ctl_connect(const ebb_ctl_address *address) {
    int file = open_socket_file(address);
    if (file < 0)
        return -1;
    struct sockaddr_un to = {.sun_family = AF_UNIX};
    snprintf(to.sun_path, sizeof to.sun_path, "/proc/self/fd/%d", file);
    int fd = new_socket(), cause = 0;
    if (fd < 0 || connect(fd, (struct sockaddr *)&to, sizeof to) != 0)
        cause = errno;
    else if (!ebb_is_own_user(fd))
        cause = EACCES;
    close(file);
    if (cause && fd >= 0)
        close(fd);
    errno = cause;
    return cause ? -1 : fd;
}
