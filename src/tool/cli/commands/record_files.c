#include "tool/cli/commands/record_files.h"

#include "base/path_template.h"
#include "base/swap_file.h"
#include "protocol/spool_format.h"
#include "tool/import/input.h"
#include "tool/import/spool/directory.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static ebb_status add_file(ebb_recordings *r, const char *name) {
    ebb_recording *file = EBB_NEW(ebb_recording, 1);
    EBB_PUSH(r->files, file);
    file->name = ebb_format("%s", name);
    EBB_TRY(ebb_output_open(&file->out, file->name, r->launch->force, &file->err));
    ebb_trace_writer_open(&file->writer, &file->out);
    if (file->writer.db.status != EBB_OK)
        return ebb_output_close(&file->out, ebb_db_close(&file->writer.db, &file->err), &file->err);
    return EBB_OK;
}

static void add_named_files(ebb_recordings *r) {
    DIR *directory = opendir(r->spool);
    r->unread = directory ? 0 : errno;
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        if (!strstr(entry->d_name, EBB_SPOOL_NAME_SUFFIX) ||
            ebb_names_find(&r->seen, entry->d_name) != EBB_NONE)
            continue;
        char *name = ebb_spool_read_file(r->spool, entry->d_name);
        if (name) {
            ebb_names_add(&r->seen, entry->d_name);
            add_file(r, name);
        } else {
            r->unread = errno ? errno : EIO;
        }
        free(name);
    }
    if (directory)
        closedir(directory);
}

/* Beside the files, as far as we can tell where they will be. Other tasks may have the same
 * pattern, so it has a name of its own. */
static char *late_spool(const char *pattern, const ebb_rank *rank) {
    char *near = ebb_expand_path(pattern, &(ebb_error){0});
    const char *directory = near ? dirname(near) : NULL;
    if (!directory || !ebb_is_directory(directory)) {
        free(near);
        near = ebb_format("%.*sx", (int)strcspn(pattern, "%"), pattern);
        directory = dirname(near);
    }
    char *spool = ebb_format("%s/ebbtide.%s.%d.spool", directory, rank->host, (int)getpid());
    free(near);
    return spool;
}

static ebb_status write_command(const ebb_recordings *r, ebb_error *err) {
    char *path = ebb_format("%s/" EBB_SPOOL_COMMAND, r->spool);
    char *line = ebb_shell_join(r->launch->command);
    FILE *file = fopen(path, "we");
    bool whole = file && fputs(line, file) >= 0;
    whole &= file && fclose(file) == 0;
    free(line);
    free(path);
    return whole ? EBB_OK
                 : ebb_fail(err, EBB_IO, "cannot write in %s: %s", r->spool, strerror(errno));
}

static const ebb_recordings *under_way;

/* Memory has run out. A spool that no program has seen would only be in the next one's way. */
static void abandon_spool(void) {
    const ebb_recordings *r = under_way;
    if (r && !ebb_has_launched())
        ebb_spool_remove(r->spool);
    else if (r)
        ebb_log("the recording is kept in %s; 'ebbtide import' recovers it", r->spool);
}

/* Among several tasks, a spool that is in the way may be another's, and in use. */
static ebb_status make_spool(ebb_recordings *r, bool among_tasks, ebb_error *err) {
    if (!among_tasks && (r->launch->force || ebb_spool_is_partly_removed(r->spool)))
        ebb_spool_remove(r->spool);
    if (mkdir(r->spool, 0700) != 0)
        return errno == EEXIST
                   ? ebb_fail(err, EBB_IO,
                              "%s holds a recording that is in progress or was interrupted; "
                              "'ebbtide import' recovers it, and %s",
                              r->spool,
                              among_tasks ? "%r in the name gives each rank a file of its own"
                                          : "--force discards it")
                   : ebb_fail(err, EBB_IO, "cannot make %s: %s", r->spool, strerror(errno));
    r->owns_spool = true;
    under_way = r;
    at_quick_exit(abandon_spool);
    EBB_TRY(write_command(r, err));
    return ebb_set_path_variable("EBBTIDE_SPOOL", r->spool, err);
}

static ebb_status pass_pattern(const ebb_recordings *r, ebb_error *err) {
    ebb_set_variable("EBBTIDE_OUTPUT", r->output);
    if (r->launch->force)
        ebb_set_variable("EBBTIDE_OUTPUT_FORCE", "1");
    return ebb_set_path_variable("EBBTIDE_OUTPUT_BASE", ".", err);
}

ebb_status ebb_recordings_open(ebb_recordings *r, const char *output, const ebb_launch *launch,
                               ebb_error *err) {
    ebb_rank rank = ebb_own_rank();
    bool among_tasks = rank.count > 1;
    output = output ? output : among_tasks ? "ebbtide.%r.db" : "ebbtide.db";
    *r = (ebb_recordings){launch, output,
                          .named_late =
                              ebb_is_path_template(output) || (among_tasks && launch->ranks)};
    EBB_TRY(ebb_check_path_template(output, err));
    unsetenv("EBBTIDE_OUTPUT");
    unsetenv("EBBTIDE_OUTPUT_FORCE");
    r->spool = r->named_late ? late_spool(output, &rank) : ebb_format("%s.spool", output);
    ebb_status status = r->named_late ? pass_pattern(r, err) : add_file(r, output);
    if (status != EBB_OK && r->files.count)
        *err = r->files.at[0]->err;
    EBB_TRY(status);
    return make_spool(r, among_tasks, err);
}

void ebb_recordings_catch_up(void *recordings) {
    ebb_recordings *r = recordings;
    if (r->named_late)
        add_named_files(r);
    EBB_EACH (each, r->files) {
        ebb_recording *file = *each;
        if (file->out.file && !file->folder) {
            file->folder = ebb_spool_importer_open(r->spool, &file->writer);
            ebb_spool_importer_select(file->folder, r->named_late ? ebb_output_id(file->name) : 0);
        }
        if (file->folder)
            ebb_spool_importer_poll(file->folder);
    }
}

/* Of the swap directory, unless the program used a GPU. */
static ebb_link measure_link(const ebb_recordings *r) {
    ebb_link link = {0};
    ebb_error err;
    bool wanted = false;
    EBB_EACH (file, r->files)
        wanted |= (*file)->folder && !ebb_spool_importer_has_gpu((*file)->folder);
    if (!wanted || ebb_measure_disk_bandwidth(&link, &err) == EBB_OK)
        return link;
    ebb_log("warning: %s", err.message);
    return (ebb_link){0};
}

static void say_unseen(const ebb_recordings *r, const char *name, const char *outcome) {
    ebb_rank rank = ebb_own_rank();
    const char *list = r->launch->ranks;
    if (list && (rank.count <= 1 || ebb_rank_is_listed(list, &rank)))
        ebb_log("warning: %s %s: no rank among %s allocated anything", name, outcome, list);
    else if (!list)
        ebb_log("warning: %s %s: " EBB_NO_EVENTS_TEXT, name, outcome);
}

/* Returns whether the spool has nothing more for it. */
static bool close_file(const ebb_recordings *r, ebb_recording *file, const ebb_link *link,
                       const ebb_ending *ending) {
    ebb_status status = EBB_IO;
    if (file->folder)
        file->event_count = ebb_spool_importer_close(file->folder, link, ending->words);
    struct stat info;
    bool spared = !file->event_count && stat(file->name, &info) == 0 && info.st_size;
    if (file->out.file) {
        status = ebb_db_close(&file->writer.db, &file->err);
        if (ending->started && !spared)
            status = ebb_output_close(&file->out, status, &file->err);
        else
            ebb_output_close(&file->out, EBB_IO, &file->err); /* which discards it */
    }
    if (!ending->started)
        return true;
    if (status != EBB_OK) {
        ebb_log("%s; the recording is kept in %s; 'ebbtide import' recovers it", file->err.message,
                r->spool);
        file->event_count = 0;
    } else if (!file->event_count) {
        say_unseen(r, file->name, spared ? "was not replaced" : "holds no events");
    } else if (!r->launch->quiet && stat(file->name, &info) == 0) {
        ebb_log("recorded %" PRIu64 " events in %s (%s); the program %s%s", file->event_count,
                file->name, ebb_size_text((uint64_t)info.st_size).text, ebb_ending_verb(ending),
                ending->words);
    }
    return status == EBB_OK;
}

static void say_next(const ebb_recordings *r) {
    EBB_VEC(char *) names = {0};
    EBB_EACH (file, r->files)
        if ((*file)->event_count)
            EBB_PUSH(names, (*file)->name);
    EBB_PUSH(names, NULL);
    char *line = names.count > 1 ? ebb_shell_join(names.at) : NULL;
    if (line && !r->launch->quiet)
        ebb_log("next: ebbtide report %s%s --budget 50%%", line,
                names.count == 3 ? " --ranks all" : "");
    free(line);
    free(names.at);
}

static int by_name(const void *left, const void *right) {
    return strverscmp((*(ebb_recording *const *)left)->name,
                      (*(ebb_recording *const *)right)->name);
}

void ebb_recordings_close(ebb_recordings *r, const ebb_ending *ending) {
    ebb_link link = {0};
    if (ending->started) {
        ebb_recordings_catch_up(r);
        link = measure_link(r);
    }
    if (r->unread)
        ebb_log("cannot read %s: %s; the recording is kept there, and 'ebbtide import' recovers it",
                r->spool, strerror(r->unread));
    else if (ending->started && !r->files.count && !ending->status)
        say_unseen(r, r->output, "was not written");
    EBB_SORT(r->files, by_name);
    bool folded = !r->unread;
    EBB_EACH (file, r->files)
        folded &= close_file(r, *file, &link, ending);
    under_way = NULL;
    if (folded && r->owns_spool)
        ebb_spool_remove(r->spool);
    say_next(r);
    EBB_EACH (file, r->files) {
        free((*file)->name);
        free(*file);
    }
    free(r->files.at);
    ebb_names_free(&r->seen);
    free(r->spool);
}
