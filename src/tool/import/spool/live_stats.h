/* Statistics for `ebbtide ctl stats`, computed from the spool of a recording in progress so that
 * they cost the program nothing. Events during a pause are not counted. */
#ifndef EBB_TOOL_IMPORT_SPOOL_LIVE_STATS_H
#define EBB_TOOL_IMPORT_SPOOL_LIVE_STATS_H

#include "tool/import/spool/importer.h"

typedef struct {
    uint64_t count, total, min, max;
} ebb_spool_stat;

typedef struct {
    ebb_spool_stat allocations, frees; /* of bytes */
    uint64_t live_bytes, peak_bytes;
} ebb_spool_memory_stats;

typedef enum {
    EBB_TIMED_OP,
    EBB_TIMED_KERNEL,
    EBB_TIMED_COPY,
    EBB_TIMED_KINDS
} ebb_spool_timing_kind;

typedef struct {
    ebb_spool_timing_kind kind; /* a memset counts as a copy */
    bool on_device;
    uint32_t name;
    ebb_spool_stat ns;
} ebb_spool_timing;

typedef struct {
    ebb_spool_stat steps;              /* of nanoseconds between step marks */
    ebb_spool_memory_stats memory[2];  /* host memory, then all GPUs together */
    EBB_VEC(ebb_spool_timing) timings; /* longest total first */
    ebb_names names;
} ebb_spool_stats;

/* Counts what ended after record number `after`. Free the result even if this fails. */
ebb_status ebb_spool_stats_read(const ebb_spool_prefix *part, uint64_t after, ebb_spool_stats *out,
                                ebb_error *err);
void ebb_spool_stats_free(ebb_spool_stats *stats);

#endif
