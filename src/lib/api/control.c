/* The public API that controls recorders (ebbtide/control.h). Requests that need SQLite or JSON run
 * `ebbtide ctl` in a subprocess. */
#include "ebbtide/control.h"
#include "base/process.h"
#include "lib/recorder/recorder_control.h"
#include "lib/runtime/planner_client.h"
#include "lib/session/host_startup.h"
#include "protocol/control/client.h"
#include "protocol/control/target.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_key_t error_key;

static void make_key(void) {
    pthread_key_create(&error_key, free);
}

static ebb_error *thread_error(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    ebb_error *err = pthread_getspecific(error_key);
    if (!err)
        pthread_setspecific(error_key, err = EBB_NEW(ebb_error, 1));
    return err;
}

const char *ebb_ctl_error(void) {
    return thread_error()->message;
}

static bool is_self(const char *target) {
    return !target || strcmp(target, "self") == 0;
}

/* As a side effect, this opens our own control socket. It starts nothing in a program that is not
 * being recorded. */
static bool is_recorded(void) {
    return ebb_getenv("EBBTIDE_SPOOL") && ebb_host_session_get()->session.recorded;
}

/* A program must not fail just because its recording has finished. */
static bool has_stopped(const ebb_ctl_reply *reply) {
    return reply->state >= EBB_RECORDER_FINISHED;
}

static ebb_status find(const char *target, ebb_ctl_addresses *found, ebb_error *err) {
    bool recording = is_recorded();
    *found = (ebb_ctl_addresses){0};
    if (is_self(target)) {
        if (recording)
            ebb_find_recorders(getpid(), found);
        if (recording && !found->count)
            return ebb_fail(err, EBB_IO, "this process's recorder has no socket");
        return EBB_OK;
    }
    ebb_error missed;
    bool peers = strcmp(target, "peers") == 0;
    EBB_TRY(ebb_target_find(peers ? "all" : target, true, found, &missed, err));
    size_t kept = 0;
    EBB_EACH (address, *found)
        if (!peers || address->pid != getpid())
            found->at[kept++] = *address;
    found->count = kept;
    return missed.message[0] ? ebb_fail(err, EBB_NO_FIT, "%s", missed.message) : EBB_OK;
}

static int send_to_self(const ebb_ctl_request *request, ebb_error *err) {
    if (!is_recorded())
        return 0;
    ebb_ctl_reply *reply = EBB_NEW(ebb_ctl_reply, 1);
    ebb_recorder_handle_request(request, reply);
    ebb_error_set(err, "%s", has_stopped(reply) ? "" : reply->error);
    int count = (int)reply->changed;
    free(reply);
    return err->message[0] ? -1 : count;
}

static int send_request(const char *target, const ebb_ctl_request *request) {
    ebb_error *err = thread_error();
    err->message[0] = '\0';
    if (is_self(target))
        return send_to_self(request, err);
    ebb_ctl_addresses found;
    ebb_status status = find(target, &found, err);
    ebb_ctl_calls calls = ebb_ctl_calls_make(&found, request);
    ebb_ctl_calls_run(&calls, EBB_CTL_TIMEOUT_NS);
    int count = 0;
    EBB_EACH (call, calls) {
        count += (int)call->reply.changed;
        if (status == EBB_OK && call->error.message[0] && !has_stopped(&call->reply))
            status = ebb_fail(err, EBB_IO, "%s", call->error.message);
    }
    free(calls.at);
    free(found.at);
    return status == EBB_OK ? count : -1;
}

int ebb_ctl_pause(const char *target) {
    return send_request(target, &(ebb_ctl_request){.command = EBB_CTL_PAUSE});
}

int ebb_ctl_resume(const char *target) {
    return send_request(target, &(ebb_ctl_request){.command = EBB_CTL_RESUME});
}

int ebb_ctl_set(const char *target, const char *settings) {
    ebb_ctl_request request = {.command = EBB_CTL_SET};
    char *text = ebb_format("%s", settings ? settings : ""), *rest;
    const char *word = strtok_r(text, " ", &rest);
    ebb_status status = ebb_ctl_parse_setting(&request, word ? word : "", thread_error());
    while (status == EBB_OK && (word = strtok_r(NULL, " ", &rest)))
        status = ebb_ctl_parse_setting(&request, word, thread_error());
    free(text);
    return status == EBB_OK ? send_request(target, &request) : -1;
}

static char *list_pids(const ebb_ctl_addresses *found) {
    char *list = ebb_format("%s", "");
    EBB_EACH (address, *found) {
        char *longer = ebb_format("%s%spid:%d", list, *list ? "," : "", address->pid);
        free(list);
        list = longer;
    }
    return list;
}

/* The command prints either JSON or an error message. Its exit status is not used, since the
 * program may reap it first. */
static char *read_output(int fd, ebb_error *err) {
    off_t size_bytes = lseek(fd, 0, SEEK_END);
    char *text = EBB_NEW(char, (size_t)EBB_MAX(size_bytes, 0) + 1);
    if (size_bytes > 0 && pread(fd, text, (size_t)size_bytes, 0) == size_bytes && *text == '{' &&
        text[size_bytes - 1] == '\n')
        return text;
    ebb_error_set(err, "%s", *text && *text != '{' ? text : "'ebbtide ctl' failed");
    free(text);
    return NULL;
}

/* `flag` and `option` may be NULL. */
static char *run_command(const char *target, const char *action, const char *flag,
                         const char *option) {
    ebb_error *err = thread_error();
    ebb_ctl_addresses found;
    err->message[0] = '\0';
    if (find(target, &found, err) != EBB_OK) {
        free(found.at);
        return NULL;
    }
    char *command = ebb_command_path(), *pids = list_pids(&found), *document = NULL;
    const char *words[] = {command,
                           "ctl",
                           pids,
                           action,
                           "--json",
                           "--for-library",
                           flag ? flag : option,
                           flag ? option : NULL,
                           NULL};
    int fd = ebb_move_off_stdio(memfd_create("ebbtide-answer", MFD_CLOEXEC));
    if (fd < 0 || ebb_run_subprocess(words, -1, fd) < 0)
        ebb_error_set(err, "cannot run %s: %s", command, strerror(errno));
    else
        document = read_output(fd, err);
    if (fd >= 0)
        close(fd);
    free(pids);
    free(command);
    free(found.at);
    return document;
}

char *ebb_ctl_status(const char *target) {
    return run_command(target, "status", NULL, NULL);
}

char *ebb_ctl_stats(const char *target, int reset) {
    return run_command(target, "stats", reset ? "--reset" : NULL, NULL);
}

char *ebb_ctl_dump(const char *target, const char *path, int overwrite) {
    char *option = path ? ebb_format("--output=%s", path) : NULL;
    char *document = run_command(target, "dump", overwrite ? "--force" : NULL, option);
    free(option);
    return document;
}
