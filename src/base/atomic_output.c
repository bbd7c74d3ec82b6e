#include "base/atomic_output.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static ebb_output *volatile drafts;

static void remove_drafts(void) {
    for (const ebb_output *out = drafts; out; out = out->next)
        if (out->draft)
            unlink(out->draft);
}

static void remove_drafts_and_die(int number) {
    remove_drafts();
    signal(number, SIG_DFL);
    raise(number);
}

static void guard_drafts(void) {
    static const int fatal[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ};
    static bool guarded;
    if (guarded)
        return;
    guarded = true;
    atexit(remove_drafts);
    at_quick_exit(remove_drafts);
    for (size_t i = 0; i < EBB_LENGTH(fatal); i++) {
        struct sigaction old;
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            signal(fatal[i], remove_drafts_and_die);
    }
}

static ebb_status unwritable(const char *path, ebb_error *err) {
    return ebb_fail(err, EBB_IO, "cannot write %s: %s", path, strerror(errno));
}

/* The path of `name` in the directory that the output is in. */
static char *beside(const ebb_output *out, const char *name) {
    const char *slash = strrchr(out->path, '/');
    return ebb_format("%.*s%s", slash ? (int)(slash + 1 - out->path) : 0, out->path, name);
}

static int open_directory(const ebb_output *out, int flags, unsigned mode) {
    char *directory = beside(out, ".");
    int fd = open(directory, flags | O_CLOEXEC, mode);
    free(directory);
    return fd;
}

static int link_nameless(int fd, const char *path) {
    char own[32];
    snprintf(own, sizeof own, "/proc/self/fd/%d", fd);
    return linkat(AT_FDCWD, own, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

/* Gives a name to the draft, or with -1 to a new file, whose descriptor it returns. */
static int name_draft(ebb_output *out, int fd) {
    guard_drafts();
    for (int number = getpid();; number++) { /* which a process on another host may have too */
        char name[32];
        snprintf(name, sizeof name, "ebbtide.%d.draft", number);
        char *draft = beside(out, name);
        int result = fd < 0 ? open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)
                            : link_nameless(fd, draft);
        if (result >= 0) {
            out->draft = draft;
            return result;
        }
        free(draft);
        if (errno != EEXIST)
            return -1;
    }
}

static unsigned usual_mode(void) {
    mode_t mask = umask(0077);
    umask(mask);
    return 0666 & ~mask;
}

static void drop_name(ebb_output *out) {
    char *draft = out->draft;
    if (draft)
        unlink(draft);
    out->draft = NULL;
    free(draft);
}

static ebb_status open_draft(ebb_output *out, ebb_error *err) {
    int fd = open_directory(out, O_TMPFILE | O_RDWR, 0600);
    if (fd < 0)
        fd = name_draft(out, -1);
    out->file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!out->file) {
        ebb_status status = unwritable(out->path, err);
        if (fd >= 0)
            close(fd);
        drop_name(out);
        return status;
    }
    out->is_draft = true;
    out->next = drafts;
    drafts = out;
    return EBB_OK;
}

ebb_status ebb_output_open(ebb_output *out, const char *path, bool overwrite, ebb_error *err) {
    struct stat info;
    bool exists = stat(path, &info) == 0;
    *out = (ebb_output){.path = path, .is_new = !exists && !overwrite};
    if (!exists && errno != ENOENT)
        return unwritable(path, err);
    if (!*path || (exists && !S_ISREG(info.st_mode))) {
        out->file = fopen(path, "we");
        return out->file ? EBB_OK : unwritable(path, err);
    }
    if (exists && info.st_size && !overwrite)
        return ebb_fail(err, EBB_IO, "%s exists; add --force to overwrite it", path);
    out->mode = exists ? info.st_mode & 0777 : usual_mode();
    return open_draft(out, err);
}

/* A file system without permissions refuses the mode, which does no harm. */
static bool settle(const ebb_output *out, int fd) {
    fchmod(fd, out->mode);
    return fsync(fd) == 0;
}

/* For a file system that has nameless files and no links, or a root that has no /proc. */
static bool copy_to_named(ebb_output *out, int fd) {
    int copy = name_draft(out, -1);
    if (copy < 0)
        return false;
    ssize_t count;
    for (off_t at = 0; (count = sendfile(copy, fd, &at, 1 << 30)) > 0;)
        continue;
    bool whole = count == 0 && settle(out, copy);
    int cause = errno;
    close(copy);
    errno = cause;
    return whole;
}

/* Another rank may have made a file of the same name meanwhile. A link finds that out even over
 * NFS; a file system that has none gets a plain rename. */
static bool publish(ebb_output *out) {
    int fd = fileno(out->file);
    if (!settle(out, fd))
        return false;
    if (out->draft ? link(out->draft, out->path) == 0 : link_nameless(fd, out->path) == 0)
        return true;
    struct stat info;
    if (out->is_new && stat(out->path, &info) == 0 && info.st_size) {
        errno = EEXIST;
        return false;
    }
    if (!out->draft && name_draft(out, fd) != 0 && !copy_to_named(out, fd))
        return false;
    if (rename(out->draft, out->path) != 0)
        return false;
    char *former = out->draft; /* which may be another's from now on */
    out->draft = NULL;
    free(former);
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
        (fflush(out->file) != 0 || ferror(out->file) || (out->is_draft && !publish(out))))
        status = unwritable(out->path, err);
    fclose(out->file);
    if (out->is_draft) {
        drop_name(out);
        if (status == EBB_OK)
            sync_directory(out);
        ebb_output *volatile *link = &drafts;
        while (*link != out)
            link = &(*link)->next;
        *link = out->next;
    }
    *out = (ebb_output){0};
    return status;
}
