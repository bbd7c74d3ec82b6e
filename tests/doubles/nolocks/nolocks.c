/* A preloaded library that makes file locks and hard links fail, as on some network file systems.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

static int refuse(int cause) {
    errno = cause;
    return -1;
}

static int control(int fd, int command, ...) {
    if (command == F_GETLK || command == F_SETLK || command == F_SETLKW || command == F_OFD_GETLK ||
        command == F_OFD_SETLK || command == F_OFD_SETLKW)
        return refuse(ENOLCK);
    va_list rest;
    va_start(rest, command);
    long argument = va_arg(rest, long);
    va_end(rest);
    return (int)syscall(SYS_fcntl, fd, command, argument);
}

static int no_lock(void) {
    return refuse(ENOLCK);
}

static int no_link(void) {
    return refuse(EPERM);
}

#define EXPORT(name, function)                                                                     \
    __typeof__(function) exported_##name __asm__(#name)                                            \
        __attribute__((alias(#function), visibility("default")))

EXPORT(fcntl, control);
EXPORT(fcntl64, control);
EXPORT(flock, no_lock);
EXPORT(lockf, no_lock);
EXPORT(link, no_link);
