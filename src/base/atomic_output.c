#include "base/atomic_output.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static ebb_output *volatile open_outputs;

static void remove_temp_files(void) {
    for (const ebb_output *out = open_outputs; out; out = out->next)
        if (out->temp_path)
            unlink(out->temp_path);
}

static void remove_temp_files_and_die(int number) {
    remove_temp_files();
    signal(number, SIG_DFL);
    raise(number);
}

static void install_cleanup(void) {
    static const int fatal[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ};
    static bool installed;
    if (installed)
        return;
    installed = true;
    atexit(remove_temp_files);
    at_quick_exit(remove_temp_files);
    for (size_t i = 0; i < EBB_LENGTH(fatal); i++) {
        struct sigaction old;
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            signal(fatal[i], remove_temp_files_and_die);
    }
}

static ebb_status write_error(const char *path, ebb_error *err) {
    return ebb_fail(err, EBB_IO, "cannot write %s: %s", path, strerror(errno));
}

/* The path of `name` in the directory that the output is in. */
static char *sibling_path(const ebb_output *out, const char *name) {
    const char *slash = strrchr(out->path, '/');
    return ebb_format("%.*s%s", slash ? (int)(slash + 1 - out->path) : 0, out->path, name);
}

static int open_directory(const ebb_output *out, int flags, unsigned mode) {
    char *directory = sibling_path(out, ".");
    int fd = open(directory, flags | O_CLOEXEC, mode);
    free(directory);
    return fd;
}

static int link_unnamed(int fd, const char *path) {
    char fd_path[32];
    snprintf(fd_path, sizeof fd_path, "/proc/self/fd/%d", fd);
    return linkat(AT_FDCWD, fd_path, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

/* Links the unnamed file `fd` to a temporary name. If `fd` is -1, creates a file with such a name
 * and returns its descriptor. */
static int name_temp_file(ebb_output *out, int fd) {
    install_cleanup();
    for (int number = getpid();; number++) { /* another host may use the same pid */
        char name[32];
        snprintf(name, sizeof name, "ebbtide.%d.draft", number);
        char *temp_path = sibling_path(out, name);
        int result = fd < 0 ? open(temp_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
                            : link_unnamed(fd, temp_path);
        if (result >= 0) {
            out->temp_path = temp_path;
            return result;
        }
        free(temp_path);
        if (errno != EEXIST)
            return -1;
    }
}

static unsigned default_mode(void) {
    mode_t mask = umask(0077);
    umask(mask);
    return 0666 & ~mask;
}

static void remove_temp_name(ebb_output *out) {
    char *temp_path = out->temp_path;
    if (temp_path)
        unlink(temp_path);
    out->temp_path = NULL;
    free(temp_path);
}

static ebb_status open_temp_file(ebb_output *out, ebb_error *err) {
    int fd = open_directory(out, O_TMPFILE | O_RDWR, 0600);
    if (fd < 0)
        fd = name_temp_file(out, -1);
    out->file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!out->file) {
        ebb_status status = write_error(out->path, err);
        if (fd >= 0)
            close(fd);
        remove_temp_name(out);
        return status;
    }
    out->is_temporary = true;
    out->next = open_outputs;
    open_outputs = out;
    return EBB_OK;
}

ebb_status ebb_output_open(ebb_output *out, const char *path, bool overwrite, ebb_error *err) {
    struct stat info;
    bool exists = stat(path, &info) == 0;
    *out = (ebb_output){.path = path, .is_new = !exists && !overwrite};
    if (!exists && errno != ENOENT)
        return write_error(path, err);
    if (!*path || (exists && !S_ISREG(info.st_mode))) {
        out->file = fopen(path, "we");
        return out->file ? EBB_OK : write_error(path, err);
    }
    if (exists && info.st_size && !overwrite)
        return ebb_fail(err, EBB_IO, "%s exists; add --force to overwrite it", path);
    out->mode = exists ? info.st_mode & 0777 : default_mode();
    return open_temp_file(out, err);
}

/* A file system without permissions refuses the mode, which does no harm. */
static bool set_mode_and_sync(const ebb_output *out, int fd) {
    fchmod(fd, out->mode);
    return fsync(fd) == 0;
}

/* For a file system that has unnamed files and no links, or a root that has no /proc. */
static bool copy_to_named(ebb_output *out, int fd) {
    int copy = name_temp_file(out, -1);
    if (copy < 0)
        return false;
    ssize_t count;
    for (off_t at = 0; (count = sendfile(copy, fd, &at, 1 << 30)) > 0;)
        continue;
    bool complete = count == 0 && set_mode_and_sync(out, copy);
    int cause = errno;
    close(copy);
    errno = cause;
    return complete;
}

/* Another rank may have made a file of the same name meanwhile. A link finds that out even over
 * NFS; a file system that has none gets a plain rename. */
static bool publish(ebb_output *out) {
    int fd = fileno(out->file);
    if (!set_mode_and_sync(out, fd))
        return false;
    if (out->temp_path ? link(out->temp_path, out->path) == 0 : link_unnamed(fd, out->path) == 0)
        return true;
    struct stat info;
    if (out->is_new && stat(out->path, &info) == 0 && info.st_size) {
        errno = EEXIST;
        return false;
    }
    if (!out->temp_path && name_temp_file(out, fd) != 0 && !copy_to_named(out, fd))
        return false;
    if (rename(out->temp_path, out->path) != 0)
        return false;
    char *old_path = out->temp_path; /* another process may reuse the name */
    out->temp_path = NULL;
    free(old_path);
    return true;
}

/* The caller may go on to remove what the file was made from. */
static void sync_directory(const ebb_output *out) {
    int fd = open_directory(out, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return;
    fsync(fd);
    close(fd);
}

ebb_status ebb_output_close(ebb_output *out, ebb_status status, ebb_error *err) {
    if (!out->file)
        return status;
    if (status == EBB_OK &&
        (fflush(out->file) != 0 || ferror(out->file) || (out->is_temporary && !publish(out))))
        status = write_error(out->path, err);
    fclose(out->file);
    if (out->is_temporary) {
        remove_temp_name(out);
        if (status == EBB_OK)
            sync_directory(out);
        ebb_output *volatile *link = &open_outputs;
        while (*link != out)
            link = &(*link)->next;
        *link = out->next;
    }
    *out = (ebb_output){0};
    return status;
}
