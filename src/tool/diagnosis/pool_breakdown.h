/* Splits the device's memory into live, rounding, cached and outside bytes, at key points of a
 * trace. Figures are -1 when unknown. */
#ifndef EBB_TOOL_DIAGNOSIS_POOL_BREAKDOWN_H
#define EBB_TOOL_DIAGNOSIS_POOL_BREAKDOWN_H

#include "tool/trace/pool_cursor.h"

/* live + rounding + cached = reserved. */
typedef struct {
    int64_t live_bytes, rounding_bytes, cached_bytes, reserved_bytes;
    int64_t outside_bytes;
} ebb_memory_breakdown;

typedef struct {
    ebb_memory_breakdown start, end;
    ebb_memory_breakdown peak;          /* at the peak load */
    ebb_memory_breakdown most_reserved; /* at the highest load while most was reserved */
    size_t most_reserved_position;      /* how many events and changes came before that */
    int64_t peak_held_bytes;
    size_t changes[EBB_POOL_KINDS]; /* counts, excluding the initial state */
} ebb_memory_summary;

ebb_memory_breakdown ebb_memory_breakdown_at(const ebb_pool_cursor *pool);
void ebb_memory_summary_make(const ebb_trace *trace, ebb_memory_summary *memory);

#endif
