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
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), error = errno;
    close(fd);
    errno = error;
    return moved;
}

bool ebb_checked_fd_adopt(ebb_checked_fd *checked, int fd) {
    struct stat info;
    fd = ebb_move_off_stdio(fd);
    bool open = fd >= 0 && fstat(fd, &info) == 0;
    *checked = open ? (ebb_checked_fd){fd, info.st_dev, info.st_ino} : (ebb_checked_fd){0};
    return open;
}

int ebb_checked_fd_get(const ebb_checked_fd *checked) {
    struct stat info;
    bool same = checked->fd && fstat(checked->fd, &info) == 0 && info.st_dev == checked->device &&
                info.st_ino == checked->inode;
    return same ? checked->fd : -1;
}

void ebb_checked_fd_close(ebb_checked_fd *checked) {
    if (ebb_checked_fd_get(checked) >= 0)
        close(checked->fd);
    *checked = (ebb_checked_fd){0};
}

int ebb_start_thread(pthread_t *thread, void *(*run)(void *), void *context) {
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &original);
    int error = pthread_create(thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    return error;
}

int ebb_run_subprocess(const char *const *argv, int input, int output) {
    return ebb_run_subprocess_with_env(argv, environ, (const int[]){input, output, STDERR_FILENO});
}

int ebb_run_subprocess_with_env(const char *const *argv, char *const *environment,
                                const int streams[3]) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int error = 0;
    for (int fd = STDIN_FILENO; !error && fd <= STDERR_FILENO; fd++)
        if (streams[fd] >= 0 && streams[fd] != fd)
            error = posix_spawn_file_actions_adddup2(&actions, streams[fd], fd);
    for (int fd = STDIN_FILENO; !error && fd <= STDERR_FILENO; fd++)
        if (streams[fd] < 0)
            error = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    pid_t child;
    if (!error)
        error = posix_spawnp(&child, argv[0], &actions, NULL, (char *const *)argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    if (error) {
        errno = error;
        return -1;
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}
