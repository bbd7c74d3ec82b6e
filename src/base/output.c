#include "base/output.h"

#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static ebb_output *volatile drafts;

static void remove_drafts(void) {
    for (const ebb_output *out = drafts; out; out = out->next)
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
    for (size_t i = 0; i < EBB_LENGTH(fatal); i++) {
        struct sigaction old;
        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            signal(fatal[i], remove_drafts_and_die);
    }
}

static ebb_status unwritable(const char *path, ebb_error *err) {
    return ebb_fail(err, EBB_IO, "cannot write %s: %s", path, strerror(errno));
}

ebb_status ebb_output_open(ebb_output *out, const char *path, bool overwrite, ebb_error *err) {
    struct stat info;
    bool exists = stat(path, &info) == 0;
    *out = (ebb_output){.path = path, .is_new = !exists && !overwrite};
    if (!*path || (exists && !S_ISREG(info.st_mode))) {
        out->file = fopen(path, "we");
        return out->file ? EBB_OK : unwritable(path, err);
    }
    if (exists && info.st_size && !overwrite)
        return ebb_fail(err, EBB_IO, "%s exists; add --force to overwrite it", path);
    guard_drafts();
    char *draft = NULL;
    int number = getpid(); /* which a process on another host may have too */
    do {
        free(draft);
        draft = ebb_format("%s.%d.draft", path, number++);
        out->file = fopen(draft, "wxe");
    } while (!out->file && errno == EEXIST);
    if (!out->file) {
        ebb_status status = unwritable(path, err);
        free(draft);
        return status;
    }
    out->draft = draft;
    out->next = drafts;
    drafts = out;
    return EBB_OK;
}

/* Another rank may have made a file of the same name meanwhile. A link finds that out even over
 * NFS; a file system that has none gets a plain rename. */
static int publish(const ebb_output *out) {
    struct stat info;
    if (out->is_new && link(out->draft, out->path) == 0)
        return unlink(out->draft);
    if (out->is_new && stat(out->path, &info) == 0 && info.st_size) {
        errno = EEXIST;
        return -1;
    }
    return rename(out->draft, out->path);
}

ebb_status ebb_output_close(ebb_output *out, ebb_status status, ebb_error *err) {
    if (!out->file)
        return status;
    if (status == EBB_OK && (fflush(out->file) != 0 || ferror(out->file) ||
                             (out->draft && (fsync(fileno(out->file)) != 0 || publish(out) != 0))))
        status = unwritable(out->path, err);
    fclose(out->file);
    if (out->draft) {
        if (status != EBB_OK)
            unlink(out->draft);
        ebb_output *volatile *link = &drafts;
        while (*link != out)
            link = &(*link)->next;
        *link = out->next;
        free(out->draft);
    }
    *out = (ebb_output){0};
    return status;
}

void ebb_remove_directory(const char *path) {
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        unlinkat(dirfd(directory), entry->d_name, 0);
    closedir(directory);
    rmdir(path);
}
