/* `ebbtide ctl dump`: writes the trace so far. The spool is imported here and not in the recorded
 * program, which therefore never waits. */
#include "tool/cli/commands/ctl.h"

#include "base/atomic_output.h"
#include "base/path_template.h"
#include "base/swap_file.h"
#include "tool/report/output/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* run.db gives run.dump-1.db, or the first free number. An empty file reserves the name at once,
 * since several ranks may dump at the same time. */
static char *reserve_dump_name(const char *recording, ebb_error *err) {
    const char *dot = strrchr(recording, '.');
    if (!dot || strcmp(dot, ".db") != 0)
        dot = strchr(recording, '\0');
    for (unsigned number = 1;; number++) {
        char *path = ebb_format("%.*s.dump-%u.db", (int)(dot - recording), recording, number);
        int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), cause = errno;
        if (fd >= 0) {
            close(fd);
            return path;
        }
        ebb_error_set(err, "cannot write %s: %s", path, strerror(cause));
        free(path);
        if (cause != EEXIST)
            return NULL;
    }
}

static ebb_status import_prefixes(ebb_dump *dump, const ebb_output *out, ebb_link *link,
                                  ebb_error *err) {
    ebb_trace_writer writer = {0};
    ebb_trace_writer_open(&writer, out);
    ebb_spool_importer *importer =
        ebb_spool_importer_open_prefixes(dump->prefixes.at, dump->prefixes.count, &writer);
    if (!link->bytes_per_s[EBB_OUT] && writer.db.status == EBB_OK &&
        !ebb_spool_importer_has_gpu(importer) && ebb_measure_disk_bandwidth(link, err) != EBB_OK) {
        ebb_log("warning: %s", err->message);
        *link = (ebb_link){0};
    }
    dump->event_count =
        ebb_spool_importer_close(importer, link, "still running when it was dumped", NULL);
    EBB_TRY(ebb_db_close(&writer.db, err));
    if (!dump->event_count)
        return ebb_fail(err, EBB_NO_FIT, "process %d has recorded nothing yet", dump->pids.at[0]);
    return EBB_OK;
}

static ebb_status write_dump(ebb_dump *dump, bool default_name, bool force, ebb_link *link,
                             ebb_error *err) {
    if (default_name) {
        char *path = reserve_dump_name(dump->path, err);
        if (!path)
            return EBB_IO;
        free(dump->path);
        dump->path = path;
    }
    ebb_output out;
    ebb_status status = ebb_output_open(&out, dump->path, force || default_name, err);
    if (status == EBB_OK)
        status = import_prefixes(dump, &out, link, err);
    status = ebb_output_close(&out, status, err);
    if (status != EBB_OK && default_name)
        unlink(dump->path);
    return status;
}

static bool is_same_file(const char *path, const char *absolute) {
    char *own = ebb_absolute_path(path);
    bool same = strcmp(own, absolute) == 0;
    free(own);
    return same;
}

static ebb_status add_prefix(ebb_dumps *dumps, const ebb_ctl_calls *calls, const ebb_ctl_call *call,
                             const char *path_template, ebb_error *err) {
    uint32_t rank = (uint32_t)EBB_MAX(call->address.id.rank, 0);
    char *path = path_template ? ebb_expand_path_for(path_template, call->address.pid, rank, err)
                               : ebb_format("%s", call->reply.output);
    if (!path)
        return EBB_BAD_INPUT;
    size_t i = 0;
    while (i < dumps->count && strcmp(dumps->at[i].path, path) != 0)
        i++;
    if (i == dumps->count)
        EBB_PUSH(*dumps, {.path = path});
    else
        free(path);
    ebb_dump *dump = &dumps->at[i];
    EBB_PUSH(dump->prefixes, ebb_written_prefix(call));
    EBB_PUSH(dump->pids, call->address.pid);
    for (size_t k = 0; path_template && k < calls->count; k++)
        if (is_same_file(dump->path, calls->at[k].reply.output))
            return ebb_fail(err, EBB_BAD_INPUT, "%s is the recording itself; give another name",
                            dump->path);
    return EBB_OK;
}

static void free_dump(ebb_dump *dump) {
    free(dump->path);
    free(dump->prefixes.at);
    free(dump->pids.at);
}

ebb_status ebb_dumps_write(const ebb_ctl_calls *calls, const char *path_template, bool force,
                           ebb_dumps *dumps, ebb_error *err) {
    ebb_status status = EBB_OK;
    ebb_dumps wanted = {0};
    EBB_EACH (call, *calls)
        if (status == EBB_OK && ebb_call_succeeded(call) && call->reply.order)
            status = add_prefix(&wanted, calls, call, path_template, err);
    if (status == EBB_OK && !wanted.count)
        return ebb_fail(err, EBB_NO_FIT, "nothing has been recorded yet");
    bool named = status == EBB_OK;
    ebb_link link = {0};
    EBB_EACH (dump, wanted) {
        ebb_error own;
        ebb_status written = named ? write_dump(dump, !path_template, force, &link, &own) : status;
        if (written == EBB_OK)
            EBB_PUSH(*dumps, *dump);
        else
            free_dump(dump);
        if (written != EBB_OK && status == EBB_OK)
            status = ebb_fail(err, written, "%s", own.message);
    }
    free(wanted.at);
    return status;
}

void ebb_dumps_print(const ebb_dumps *dumps) {
    EBB_EACH (dump, *dumps)
        ebb_print_line(stdout, "Dumped %" PRIu64 " events of %zu process%s in %s",
                       dump->event_count, dump->pids.count, dump->pids.count == 1 ? "" : "es",
                       dump->path);
}

void ebb_dumps_json(const ebb_dumps *dumps, yajl_gen json) {
    ebb_json_array(json, "dumps");
    EBB_EACH (dump, *dumps) {
        ebb_json_object(json, NULL);
        ebb_json_text(json, "file", dump->path);
        ebb_json_number(json, "events", (int64_t)dump->event_count);
        ebb_json_array(json, "pids");
        EBB_EACH (pid, dump->pids)
            ebb_json_number(json, NULL, *pid);
        yajl_gen_array_close(json);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
}

void ebb_dumps_free(ebb_dumps *dumps) {
    EBB_EACH (dump, *dumps)
        free_dump(dump);
    free(dumps->at);
}
