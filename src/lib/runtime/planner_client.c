#include "lib/runtime/planner_client.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOG_PREFIX "ebbtide: "

char *ebb_command_path(void) {
    Dl_info info;
    char *library = dladdr((void *)ebb_command_path, &info) ? ebb_real_path(info.dli_fname) : NULL;
    char *path =
        library ? ebb_format("%s/bin/ebbtide", dirname(dirname(library))) : ebb_format("ebbtide");
    free(library);
    return path;
}

/* Returns 0 or an errno. */
static int create_files(ebb_planner_call *call) {
    size_t size_bytes = sizeof *call->message;
    if (!ebb_checked_fd_adopt(&call->output, memfd_create("ebbtide-plan", MFD_CLOEXEC)) ||
        !ebb_checked_fd_adopt(&call->errors, memfd_create("ebbtide-errors", MFD_CLOEXEC)))
        return errno;
    int cause = ebb_file_size_allowed(size_bytes)
                    ? posix_fallocate(call->output.fd, 0, (off_t)size_bytes)
                    : EFBIG;
    if (cause)
        return cause;
    void *message = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, call->output.fd, 0);
    if (message == MAP_FAILED)
        return errno;
    call->message = message;
    *call->message = (ebb_planner_message){.magic = EBB_PLANNER_MAGIC, .pid = getpid()};
    return 0;
}

static void close_files(ebb_planner_call *call) {
    ebb_checked_fd_close(&call->output);
    ebb_checked_fd_close(&call->errors);
}

ebb_status ebb_planner_call_open(ebb_planner_call *call, ebb_error *err) {
    *call = (ebb_planner_call){0};
    int cause = create_files(call);
    if (!cause)
        return EBB_OK;
    close_files(call);
    return ebb_fail(err, EBB_IO, "cannot start the planner: %s", strerror(cause));
}

void ebb_planner_call_close(ebb_planner_call *call) {
    close_files(call);
    if (call->message)
        munmap(call->message, sizeof *call->message);
    call->message = NULL;
}

/* The command's last message is the fatal one. Without any, the dynamic loader may have said why it
 * could not start. */
static ebb_status explain_no_reply(const ebb_planner_call *call, int wait_status, ebb_error *err) {
    if (WIFSIGNALED(wait_status))
        return ebb_fail(err, EBB_IO, "the planner was killed by signal %d", WTERMSIG(wait_status));
    char text[4 * sizeof err->message] = "";
    if (pread(ebb_checked_fd_get(&call->errors), text, sizeof text - 1, 0) <= 0)
        return ebb_fail(err, EBB_IO, "the planner gave no answer; is it from another build?");
    const char *line = text;
    for (const char *next; (next = strstr(line, LOG_PREFIX));)
        line = next + strlen(LOG_PREFIX);
    return ebb_fail(err, EBB_IO, "the planner failed: %.*s", (int)strcspn(line, "\n"), line);
}

static ebb_status check_plan(const ebb_compiled_plan *plan, uint64_t size_bytes,
                             const ebb_autoplan_request *request, ebb_error *err) {
    if (plan->magic != EBB_COMPILED_PLAN_MAGIC || plan->total_bytes != size_bytes)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "the command and the library are from different builds");
    if (plan->page_bytes & (plan->page_bytes - 1))
        return ebb_fail(err, EBB_BAD_INPUT, "the plan's page size is not a power of two");
    EBB_EACH_COMPILED_PART (part, plan)
        if (request->page_bytes && part->page_bytes != request->page_bytes)
            return ebb_fail(err, EBB_BAD_INPUT, "the plan was made for another page size");
    return EBB_OK;
}

static ebb_status read_plans(const ebb_planner_call *call, ebb_compiled_plan_set *plans,
                             ebb_error *err) {
    int fd = ebb_checked_fd_get(&call->output);
    off_t at = sizeof *call->message, end = lseek(fd, 0, SEEK_END);
    for (size_t i = 0; i <= EBB_DEFAULT_PLAN; i++) {
        uint64_t size_bytes = call->message->plan_bytes[i];
        if (!size_bytes && i != EBB_DEFAULT_PLAN)
            continue;
        if (size_bytes >= sizeof(ebb_compiled_plan) && end > at &&
            size_bytes <= (uint64_t)(end - at))
            plans->at[i] = ebb_calloc(1, size_bytes);
        if (!plans->at[i] || pread(fd, plans->at[i], size_bytes, at) != (ssize_t)size_bytes)
            return ebb_fail(err, EBB_IO, "the planner's reply is incomplete");
        EBB_TRY(check_plan(plans->at[i], size_bytes, &call->message->request, err));
        at += (off_t)size_bytes;
    }
    return EBB_OK;
}

void ebb_planner_call_run(ebb_planner_call *call, const char *saved_path, int recording_fd,
                          char *const *environment, ebb_compiled_plan_set *plans) {
    ebb_planner_message *message = call->message;
    *plans = (ebb_compiled_plan_set){0};
    char *command = ebb_command_path();
    int wait_status = ebb_run_subprocess_with_env(
        (const char *[]){command, EBB_PLANNER_COMMAND, saved_path, NULL}, environment,
        (const int[]){recording_fd, ebb_checked_fd_get(&call->output),
                      ebb_checked_fd_get(&call->errors)});
    ebb_status status = EBB_OK;
    if (wait_status < 0)
        status = ebb_fail(&message->error, EBB_IO, "cannot run %s: %s", command, strerror(errno));
    else if (message->result == EBB_PLANNER_NO_REPLY)
        status = explain_no_reply(call, wait_status, &message->error);
    else if (message->result == EBB_PLANNER_SUCCEEDED)
        status = read_plans(call, plans, &message->error);
    if (status != EBB_OK) {
        message->result = EBB_PLANNER_FAILED;
        ebb_compiled_plan_set_free(plans);
    }
    if (status != EBB_OK && saved_path) /* the command's own errors name the file already */
        ebb_error_set(&message->error, "cannot load %s: %s", saved_path, message->error.message);
    close_files(call);
    free(command);
}

ebb_status ebb_fetch_saved_plan(const char *path, ebb_compiled_plan_set *plans, ebb_error *err) {
    ebb_planner_call call;
    *plans = (ebb_compiled_plan_set){0};
    if (ebb_planner_call_open(&call, err) != EBB_OK)
        return ebb_fail(err, EBB_IO, "cannot load %s: %s", path, err->message);
    ebb_planner_call_run(&call, path, -1, environ, plans);
    ebb_status status = call.message->result == EBB_PLANNER_SUCCEEDED
                            ? EBB_OK
                            : ebb_fail(err, EBB_BAD_INPUT, "%s", call.message->error.message);
    ebb_planner_call_close(&call);
    return status;
}
