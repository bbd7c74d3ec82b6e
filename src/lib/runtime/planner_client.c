#include "lib/runtime/planner_client.h"

#include "base/alloc.h"
#include "base/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PREFIX "ebbtide: "
#define DIFFERENT_BUILDS "the command and the library are from different builds"

char *ebb_command_path(void) {
    Dl_info info;
    char *library = dladdr((void *)ebb_command_path, &info) ? ebb_real_path(info.dli_fname) : NULL;
    char *path =
        library ? ebb_format("%s/bin/ebbtide", dirname(dirname(library))) : ebb_format("ebbtide");
    free(library);
    return path;
}

static ebb_status check(const ebb_compiled_plan *plan, size_t size_bytes, ebb_error *err) {
    if (plan->magic != EBB_COMPILED_PLAN_MAGIC || plan->total_bytes != size_bytes)
        return ebb_fail(err, EBB_BAD_INPUT, DIFFERENT_BUILDS);
    if (plan->page_bytes & (plan->page_bytes - 1))
        return ebb_fail(err, EBB_BAD_INPUT, "the plan's page size is not a power of two");
    return EBB_OK;
}

static ebb_status read_until(int fd, uint64_t offset_bytes, off_t end, ebb_compiled_plan **plan,
                             ebb_error *err) {
    if (end < (off_t)(offset_bytes + sizeof **plan))
        return ebb_fail(err, EBB_IO, "the command gave no plan");
    size_t size_bytes = (size_t)end - offset_bytes;
    ebb_compiled_plan *read = ebb_calloc(1, size_bytes);
    ebb_status status = pread(fd, read, size_bytes, (off_t)offset_bytes) == (ssize_t)size_bytes
                            ? check(read, size_bytes, err)
                            : ebb_fail(err, EBB_IO, "the plan could not be read whole");
    if (status == EBB_OK)
        *plan = read;
    else
        free(read);
    return status;
}

ebb_status ebb_script_read(int fd, uint64_t offset_bytes, ebb_compiled_plan **plan,
                           ebb_error *err) {
    return read_until(fd, offset_bytes, lseek(fd, 0, SEEK_END), plan, err);
}

static ebb_status read_labelled(int fd, ebb_compiled_plan_set *plans, ebb_error *err) {
    off_t end = lseek(fd, 0, SEEK_END), at = 0;
    for (ebb_script_label label; !plans->at[EBB_DEFAULT_PLAN]; at += (off_t)label.size_bytes) {
        if (pread(fd, &label, sizeof label, at) != sizeof label)
            return ebb_fail(err, EBB_IO, "the command gave no plan");
        at += sizeof label;
        if (label.index > EBB_DEFAULT_PLAN || label.size_bytes > (uint64_t)(end - at))
            return ebb_fail(err, EBB_BAD_INPUT, DIFFERENT_BUILDS);
        EBB_TRY(read_until(fd, (uint64_t)at, at + (off_t)label.size_bytes, &plans->at[label.index],
                           err));
    }
    return EBB_OK;
}

/* The loader may have warned first. */
static void take_complaint(int fd, ebb_error *err) {
    char text[4 * sizeof err->message] = "";
    const char *ours = pread(fd, text, sizeof text - 1, 0) > 0 ? strstr(text, PREFIX) : NULL;
    const char *line = ours ? ours + strlen(PREFIX) : text;
    if (*line)
        ebb_error_set(err, "%.*s", (int)strcspn(line, "\n"), line);
}

ebb_status ebb_fetch_saved_plan(const char *path, ebb_compiled_plan_set *plans, ebb_error *err) {
    *plans = (ebb_compiled_plan_set){0};
    char *command = ebb_command_path();
    int output = ebb_move_off_stdio(memfd_create("ebbtide-script", MFD_CLOEXEC));
    int errors = ebb_move_off_stdio(memfd_create("ebbtide-errors", MFD_CLOEXEC));
    bool ran = output >= 0 && errors >= 0 &&
               ebb_run_subprocess_with_env((const char *[]){command, "script", path, NULL}, environ,
                                           (const int[]){-1, output, errors}) >= 0;
    ebb_status status =
        ran ? read_labelled(output, plans, err)
            : ebb_fail(err, EBB_IO, "cannot run %s to read the plan: %s", command, strerror(errno));
    if (ran && status != EBB_OK) {
        take_complaint(errors, err);
        ebb_compiled_plan_set_free(plans);
    }
    if (output >= 0)
        close(output);
    if (errors >= 0)
        close(errors);
    free(command);
    return status;
}
