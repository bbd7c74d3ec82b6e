/* Turning one process's records, in order, into the rows of its timelines: the host's, and
 * one for each GPU. */
#ifndef EBB_TOOL_IMPORT_SPOOL_PROCESS_IMPORTER_H
#define EBB_TOOL_IMPORT_SPOOL_PROCESS_IMPORTER_H

#include "base/btree.h"
#include "protocol/spool_format.h"
#include "tool/store/trace_tables.h"

/* What the processes of a spool share. */
typedef struct {
    ebb_trace_writer *writer;
    int64_t epoch_ns; /* one clock for all */
    uint64_t event_count;
    uint32_t timeline_count;
} ebb_spool_output;

typedef struct {
    uint64_t size_bytes;
    uint8_t stays;
} ebb_device_importer_block;

/* What a thread is doing on a GPU. */
typedef struct {
    uint32_t op, site; /* EBB_NONE outside an op */
    uint32_t stream;
    bool present; /* it has had an event there */
} ebb_device_importer_thread;

typedef struct {
    uint32_t id; /* EBB_NONE until it has a row */
    ebb_origin origin;
    int64_t time_ns;
    ebb_tree live; /* (address, block) */
    EBB_VEC(ebb_device_importer_block) blocks;
    ebb_names names;
    ebb_map name_of_hash;
    uint32_t op_count, event_count;
    ebb_pauses pauses;
    size_t edge_count; /* of the process's, that it has placed */

    uint32_t ordinal, device_name; /* of a GPU; the name is EBB_NONE until it is known */
    EBB_VEC(ebb_device_importer_thread) threads;
    ebb_map op_of_call;
} ebb_device_importer;

/* A pause begins, or it ends after so many marks. */
typedef struct {
    int64_t time_ns;
    uint64_t steps;
} ebb_pause_edge;

/* A block on the host that has been lent. Times are counts of ops. */
typedef struct {
    uint32_t block, open_count;
    uint32_t lent_at;            /* when the open loans began */
    uint32_t long_count;         /* of the times that it was lent while an op began */
    uint32_t ended_at, freed_at; /* the last of those, and its life; EBB_NONE until then */
} ebb_pin_history;

typedef struct {
    ebb_spool_output *tables;
    ebb_names texts;
    ebb_map text_of_hash;
    ebb_device_importer host;
    EBB_VEC(ebb_device_importer *) gpus; /* as they appear */
    EBB_VEC(uint32_t) gpu_of_thread;
    EBB_VEC(ebb_pin_history) lent;
    ebb_map lent_of_block;

    /* The rest is of the whole process, and each GPU gets it at the end. Names are of `texts`. */
    ebb_map calls_without_op, range_of_marker;
    EBB_VEC(ebb_gpu_range) halves; /* ranges of which one end has come */
    EBB_VEC(ebb_gpu_range) ranges;
    EBB_VEC(ebb_gpu_note) notes;
    EBB_VEC(ebb_pause_edge) edges;
    size_t gap_count;
    bool complete, has_calls, has_work;
} ebb_process_importer;

void ebb_process_importer_open(ebb_process_importer *t, ebb_spool_output *tables,
                               const ebb_spool_chunk *chunk);

/* `more` is what follows a record of a kind that has more. */
void ebb_process_importer_add(ebb_process_importer *t, const ebb_record *record, const void *more,
                              size_t more_bytes);

/* Whether any GPU has had a block. */
bool ebb_process_importer_has_gpu(const ebb_process_importer *t);

/* Writes the last rows and frees. The link is the host's, and may be NULL. */
void ebb_process_importer_close(ebb_process_importer *t, uint64_t lost_events,
                                const ebb_link *link);

/* For the files that implement this. */
uint32_t ebb_importer_timeline_id(ebb_process_importer *t, ebb_device_importer *line);
uint32_t ebb_importer_name_of_hash(ebb_process_importer *t, ebb_device_importer *line,
                                   uint64_t hash);
uint32_t ebb_importer_name_of_text(ebb_process_importer *t, ebb_device_importer *line,
                                   const char *text);
uint32_t ebb_importer_block_at(const ebb_device_importer *line, uint64_t address); /* or EBB_NONE */
void ebb_importer_add_event(ebb_process_importer *t, ebb_device_importer *line,
                            const ebb_record *record, unsigned kind);
ebb_device_importer *ebb_importer_gpu(ebb_process_importer *t,
                                      uint32_t ordinal); /* made if need be */
uint32_t *ebb_importer_current_gpu(ebb_process_importer *t,
                                   const ebb_record *record); /* its thread's GPU */
ebb_device_importer_thread *ebb_importer_thread(ebb_device_importer *line,
                                                const ebb_record *record);
const char *ebb_importer_text_of_hash(const ebb_process_importer *t, uint64_t hash);
void ebb_importer_add_gpu_record(ebb_process_importer *t, const ebb_record *record,
                                 const void *more, size_t more_bytes);
void ebb_importer_finish_gpus(ebb_process_importer *t);
void ebb_importer_add_pin(ebb_process_importer *t, const ebb_record *record);
void ebb_importer_free_pinned(ebb_process_importer *t,
                              uint32_t block); /* of any block on the host */
void ebb_importer_finish_pins(ebb_process_importer *t);
void ebb_importer_add_pause_record(ebb_process_importer *t, const ebb_record *record,
                                   const void *more, size_t more_bytes);
void ebb_importer_sync_pauses(const ebb_process_importer *t,
                              ebb_device_importer *line); /* before an event */
void ebb_importer_finish_pauses(const ebb_process_importer *t, ebb_device_importer *line);

#endif
