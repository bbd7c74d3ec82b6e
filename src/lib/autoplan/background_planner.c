#include "lib/autoplan/background_planner.h"

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/process.h"
#include "lib/recorder/memory_recording.h"
#include "lib/runtime/planner_client.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* The program may change its own while the thread reads it, and what it preloads is not for us. */
static char **copy_environment(void) {
    EBB_VEC(char *) copy = {0};
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            EBB_PUSH(copy, ebb_format("%s", *entry));
    EBB_PUSH(copy, NULL);
    return copy.at;
}

static void release(ebb_background_planner *c) {
    for (char **entry = c->environment; *entry; entry++)
        free(*entry);
    free(c->environment);
    ebb_checked_fd_close(&c->take);
    ebb_checked_fd_close(&c->file);
}

static ebb_status hear_answer(ebb_background_planner *c, ebb_error *err) {
    char *command = ebb_command_path();
    int status = ebb_run_subprocess_with_env(
        (const char *[]){command, "consult", NULL}, c->environment,
        (const int[]){ebb_checked_fd_get(&c->take), ebb_checked_fd_get(&c->file), -1});
    if (status < 0)
        ebb_error_set(err, "cannot run %s to plan: %s", command, strerror(errno));
    free(command);
    if (status < 0)
        return EBB_IO;
    if (c->shared->result == EBB_PLANNER_NO_REPLY && WIFSIGNALED(status))
        return ebb_fail(err, EBB_IO, "the planner was killed by signal %d", WTERMSIG(status));
    if (c->shared->result == EBB_PLANNER_NO_REPLY)
        return ebb_fail(err, EBB_IO, "the planner gave no answer; is it from another build?");
    if (c->shared->result != EBB_PLANNER_SUCCEEDED)
        return EBB_OK;
    ebb_compiled_plan *plan;
    EBB_TRY(ebb_script_read(ebb_checked_fd_get(&c->file), sizeof *c->shared, &plan, err));
    bool suits = true;
    EBB_EACH_COMPILED_VARIANT (variant, plan)
        suits &= variant->page_bytes == c->shared->request.page_bytes;
    if (suits)
        c->plan = plan;
    else
        free(plan);
    return suits ? EBB_OK : ebb_fail(err, EBB_BAD_INPUT, "the plan was for pages of another size");
}

static void *attend(void *argument) {
    ebb_background_planner *c = argument;
    int64_t began_ns = ebb_now_ns();
    if (hear_answer(c, &c->shared->why) != EBB_OK)
        c->shared->result = EBB_PLANNER_FAILED;
    release(c);
    c->took_ns = ebb_now_ns() - began_ns;
    c->done = true;
    return NULL;
}

/* Returns 0 or an errno. */
static int start(ebb_background_planner *c, const ebb_autoplan_request *request) {
    if (!ebb_checked_fd_adopt(&c->take, ebb_memory_recording_dup()) ||
        !ebb_checked_fd_adopt(&c->file, memfd_create("ebbtide-plan", MFD_CLOEXEC)))
        return errno;
    int cause = ebb_file_size_allowed(sizeof *c->shared)
                    ? posix_fallocate(c->file.fd, 0, sizeof *c->shared)
                    : EFBIG;
    if (cause)
        return cause;
    void *shared = mmap(NULL, sizeof *c->shared, PROT_READ | PROT_WRITE, MAP_SHARED, c->file.fd, 0);
    if (shared == MAP_FAILED)
        return errno;
    c->shared = shared;
    *c->shared = (ebb_planner_message){EBB_PLANNER_MAGIC, getpid(), .request = *request};
    return ebb_start_thread(&c->thread, attend, c);
}

static void unshare_answer(ebb_background_planner *c) {
    if (c->shared != &c->failure)
        munmap(c->shared, sizeof *c->shared);
    c->shared = &c->failure;
}

void ebb_background_planner_begin(ebb_background_planner *c, const ebb_autoplan_request *request) {
    *c = (ebb_background_planner){&c->failure, .environment = copy_environment()};
    int cause = start(c, request);
    c->running = !cause;
    if (c->running)
        return;
    release(c);
    unshare_answer(c);
    c->failure.result = EBB_PLANNER_FAILED;
    ebb_error_set(&c->failure.why, "cannot start the planner: %s", strerror(cause));
    c->done = true;
}

void ebb_background_planner_wait(ebb_background_planner *c) {
    if (c->running)
        pthread_join(c->thread, NULL);
    c->running = false;
}

ebb_compiled_plan *ebb_background_planner_end(ebb_background_planner *c,
                                              ebb_planner_message *outcome) {
    ebb_background_planner_wait(c);
    *outcome = *c->shared;
    unshare_answer(c);
    return c->plan;
}
