/* Statistics of a recording that is under way, read straight from its spool, so that the program
 * pays nothing to keep them. What a pause hides is not counted. */
#ifndef EBB_TOOL_IMPORT_SPOOL_STATS_H
#define EBB_TOOL_IMPORT_SPOOL_STATS_H

#include "tool/import/spool/importer.h"

typedef struct {
    uint64_t count, total, least, most;
} ebb_aggregate;

typedef struct {
    ebb_aggregate allocations, frees; /* of bytes */
    uint64_t live_bytes, peak_bytes;
} ebb_memory_aggregates;

typedef enum { EBB_TIMED_OP, EBB_TIMED_KERNEL, EBB_TIMED_COPY, EBB_TIMED_KINDS } ebb_timed_kind;

typedef struct {
    ebb_timed_kind kind; /* a set counts as a copy */
    bool on_device;
    uint32_t name;
    ebb_aggregate ns;
} ebb_timed;

typedef struct {
    ebb_aggregate steps;             /* of nanoseconds between two marks */
    ebb_memory_aggregates memory[2]; /* the host's, and all the GPUs' */
    EBB_VEC(ebb_timed) timed;        /* by falling total */
    ebb_names names;
} ebb_aggregates;

/* Of what ended after record `after`. The caller frees them whether or not this fails. */
ebb_status ebb_aggregates_read(const ebb_spool_part *part, uint64_t after, ebb_aggregates *out,
                               ebb_error *err);
void ebb_aggregates_free(ebb_aggregates *aggregates);

#endif
