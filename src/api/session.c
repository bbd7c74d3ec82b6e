#include "api/session.h"

#include "base/process.h"
#include "base/units.h"
#include "record/recorder.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NOT_STARTED = 125, LOAD_PER_BUDGET = 4 };

ebb_session ebb_the_session = {.lock = PTHREAD_MUTEX_INITIALIZER};
static ebb_summary own_summary;

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The command lies in bin/, beside this library's lib/. Release with free. */
static char *command_path(void) {
    Dl_info info;
    char *library = dladdr(&own_summary, &info) ? realpath(info.dli_fname, NULL) : NULL;
    char *path =
        library ? ebb_format("%s/bin/ebbtide", dirname(dirname(library))) : ebb_format("ebbtide");
    free(library);
    return path;
}

/* The command has said why, if the message is left empty. */
static ebb_status load_script(const char *plan, const ebb_script **script, ebb_error *err) {
    char *command = command_path();
    int fd = ebb_own_descriptor(memfd_create("ebbtide-script", MFD_CLOEXEC));
    int status =
        fd < 0 ? -1 : ebb_run_helper((const char *[]){command, "script", plan, NULL}, -1, fd);
    if (status < 0)
        ebb_error_set(err, "cannot run %s to read the plan: %s", command, strerror(errno));
    free(command);
    off_t size_bytes = status ? 0 : lseek(fd, 0, SEEK_END);
    const ebb_script *mapped = MAP_FAILED;
    if (size_bytes >= (off_t)sizeof *mapped)
        mapped = mmap(NULL, (size_t)size_bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    if (fd >= 0)
        close(fd);
    if (mapped == MAP_FAILED)
        return EBB_BAD_INPUT;
    if (mapped->magic != EBB_SCRIPT_MAGIC || mapped->total_bytes != (uint64_t)size_bytes)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "the command and the library are from different builds");
    *script = mapped;
    return EBB_OK;
}

static void say_summary(void) {
    ebb_session *s = &ebb_the_session;
    if (s->running && own_summary.peak_bytes)
        ebb_summary_say(&own_summary, false);
}

/* A file for `ebbtide run` to read; without one, the summary is said at exit. */
static ebb_summary *open_summary(void) {
    ebb_summary *summary = MAP_FAILED;
    if (setting("EBBTIDE_SUMMARIES")) {
        char *path = ebb_format("%s/XXXXXX", setting("EBBTIDE_SUMMARIES"));
        int fd = ebb_own_descriptor(mkostemp(path, O_CLOEXEC));
        if (fd >= 0 && posix_fallocate(fd, 0, sizeof *summary) == 0)
            summary = mmap(NULL, sizeof *summary, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (fd >= 0)
            close(fd);
        free(path);
    }
    if (summary != MAP_FAILED)
        return summary;
    atexit(say_summary);
    return &own_summary;
}

static ebb_status start_runtime(ebb_session *s, ebb_error *err) {
    const char *plan = setting("EBBTIDE_PLAN"), *budget = setting("EBBTIDE_BUDGET");
    const ebb_script *script = NULL;
    uint64_t budget_bytes = 0;
    if (budget && (ebb_parse_size(budget, &budget_bytes, err) != EBB_OK || !budget_bytes))
        return ebb_fail(err, EBB_BAD_INPUT, "EBBTIDE_BUDGET: '%s' is not a size such as 20GiB",
                        budget);
    if (plan) {
        EBB_TRY(load_script(plan, &script, err));
        EBB_TRY(ebb_script_check_budget(script, budget_bytes, err));
    }
    uint64_t page_bytes =
        script ? script->page_bytes
               : ebb_page_for_load((uint64_t)sysconf(_SC_PAGESIZE),
                                   LOAD_PER_BUDGET * EBB_MIN(budget_bytes, UINT64_C(1) << 38));
    EBB_TRY(ebb_host_open(&s->host, page_bytes, err));
    if (script && (script->footprint_bytes >= s->host.backend.reserved_bytes ||
                   script->alignment_bytes % EBB_ALIGNMENT))
        return ebb_fail(err, EBB_BAD_INPUT, "the plan does not suit this process's address space");
    ebb_runtime_init(&s->runtime, &s->host.backend, script, budget_bytes, open_summary());
    s->base = (uintptr_t)s->host.backend.base;
    s->reserved_bytes = s->host.backend.reserved_bytes;
    s->running = true;
    return EBB_OK;
}

static void before_fork(void) {
    ebb_session *s = &ebb_the_session;
    if (!s->running)
        return;
    pthread_mutex_lock(&s->lock);
    ebb_host_snapshot_begin(&s->host);
    ebb_runtime_visit(&s->runtime, ebb_host_snapshot_add);
}

static void after_fork(bool child) {
    ebb_session *s = &ebb_the_session;
    int saved_errno = errno;
    if (s->running) {
        ebb_host_snapshot_end(&s->host, child);
        pthread_mutex_unlock(&s->lock);
    }
    if (child)
        s->running = s->recording = false;
    errno = saved_errno;
}

static void in_parent(void) {
    after_fork(false);
}

static void in_child(void) {
    after_fork(true);
}

static void start_once(void) {
    ebb_session *s = &ebb_the_session;
    ebb_error err = {0};
    if ((setting("EBBTIDE_PLAN") || setting("EBBTIDE_BUDGET")) &&
        start_runtime(s, &err) != EBB_OK) {
        if (err.message[0])
            ebb_say("%s", err.message);
        _exit(NOT_STARTED);
    }
    if (setting("EBBTIDE_SPOOL")) {
        const char *steps = setting("EBBTIDE_STEPS");
        ebb_recorder_start(setting("EBBTIDE_SPOOL"), steps ? strtoull(steps, NULL, 10) : 0,
                           (uint64_t)sysconf(_SC_PAGESIZE));
        s->recording = true;
    }
    pthread_atfork(before_fork, in_parent, in_child);
    s->started = true;
}

void ebb_session_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_once);
}
