#include "tool/cli/common/environment.h"

#include "base/alloc.h"

#include <errno.h>
#include <string.h>

void ebb_setenv(const char *name, const char *value) {
    if (setenv(name, value, 1) != 0)
        ebb_exit_out_of_memory();
}

void ebb_setenv_default(const char *name, const char *value) {
    if (!getenv(name))
        ebb_setenv(name, value);
}

ebb_status ebb_setenv_path(const char *name, const char *path, ebb_error *err) {
    char *absolute = realpath(path, NULL);
    if (!absolute)
        return ebb_fail(err, EBB_IO, "cannot find %s: %s", path, strerror(errno));
    ebb_setenv(name, absolute);
    free(absolute);
    return EBB_OK;
}
