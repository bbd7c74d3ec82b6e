#include "lib/recorder/output_path.h"

#include "base/alloc.h"
#include "base/path_template.h"
#include "base/process.h"
#include "protocol/spool_format.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The program may have changed directory. */
static ebb_status check(const char *name, ebb_error *err) {
    const char *base = getenv("EBBTIDE_OUTPUT_BASE");
    char *path = base && *name != '/' ? ebb_format("%s/%s", base, name) : ebb_format("%s", name);
    struct stat info;
    bool exists = stat(path, &info) == 0;
    ebb_status status = EBB_OK;
    if (exists && !S_ISREG(info.st_mode))
        status = ebb_fail(err, EBB_IO, "cannot write %s: a database must be a regular file", name);
    else if (exists && info.st_size && !getenv("EBBTIDE_OUTPUT_FORCE"))
        status = ebb_fail(err, EBB_IO, "%s exists; add --force to overwrite it", name);
    else if ((!exists && errno != ENOENT) || access(dirname(path), W_OK) != 0)
        status = ebb_fail(err, EBB_IO, "cannot write %s: %s", name, strerror(errno));
    free(path);
    return status;
}

/* It appears whole, since `record` may be looking. */
static ebb_status leave_name(const char *spool, const char *name, ebb_error *err) {
    char *draft = ebb_format("%s/XXXXXX", spool);
    char *path = ebb_format("%s/%" PRIx64 EBB_SPOOL_NAME_SUFFIX, spool, ebb_output_id(name));
    int fd = ebb_move_off_stdio(mkostemp(draft, O_CLOEXEC));
    bool left = fd >= 0 && write(fd, name, strlen(name)) == (ssize_t)strlen(name) &&
                rename(draft, path) == 0;
    ebb_status status =
        left ? EBB_OK : ebb_fail(err, EBB_IO, "cannot write in %s: %s", spool, strerror(errno));
    if (fd >= 0)
        close(fd);
    free(path);
    free(draft);
    return status;
}

uint64_t ebb_register_output(const char *spool) {
    const char *pattern = getenv("EBBTIDE_OUTPUT");
    if (!pattern)
        return 0;
    ebb_error err;
    char *name = ebb_expand_path(pattern, &err);
    if (!name || check(name, &err) != EBB_OK || leave_name(spool, name, &err) != EBB_OK) {
        ebb_log("%s", err.message);
        _exit(EBB_EXIT_NOT_STARTED);
    }
    uint64_t destination = ebb_output_id(name);
    free(name);
    return destination;
}
