#include "tool/cli/common/install_dir.h"

#include "base/alloc.h"
#include "tool/cli/common/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "lib/libebbtide.so"
#define ADAPTER "lib/ebbtide/python"

/* A path under the install directory, for use in a list that cannot quote its `separators`. If the
 * directory's name has one, the path goes through a descriptor that stays open until we exit. */
static char *installed_path(const char *relative, const char *separators) {
    char *self = ebb_real_path("/proc/self/exe");
    const char *root = self ? dirname(dirname(self)) : ".";
    int fd = strpbrk(root, separators) ? open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    char *path = fd < 0 ? ebb_format("%s/%s", root, relative)
                        : ebb_format("/proc/%d/fd/%d/%s", (int)getpid(), fd, relative);
    free(self);
    return path;
}

static void prepend(const char *name, const char *first) {
    const char *old = getenv(name);
    char *list = ebb_format("%s%s%s", first, old && *old ? ":" : "", old ? old : "");
    ebb_setenv(name, list);
    free(list);
}

char *ebb_library_path(void) {
    return installed_path(LIBRARY, ": $");
}

ebb_status ebb_check_install(ebb_error *err) {
    static const char *const parts[] = {LIBRARY, ADAPTER};
    ebb_status status = EBB_OK;
    for (size_t i = 0; i < EBB_LENGTH(parts) && status == EBB_OK; i++) {
        char *path = installed_path(parts[i], "");
        if (access(path, R_OK) != 0)
            status = ebb_fail(err, EBB_IO,
                              "cannot read %s: %s; ebbtide needs lib/ next to its bin/, so "
                              "reinstall it, or use a symlink instead of a copy of the command",
                              path, strerror(errno));
        free(path);
    }
    return status;
}

void ebb_add_adapter_to_pythonpath(void) {
    char *adapter = installed_path(ADAPTER, ":");
    prepend("PYTHONPATH", adapter);
    free(adapter);
}

void ebb_preload_library(void) {
    char *library = ebb_library_path();
    prepend("LD_PRELOAD", library);
    prepend("ASAN_OPTIONS",
            "verify_asan_link_order=0"); /* ASan otherwise insists on being preloaded first */
    free(library);
}
