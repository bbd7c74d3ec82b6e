#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

bool ebb_file_size_allowed(uint64_t size_bytes) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size_bytes <= limit.rlim_cur;
}

int ebb_move_off_stdio(int fd) {
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), cause = errno;
    close(fd);
    errno = cause;
    return moved;
}

bool ebb_checked_fd_adopt(ebb_checked_fd *kept, int fd) {
    struct stat info;
    fd = ebb_move_off_stdio(fd);
    bool open = fd >= 0 && fstat(fd, &info) == 0;
    *kept = open ? (ebb_checked_fd){fd, info.st_dev, info.st_ino} : (ebb_checked_fd){0};
    return open;
}

int ebb_checked_fd_get(const ebb_checked_fd *kept) {
    struct stat info;
    bool same = kept->fd && fstat(kept->fd, &info) == 0 && info.st_dev == kept->device &&
                info.st_ino == kept->inode;
    return same ? kept->fd : -1;
}

void ebb_checked_fd_close(ebb_checked_fd *kept) {
    if (ebb_checked_fd_get(kept) >= 0)
        close(kept->fd);
    *kept = (ebb_checked_fd){0};
}

int ebb_start_thread(pthread_t *thread, void *(*run)(void *), void *context) {
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &original);
    int cause = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    return cause;
}

int ebb_run_subprocess(const char *const *argv, int input, int output) {
    return ebb_run_subprocess_with_env(argv, environ, (const int[]){input, output, STDERR_FILENO});
}

int ebb_run_subprocess_with_env(const char *const *argv, char *const *environment,
                                const int streams[3]) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int cause = 0;
    for (int fd = STDIN_FILENO; !cause && fd <= STDERR_FILENO; fd++)
        if (streams[fd] >= 0 && streams[fd] != fd)
            cause = posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
    for (int fd = STDIN_FILENO; !cause && fd <= STDERR_FILENO; fd++)
        if (streams[fd] < 0)
            cause = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    pid_t child;
    if (!cause)
        cause = posix_spawnp(&child, argv[0], &actions, NULL, (char *const *)argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    if (cause) {
        errno = cause;
        return -1;
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}
