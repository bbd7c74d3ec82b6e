/* Folding a spool into SQLite, while it grows or afterwards. */
#ifndef EBB_TOOL_IMPORT_SPOOL_IMPORTER_H
#define EBB_TOOL_IMPORT_SPOOL_IMPORTER_H

#include "protocol/spool_format.h"
#include "tool/store/trace_tables.h"

typedef struct ebb_spool_importer ebb_spool_importer;

/* Borrows both arguments. Failures stay in the writer. */
ebb_spool_importer *ebb_spool_importer_open(const char *directory, ebb_trace_writer *writer);

/* Has it take only the chunks for one of several files. */
void ebb_spool_importer_select(ebb_spool_importer *folder, uint64_t destination);

/* The records that a running process has written, as far as one that it has named. */
typedef struct {
    const char *directory;
    int64_t pid, began_ns;
    uint64_t order;
} ebb_spool_prefix;

/* A folder that has written these, and takes no more. Borrows as ebb_spool_importer_open does. */
ebb_spool_importer *ebb_spool_importer_open_prefixes(const ebb_spool_prefix *parts, size_t count,
                                                     ebb_trace_writer *writer);

/* Shows each record in turn, with the bytes that follow it. */
typedef void ebb_record_visitor(void *context, const ebb_record *record, const void *more,
                                size_t more_bytes);
ebb_status ebb_spool_walk(const ebb_spool_prefix *part, ebb_record_visitor *visit, void *context,
                          ebb_error *err);

/* Writes the events that are ready. */
void ebb_spool_importer_poll(ebb_spool_importer *folder);

/* Whether a block on a GPU has been written. */
bool ebb_spool_importer_has_gpu(const ebb_spool_importer *folder);

/* Writes the rest and frees the folder. Returns the number of events. The link is that of the
 * host's timelines, and may be NULL. */
uint64_t ebb_spool_importer_close(ebb_spool_importer *folder, const ebb_link *link,
                                  const char *ending);

/* Folds a take, which is a file of chunks end to end, as far as a record's number. */
void ebb_import_memory_recording(int fd, uint64_t last_order, ebb_trace_writer *writer);

/* Folds a spool whose `record` command is gone. */
void ebb_spool_recover(const char *directory, ebb_trace_writer *writer);

#endif
