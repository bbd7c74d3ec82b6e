/* Statistics of a recording that is under way, read straight from its spool, so that the program
 * pays nothing to keep them. What a pause hides is not counted. */
#ifndef EBB_TOOL_IMPORT_SPOOL_STATS_H
#define EBB_TOOL_IMPORT_SPOOL_STATS_H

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
    ebb_spool_timing_kind kind; /* a set counts as a copy */
    bool on_device;
    uint32_t name;
    ebb_spool_stat ns;
} ebb_spool_timing;

typedef struct {
    ebb_spool_stat steps;              /* of nanoseconds between two marks */
    ebb_spool_memory_stats memory[2];  /* the host's, and all the GPUs' */
    EBB_VEC(ebb_spool_timing) timings; /* by falling total */
    ebb_names names;
} ebb_spool_stats;

/* Of what ended after record `after`. The caller frees them whether or not this fails. */
ebb_status ebb_spool_stats_read(const ebb_spool_prefix *part, uint64_t after, ebb_spool_stats *out,
                                ebb_error *err);
void ebb_spool_stats_free(ebb_spool_stats *aggregates);

#endif
