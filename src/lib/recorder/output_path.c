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
static ebb_status check_writable(const char *name, ebb_error *err) {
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

/* Written atomically, since `record` may be reading the spool. */
static ebb_status write_name_file(const char *spool, const char *name, ebb_error *err) {
    char *temporary = ebb_format("%s/XXXXXX", spool);
    char *path = ebb_format("%s/%" PRIx64 EBB_SPOOL_NAME_SUFFIX, spool, ebb_output_id(name));
    int fd = ebb_move_off_stdio(mkostemp(temporary, O_CLOEXEC));
    bool written = fd >= 0 && write(fd, name, strlen(name)) == (ssize_t)strlen(name) &&
                   rename(temporary, path) == 0;
    ebb_status status =
        written ? EBB_OK : ebb_fail(err, EBB_IO, "cannot write in %s: %s", spool, strerror(errno));
    if (fd >= 0)
        close(fd);
    free(path);
    free(temporary);
    return status;
}

uint64_t ebb_register_output(const char *spool) {
    const char *path_template = getenv("EBBTIDE_OUTPUT");
    if (!path_template)
        return 0;
    ebb_error err;
    char *name = ebb_expand_path(path_template, &err);
    if (!name || check_writable(name, &err) != EBB_OK ||
        write_name_file(spool, name, &err) != EBB_OK) {
        ebb_log("%s", err.message);
        _exit(EBB_EXIT_NOT_STARTED);
    }
    uint64_t id = ebb_output_id(name);
    free(name);
    return id;
}
