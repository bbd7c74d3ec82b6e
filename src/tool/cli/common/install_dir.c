#include "tool/cli/common/install_dir.h"

#include "base/alloc.h"
#include "tool/cli/common/options.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "lib/libebbtide.so"
#define ADAPTER "lib/ebbtide/python"

/* A path below where we are installed, for a list that has no way to quote its `separators`. If
 * need be it goes through a descriptor, which stays open for as long as we do. */
static char *installed(const char *below, const char *separators) {
    char *self = ebb_real_path("/proc/self/exe");
    const char *root = self ? dirname(dirname(self)) : ".";
    int fd = strpbrk(root, separators) ? open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    char *path = fd < 0 ? ebb_format("%s/%s", root, below)
                        : ebb_format("/proc/%d/fd/%d/%s", (int)getpid(), fd, below);
    free(self);
    return path;
}

static void prepend(const char *name, const char *first) {
    const char *old = getenv(name);
    char *list = ebb_format("%s%s%s", first, old && *old ? ":" : "", old ? old : "");
    ebb_set_variable(name, list);
    free(list);
}

char *ebb_library_path(void) {
    return installed(LIBRARY, ": $");
}

ebb_status ebb_check_home(ebb_error *err) {
    static const char *const parts[] = {LIBRARY, ADAPTER};
    ebb_status status = EBB_OK;
    for (size_t i = 0; i < EBB_LENGTH(parts) && status == EBB_OK; i++) {
        char *path = installed(parts[i], "");
        if (access(path, R_OK) != 0)
            status = ebb_fail(err, EBB_IO,
                              "cannot read %s: %s; ebbtide needs lib/ next to its bin/, so "
                              "reinstall it, or use a symlink instead of a copy of the command",
                              path, strerror(errno));
        free(path);
    }
    return status;
}

void ebb_offer_adapter(void) {
    char *adapter = installed(ADAPTER, ":");
    prepend("PYTHONPATH", adapter);
    free(adapter);
}

void ebb_preload_library(void) {
    char *library = ebb_library_path();
    prepend("LD_PRELOAD", library);
    prepend("ASAN_OPTIONS", "verify_asan_link_order=0"); /* or it would refuse to come second */
    free(library);
}
