/* File descriptors, threads and subprocesses, handled so as not to disturb the program that the
 * library is loaded into. */
#ifndef EBB_BASE_PROCESS_H
#define EBB_BASE_PROCESS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether a file may be this long. Passing the limit would raise SIGXFSZ in the program. */
bool ebb_file_size_allowed(uint64_t size_bytes);

/* Moves a new descriptor out of 0 to 2, where a program that closed its standard error would print
 * into our file. Passes -1 through. The result is closed on exec. */
int ebb_move_off_stdio(int fd);

/* A long-lived descriptor that is checked against its inode before use. A program may close what it
 * never opened, and then get the same number for a file of its own. All zeros is closed. */
typedef struct {
    int fd;
    uint64_t device, inode;
} ebb_checked_fd;

/* Takes over a new descriptor, as ebb_move_off_stdio does. False for -1, with errno as it was. */
bool ebb_checked_fd_adopt(ebb_checked_fd *checked, int fd);
int ebb_checked_fd_get(
    const ebb_checked_fd *checked); /* -1 if the program has closed or reused it */
void ebb_checked_fd_close(ebb_checked_fd *checked);

/* As pthread_create, but no signal ever goes to the thread: those are for the program's own. */
int ebb_start_thread(pthread_t *thread, void *(*run)(void *), void *context);

/* Runs argv, found on PATH, with the given standard input (or -1 for none) and output. Returns its
 * wait status, or -1 with errno set if it did not start. If the caller's program reaps or ignores
 * children, the status is lost and 0 is returned: check what was written. */
int ebb_run_subprocess(const char *const *argv, int input, int output);

/* The same, with the given environment. Each of the three streams that is -1 is /dev/null. */
int ebb_run_subprocess_with_env(const char *const *argv, char *const *environment,
                                const int streams[3]);

#endif
