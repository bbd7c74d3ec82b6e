/* Where the device's memory went, in parts that add up. Figures are -1 when unknown. */
#ifndef EBB_TOOL_DIAGNOSIS_MEMORY_BREAKDOWN_H
#define EBB_TOOL_DIAGNOSIS_MEMORY_BREAKDOWN_H

#include "tool/trace/pool_cursor.h"

/* live + rounding + cached = reserved. */
typedef struct {
    int64_t live_bytes, rounding_bytes, cached_bytes, reserved_bytes;
    int64_t outside_bytes;
} ebb_ledger;

typedef struct {
    ebb_ledger start, end;
    ebb_ledger peak;    /* at the peak load */
    ebb_ledger fullest; /* at the highest load while most was reserved */
    int64_t peak_held_bytes;
    size_t changes[EBB_POOL_KINDS]; /* made in the trace */
} ebb_accounts;

ebb_ledger ebb_ledger_of(const ebb_pool *pool);
void ebb_accounts_make(const ebb_trace *trace, ebb_accounts *accounts);

#endif
