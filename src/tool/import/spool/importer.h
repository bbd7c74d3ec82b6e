/* Imports a spool, the directory of chunk files that a recorded program writes, into a SQLite
 * trace. Merges the threads' records by sequence number, while the program runs or afterwards. */
#ifndef EBB_TOOL_IMPORT_SPOOL_IMPORTER_H
#define EBB_TOOL_IMPORT_SPOOL_IMPORTER_H

#include "protocol/spool_format.h"
#include "tool/store/trace_tables.h"

typedef struct ebb_spool_importer ebb_spool_importer;

/* Borrows both arguments. Failures are stored in the writer. */
ebb_spool_importer *ebb_spool_importer_open(const char *directory, ebb_trace_writer *writer);

/* Restricts the import to the chunks of one output file, when a spool feeds several. */
void ebb_spool_importer_select(ebb_spool_importer *importer, uint64_t output_id);

/* The records of one running process, up to and including sequence number `order`. */
typedef struct {
    const char *directory;
    int64_t pid, began_ns;
    uint64_t order;
} ebb_spool_prefix;

/* Imports exactly these prefixes and nothing later. Borrows its arguments. */
ebb_spool_importer *ebb_spool_importer_open_prefixes(const ebb_spool_prefix *prefixes, size_t count,
                                                     ebb_trace_writer *writer);

/* Visits each record of a prefix in order, with its payload, and writes no rows. */
typedef void ebb_record_visitor(void *context, const ebb_record *record, const void *payload,
                                size_t payload_bytes);
ebb_status ebb_spool_walk(const ebb_spool_prefix *prefix, ebb_record_visitor *visit, void *context,
                          ebb_error *err);

/* Imports the records that are ready so far. */
void ebb_spool_importer_poll(ebb_spool_importer *importer);

/* Whether any GPU allocation has been imported. */
bool ebb_spool_importer_has_gpu(const ebb_spool_importer *importer);

/* Imports the remaining records and frees the importer. Returns the number of events. `link` is the
 * measured swap speed for host memory, or NULL. Unless `failure` is NULL, it gets an allocation
 * that did not fit in the budget and that no step followed, or all zeros. */
uint64_t ebb_spool_importer_close(ebb_spool_importer *importer, const ebb_link *link,
                                  const char *ending, ebb_budget_failure *failure);

/* Imports an in-memory recording, a file of consecutive chunks, up to a sequence number. */
void ebb_import_memory_recording(int fd, uint64_t last_order, ebb_trace_writer *writer);

/* Imports a spool that `record` left behind. */
void ebb_spool_recover(const char *directory, ebb_trace_writer *writer);

#endif
