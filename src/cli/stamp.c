#include "cli/stamp.h"

#include "formats/input.h"
#include "formats/stream.h"
#include "store/plans.h"

#include <errno.h>
#include <string.h>

ebb_status ebb_stamp_open(ebb_stamp *stamp, const char *path, ebb_error *err) {
    stamp->path = realpath(path, NULL);
    if (!stamp->path || stat(stamp->path, &stamp->before) != 0)
        return ebb_fail(err, EBB_IO, "cannot find %s: %s", path, strerror(errno));
    if (!S_ISREG(stamp->before.st_mode))
        return ebb_fail(err, EBB_BAD_INPUT, "--validate stamps the plan, so %s must be a file",
                        path);
    ebb_stream stream;
    ebb_status status = ebb_stream_open(&stream, path, err);
    if (status == EBB_OK && !gzdirect(stream.file))
        status = ebb_fail(err, EBB_BAD_INPUT,
                          "--validate stamps the plan, and %s is gzipped; gunzip it first", path);
    ebb_stream_close(&stream);
    return status == EBB_OK ? ebb_output_open(&stamp->out, stamp->path, true, err) : status;
}

static bool is_unchanged(const ebb_stamp *stamp) {
    const struct stat *before = &stamp->before;
    struct stat now;
    return stat(stamp->path, &now) == 0 && now.st_ino == before->st_ino &&
           now.st_size == before->st_size && now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

ebb_status ebb_stamp_apply(ebb_stamp *stamp, ebb_error *err) {
    ebb_cycle cycle;
    ebb_plan plan;
    ebb_status status = ebb_input_plan(stamp->path, &cycle, &plan, err);
    if (!is_unchanged(stamp))
        status = ebb_fail(err, EBB_BAD_INPUT, "%s changed while the program ran", stamp->path);
    plan.stamped = true;
    if (status == EBB_OK) {
        status = ebb_plan_save(&plan, &stamp->out, err);
        fchmod(fileno(stamp->out.file), stamp->before.st_mode & 0777);
    }
    ebb_plan_free(&plan);
    ebb_cycle_free(&cycle);
    return ebb_output_close(&stamp->out, status, err);
}

void ebb_stamp_free(ebb_stamp *stamp) {
    ebb_error unused;
    ebb_output_close(&stamp->out, EBB_IO, &unused);
    free(stamp->path);
}
