#include "tool/cli/commands/record_files.h"

#include "base/path_template.h"
#include "base/swap_file.h"
#include "protocol/spool_format.h"
#include "tool/cli/common/environment.h"
#include "tool/cli/common/shell_quote.h"
#include "tool/import/input.h"
#include "tool/import/spool/directory.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static ebb_status add_file(ebb_record_files *r, const char *name) {
    ebb_record_file *file = EBB_NEW(ebb_record_file, 1);
    EBB_PUSH(r->files, file);
    file->name = ebb_format("%s", name);
    EBB_TRY(ebb_output_open(&file->out, file->name, r->launch->force, &file->err));
    ebb_trace_writer_open(&file->writer, &file->out);
    if (file->writer.db.status != EBB_OK)
        return ebb_output_close(&file->out, ebb_db_close(&file->writer.db, &file->err), &file->err);
    return EBB_OK;
}

static void add_named_files(ebb_record_files *r) {
    DIR *directory = opendir(r->spool);
    r->scan_errno = directory ? 0 : errno;
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        if (!strstr(entry->d_name, EBB_SPOOL_NAME_SUFFIX) ||
            ebb_names_find(&r->seen, entry->d_name) != EBB_NONE)
            continue;
        char *name = ebb_spool_read_file(r->spool, entry->d_name);
        if (name) {
            ebb_names_add(&r->seen, entry->d_name);
            add_file(r, name);
        } else {
            r->scan_errno = errno ? errno : EIO;
        }
        free(name);
    }
    if (directory)
        closedir(directory);
}

/* The spool for a name pattern goes where its files probably will. Other tasks may use the same
 * pattern, so the spool is named by host and pid. */
static char *template_spool_path(const char *path_template, const ebb_rank *rank) {
    char *near = ebb_expand_path(path_template, &(ebb_error){0});
    const char *directory = near ? dirname(near) : NULL;
    if (!directory || !ebb_is_directory(directory)) {
        free(near);
        near = ebb_format("%.*sx", (int)strcspn(path_template, "%"), path_template);
        directory = dirname(near);
    }
    char *spool = ebb_format("%s/ebbtide.%s.%d.spool", directory, rank->host, (int)getpid());
    free(near);
    return spool;
}

static ebb_status write_command(const ebb_record_files *r, ebb_error *err) {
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

static const ebb_record_files *active_recording;

/* Runs if we run out of memory. A spool that no program has used would only block the next
 * recording. */
static void abandon_spool(void) {
    const ebb_record_files *r = active_recording;
    if (r && !ebb_has_launched())
        ebb_spool_remove(r->spool);
    else if (r)
        ebb_log("the recording is kept in %s; 'ebbtide import' recovers it", r->spool);
}

/* Under a multi-task launcher, an existing spool may be in use by another task. */
static ebb_status make_spool(ebb_record_files *r, bool multi_task, ebb_error *err) {
    if (!multi_task && (r->launch->force || ebb_spool_is_partly_removed(r->spool)))
        ebb_spool_remove(r->spool);
    if (mkdir(r->spool, 0700) != 0)
        return errno == EEXIST
                   ? ebb_fail(err, EBB_IO,
                              "%s holds a recording that is in progress or was interrupted; "
                              "'ebbtide import' recovers it, and %s",
                              r->spool,
                              multi_task ? "%r in the name gives each rank a file of its own"
                                         : "--force discards it")
                   : ebb_fail(err, EBB_IO, "cannot make %s: %s", r->spool, strerror(errno));
    r->owns_spool = true;
    active_recording = r;
    at_quick_exit(abandon_spool);
    EBB_TRY(write_command(r, err));
    return ebb_setenv_path("EBBTIDE_SPOOL", r->spool, err);
}

static ebb_status pass_template(const ebb_record_files *r, ebb_error *err) {
    ebb_setenv("EBBTIDE_OUTPUT", r->output);
    if (r->launch->force)
        ebb_setenv("EBBTIDE_OUTPUT_FORCE", "1");
    return ebb_setenv_path("EBBTIDE_OUTPUT_BASE", ".", err);
}

ebb_status ebb_record_files_open(ebb_record_files *r, const char *output, const ebb_launch *launch,
                                 ebb_error *err) {
    ebb_rank rank = ebb_own_rank();
    bool multi_task = rank.count > 1;
    output = output ? output : multi_task ? "ebbtide.%r.db" : "ebbtide.db";
    *r = (ebb_record_files){launch, output,
                            .uses_template =
                                ebb_is_path_template(output) || (multi_task && launch->ranks)};
    EBB_TRY(ebb_check_path_template(output, err));
    unsetenv("EBBTIDE_OUTPUT");
    unsetenv("EBBTIDE_OUTPUT_FORCE");
    r->spool =
        r->uses_template ? template_spool_path(output, &rank) : ebb_format("%s.spool", output);
    ebb_status status = r->uses_template ? pass_template(r, err) : add_file(r, output);
    if (status != EBB_OK && r->files.count)
        *err = r->files.at[0]->err;
    EBB_TRY(status);
    return make_spool(r, multi_task, err);
}

void ebb_record_files_poll(void *recordings) {
    ebb_record_files *r = recordings;
    if (r->uses_template)
        add_named_files(r);
    EBB_EACH (each, r->files) {
        ebb_record_file *file = *each;
        if (file->out.file && !file->importer) {
            file->importer = ebb_spool_importer_open(r->spool, &file->writer);
            ebb_spool_importer_select(file->importer,
                                      r->uses_template ? ebb_output_id(file->name) : 0);
        }
        if (file->importer)
            ebb_spool_importer_poll(file->importer);
    }
}

/* Measures the swap directory's bandwidth, unless the program used a GPU. */
static ebb_link measure_link(const ebb_record_files *r) {
    ebb_link link = {0};
    ebb_error err;
    bool wanted = false;
    EBB_EACH (file, r->files)
        wanted |= (*file)->importer && !ebb_spool_importer_has_gpu((*file)->importer);
    if (!wanted || ebb_measure_disk_bandwidth(&link, &err) == EBB_OK)
        return link;
    ebb_log("warning: %s", err.message);
    return (ebb_link){0};
}

static void warn_no_events(const ebb_record_files *r, const char *name, const char *outcome) {
    ebb_rank rank = ebb_own_rank();
    const char *list = r->launch->ranks;
    if (list && (rank.count <= 1 || ebb_rank_is_listed(list, &rank)))
        ebb_log("warning: %s %s: no rank among %s allocated anything", name, outcome, list);
    else if (!list)
        ebb_log("warning: %s %s: " EBB_NO_EVENTS_TEXT, name, outcome);
}

/* Returns whether the spool is no longer needed for this file. */
static bool close_file(const ebb_record_files *r, ebb_record_file *file, const ebb_link *link,
                       const ebb_exit_info *exit_info) {
    ebb_status status = EBB_IO;
    if (file->importer)
        file->event_count =
            ebb_spool_importer_close(file->importer, link, exit_info->words, &file->failure);
    struct stat info;
    bool keeps_old_file = !file->event_count && stat(file->name, &info) == 0 && info.st_size;
    if (file->out.file) {
        status = ebb_db_close(&file->writer.db, &file->err);
        if (exit_info->started && !keeps_old_file)
            status = ebb_output_close(&file->out, status, &file->err);
        else
            ebb_output_close(&file->out, EBB_IO, &file->err); /* which discards it */
    }
    if (!exit_info->started)
        return true;
    if (status != EBB_OK) {
        ebb_log("%s; the recording is kept in %s; 'ebbtide import' recovers it", file->err.message,
                r->spool);
        file->event_count = 0;
    } else if (!file->event_count) {
        warn_no_events(r, file->name, keeps_old_file ? "was not replaced" : "holds no events");
    } else if (!r->launch->quiet && stat(file->name, &info) == 0) {
        ebb_log("recorded %" PRIu64 " events in %s (%s); the program %s%s", file->event_count,
                file->name, ebb_size_text((uint64_t)info.st_size).text, ebb_exit_verb(exit_info),
                exit_info->words);
    }
    return status == EBB_OK;
}

static void print_next_command(const ebb_record_files *r) {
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

/* Returns whether the program ended at an allocation that did not fit in its budget. */
static bool print_failure(const ebb_record_files *r, const ebb_exit_info *exit_info) {
    const ebb_budget_failure *worst = &(ebb_budget_failure){0};
    EBB_EACH (file, r->files)
        worst = (*file)->failure.need_bytes > worst->need_bytes ? &(*file)->failure : worst;
    if (!worst->need_bytes || !exit_info->status)
        return false;
    ebb_log("out of memory, so record again with a larger budget: %s",
            ebb_budget_failure_text(worst).message);
    return true;
}

static int by_name(const void *left, const void *right) {
    return strverscmp((*(ebb_record_file *const *)left)->name,
                      (*(ebb_record_file *const *)right)->name);
}

void ebb_record_files_close(ebb_record_files *r, const ebb_exit_info *exit_info) {
    ebb_link link = {0};
    if (exit_info->started) {
        ebb_record_files_poll(r);
        link = measure_link(r);
    }
    if (r->scan_errno)
        ebb_log("cannot read %s: %s; the recording is kept there, and 'ebbtide import' recovers it",
                r->spool, strerror(r->scan_errno));
    else if (exit_info->started && !r->files.count && !exit_info->status)
        warn_no_events(r, r->output, "was not written");
    EBB_SORT(r->files, by_name);
    bool imported = !r->scan_errno;
    EBB_EACH (file, r->files)
        imported &= close_file(r, *file, &link, exit_info);
    active_recording = NULL;
    if (imported && r->owns_spool)
        ebb_spool_remove(r->spool);
    if (!print_failure(r, exit_info))
        print_next_command(r);
    EBB_EACH (file, r->files) {
        free((*file)->name);
        free(*file);
    }
    free(r->files.at);
    ebb_names_free(&r->seen);
    free(r->spool);
}
