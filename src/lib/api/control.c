/* The public API for driving recorders. What needs SQLite or JSON is left to the command. */
#include "ebbtide/control.h"

#include "base/process.h"
#include "lib/recorder/recorder_control.h"
#include "lib/runtime/planner_client.h"
#include "lib/session/host_session.h"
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

static ebb_error *own_error(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    ebb_error *err = pthread_getspecific(error_key);
    if (!err)
        pthread_setspecific(error_key, err = EBB_NEW(ebb_error, 1));
    return err;
}

const char *ebb_ctl_error(void) {
    return own_error()->message;
}

static bool is_self(const char *target) {
    return !target || strcmp(target, "self") == 0;
}

/* The answer opens our own door. A program that is not recorded leaves the library asleep. */
static bool is_recorded(void) {
    return ebb_getenv("EBBTIDE_SPOOL") && ebb_host_session_get()->recording;
}

/* A program must not fail because its recording is over. */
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

static int ask_self(const ebb_ctl_request *request, ebb_error *err) {
    if (!is_recorded())
        return 0;
    ebb_ctl_reply *reply = EBB_NEW(ebb_ctl_reply, 1);
    ebb_recorder_handle_request(request, reply);
    ebb_error_set(err, "%s", has_stopped(reply) ? "" : reply->error);
    int count = (int)reply->changed;
    free(reply);
    return err->message[0] ? -1 : count;
}

static int ask(const char *target, const ebb_ctl_request *request) {
    ebb_error *err = own_error();
    err->message[0] = '\0';
    if (is_self(target))
        return ask_self(request, err);
    ebb_ctl_addresses found;
    ebb_status status = find(target, &found, err);
    ebb_ctl_calls errands = ebb_ctl_calls_make(&found, request);
    ebb_ctl_calls_run(&errands, EBB_CTL_TIMEOUT_NS);
    int count = 0;
    EBB_EACH (errand, errands) {
        count += (int)errand->reply.changed;
        if (status == EBB_OK && errand->error.message[0] && !has_stopped(&errand->reply))
            status = ebb_fail(err, EBB_IO, "%s", errand->error.message);
    }
    free(errands.at);
    free(found.at);
    return status == EBB_OK ? count : -1;
}

int ebb_ctl_pause(const char *target) {
    return ask(target, &(ebb_ctl_request){.command = EBB_CTL_PAUSE});
}

int ebb_ctl_resume(const char *target) {
    return ask(target, &(ebb_ctl_request){.command = EBB_CTL_RESUME});
}

int ebb_ctl_set(const char *target, const char *settings) {
    ebb_ctl_request request = {.command = EBB_CTL_SET};
    char *text = ebb_format("%s", settings ? settings : ""), *rest;
    const char *word = strtok_r(text, " ", &rest);
    ebb_status status = ebb_ctl_parse_setting(&request, word ? word : "", own_error());
    while (status == EBB_OK && (word = strtok_r(NULL, " ", &rest)))
        status = ebb_ctl_parse_setting(&request, word, own_error());
    free(text);
    return status == EBB_OK ? ask(target, &request) : -1;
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

/* The command prints a document or else what went wrong. Its status may be lost to the program. */
static char *read_answer(int fd, ebb_error *err) {
    off_t size_bytes = lseek(fd, 0, SEEK_END);
    char *text = EBB_NEW(char, (size_t)EBB_MAX(size_bytes, 0) + 1);
    if (size_bytes > 0 && pread(fd, text, (size_t)size_bytes, 0) == size_bytes && *text == '{' &&
        text[size_bytes - 1] == '\n')
        return text;
    ebb_error_set(err, "%s", *text && *text != '{' ? text : "'ebbtide ctl' failed");
    free(text);
    return NULL;
}

/* The options may be NULL. */
static char *run_command(const char *target, const char *action, const char *flag,
                         const char *option) {
    ebb_error *err = own_error();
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
        document = read_answer(fd, err);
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
