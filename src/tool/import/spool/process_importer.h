/* Turning one process's records, in order, into the rows of its timelines: the host's, and
 * one for each GPU. */
#ifndef EBB_TOOL_IMPORT_SPOOL_PROCESS_IMPORTER_H
#define EBB_TOOL_IMPORT_SPOOL_PROCESS_IMPORTER_H

#include "base/btree.h"
#include "protocol/spool_format.h"
#include "tool/store/trace_tables.h"

/* What the processes of a spool share. */
typedef struct {
    ebb_writer *writer;
    int64_t epoch_ns; /* one clock for all */
    uint64_t event_count;
    uint32_t timeline_count;
} ebb_tables;

typedef struct {
    uint64_t size_bytes;
    uint8_t stays;
} ebb_spooled_block;

/* What a thread is doing on a GPU. */
typedef struct {
    uint32_t op, site; /* EBB_NONE outside an op */
    uint32_t stream;
    bool present; /* it has had an event there */
} ebb_spooled_thread;

typedef struct {
    uint32_t id; /* EBB_NONE until it has a row */
    ebb_origin origin;
    int64_t time_ns;
    ebb_tree live; /* (address, block) */
    EBB_VEC(ebb_spooled_block) blocks;
    ebb_names names;
    ebb_map name_of_hash;
    uint32_t op_count, event_count;
    ebb_pauses pauses;
    size_t edge_count; /* of the process's, that it has placed */

    uint32_t ordinal, device_name; /* of a GPU; the name is EBB_NONE until it is known */
    EBB_VEC(ebb_spooled_thread) threads;
    ebb_map op_of_call;
} ebb_timeline;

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
} ebb_lent_block;

typedef struct {
    ebb_tables *tables;
    ebb_names texts;
    ebb_map text_of_hash;
    ebb_timeline host;
    EBB_VEC(ebb_timeline *) gpus; /* as they appear */
    EBB_VEC(uint32_t) gpu_of_thread;
    EBB_VEC(ebb_lent_block) lent;
    ebb_map lent_of_block;

    /* The rest is of the whole process, and each GPU gets it at the end. Names are of `texts`. */
    ebb_map calls_without_op, range_of_marker;
    EBB_VEC(ebb_gpu_range) halves; /* ranges of which one end has come */
    EBB_VEC(ebb_gpu_range) ranges;
    EBB_VEC(ebb_gpu_note) notes;
    EBB_VEC(ebb_pause_edge) edges;
    size_t gap_count;
    bool complete, has_calls, has_work;
} ebb_timelines;

void ebb_timelines_open(ebb_timelines *t, ebb_tables *tables, const ebb_chunk *chunk);

/* `more` is what follows a record of a kind that has more. */
void ebb_timelines_take(ebb_timelines *t, const ebb_record *record, const void *more,
                        size_t more_bytes);

/* Whether any GPU has had a block. */
bool ebb_timelines_have_gpu(const ebb_timelines *t);

/* Writes the last rows and frees. The link is the host's, and may be NULL. */
void ebb_timelines_close(ebb_timelines *t, uint64_t lost_events, const ebb_link *link);

/* For the files that implement this. */
uint32_t ebb_timeline_id(ebb_timelines *t, ebb_timeline *line);
uint32_t ebb_timeline_name(ebb_timelines *t, ebb_timeline *line, uint64_t hash);
uint32_t ebb_timeline_text(ebb_timelines *t, ebb_timeline *line, const char *text);
uint32_t ebb_timeline_block(const ebb_timeline *line, uint64_t address); /* or EBB_NONE */
void ebb_timeline_event(ebb_timelines *t, ebb_timeline *line, const ebb_record *record,
                        unsigned kind);
ebb_timeline *ebb_timelines_gpu(ebb_timelines *t, uint32_t ordinal);      /* made if need be */
uint32_t *ebb_timelines_turn(ebb_timelines *t, const ebb_record *record); /* its thread's GPU */
ebb_spooled_thread *ebb_timeline_thread(ebb_timeline *line, const ebb_record *record);
const char *ebb_timelines_text(const ebb_timelines *t, uint64_t hash);
void ebb_timelines_take_gpu(ebb_timelines *t, const ebb_record *record, const void *more,
                            size_t more_bytes);
void ebb_timelines_close_gpu(ebb_timelines *t);
void ebb_timelines_take_loan(ebb_timelines *t, const ebb_record *record);
void ebb_timelines_free_lent(ebb_timelines *t, uint32_t block); /* of any block on the host */
void ebb_timelines_close_loans(ebb_timelines *t);
void ebb_timelines_take_pause(ebb_timelines *t, const ebb_record *record, const void *more,
                              size_t more_bytes);
void ebb_timeline_place_pauses(const ebb_timelines *t, ebb_timeline *line); /* before an event */
void ebb_timeline_close_pauses(const ebb_timelines *t, ebb_timeline *line);

#endif
