/* Folding a spool into SQLite, while it grows or afterwards. */
#ifndef EBB_TOOL_IMPORT_SPOOL_IMPORTER_H
#define EBB_TOOL_IMPORT_SPOOL_IMPORTER_H

#include "protocol/spool_format.h"
#include "tool/store/trace_tables.h"

typedef struct ebb_folder ebb_folder;

/* Borrows both arguments. Failures stay in the writer. */
ebb_folder *ebb_folder_open(const char *directory, ebb_writer *writer);

/* Has it take only the chunks for one of several files. */
void ebb_folder_select(ebb_folder *folder, uint64_t destination);

/* The records that a running process has written, as far as one that it has named. */
typedef struct {
    const char *directory;
    int64_t pid, began_ns;
    uint64_t order;
} ebb_spool_part;

/* A folder that has written these, and takes no more. Borrows as ebb_folder_open does. */
ebb_folder *ebb_folder_open_parts(const ebb_spool_part *parts, size_t count, ebb_writer *writer);

/* Shows each record in turn, with the bytes that follow it. */
typedef void ebb_record_visitor(void *context, const ebb_record *record, const void *more,
                                size_t more_bytes);
ebb_status ebb_spool_walk(const ebb_spool_part *part, ebb_record_visitor *visit, void *context,
                          ebb_error *err);

/* Writes the events that are ready. */
void ebb_folder_catch_up(ebb_folder *folder);

/* Whether a block on a GPU has been written. */
bool ebb_folder_has_gpu(const ebb_folder *folder);

/* Writes the rest and frees the folder. Returns the number of events. The link is that of the
 * host's timelines, and may be NULL. */
uint64_t ebb_folder_close(ebb_folder *folder, const ebb_link *link, const char *ending);

/* Folds a take, which is a file of chunks end to end, as far as a record's number. */
void ebb_take_fold(int fd, uint64_t last_order, ebb_writer *writer);

/* Folds a spool whose `record` command is gone. */
void ebb_spool_recover(const char *directory, ebb_writer *writer);

#endif
