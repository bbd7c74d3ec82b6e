/* An allocation that failed because its op does not fit in the budget: what the program's error, a
 * run's closing lines and a recording say about it. */
#ifndef EBB_PROTOCOL_BUDGET_FAILURE_H
#define EBB_PROTOCOL_BUDGET_FAILURE_H

#include "base/error.h"
#include "base/numbers.h"
#include "base/units.h"

/* All zeros is none. */
typedef struct {
    uint64_t request_bytes;
    uint64_t need_bytes; /* the request, and the blocks that its op had named or allocated so far */
    uint64_t budget_bytes, suggested_bytes;
    char op[EBB_NAME_BYTES + 1]; /* "" outside an op */
} ebb_budget_failure;

/* A sentence without its full stop, which names the op, its need and the budget to try. */
ebb_error ebb_budget_failure_text(const ebb_budget_failure *failure);

/* The suggested budget as --budget takes it, such as "96MiB". */
ebb_text ebb_suggested_budget_text(const ebb_budget_failure *failure);

#endif
