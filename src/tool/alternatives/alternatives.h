/* What a user would do without ebbtide, simulated from the same trace, and what ebbtide would cost
 * in the same memory. */
#ifndef EBB_TOOL_ALTERNATIVES_ALTERNATIVES_H
#define EBB_TOOL_ALTERNATIVES_ALTERNATIVES_H

#include "tool/planner/planner.h"

typedef enum {
    EBB_STOCK,
    EBB_EXPANDABLE,
    EBB_CHECKPOINTING,
    EBB_HALF_BATCH,
    EBB_ALTERNATIVE_KINDS
} ebb_alternative_kind;

typedef struct {
    ebb_alternative_kind kind;
    uint64_t load_bytes;
    uint64_t footprint_bytes; /* reserved by PyTorch on a GPU; the peak load on the CPU */
    double slowdown;          /* a fraction of the stock step */
    /* With one budget, whether it fits. Else whether it saves enough to be worth comparing. */
    bool contends;
    /* If it contends: ebbtide's, in the budget or else in this footprint. Infinite if no plan
     * fits. */
    double planned_slowdown;
    bool better; /* than ebbtide */
} ebb_alternative;

typedef struct {
    EBB_VEC(ebb_alternative) list; /* in the order of their kinds; empty without a backward pass */
    uint64_t budget_bytes;         /* 0 unless there is exactly one */
    size_t layers;                 /* that checkpointing recomputes in a pass */
    const char *why_no_checkpointing;
    bool has_batch_norm; /* so half the batch trains differently, and is never the better choice */
    bool timed_out;      /* the planner did */
} ebb_alternatives;

/* Without a single budget, this runs the planner again for each alternative that contends. */
ebb_status ebb_alternatives_find(const ebb_analyzed_trace *analyzed,
                                 const ebb_planner_config *config, const ebb_comparison *comparison,
                                 ebb_alternatives *alternatives, ebb_error *err);
void ebb_alternatives_free(ebb_alternatives *alternatives);

/* Whether ebbtide was planned in this alternative's footprint. */
static inline bool ebb_has_own_plan(const ebb_alternatives *all, const ebb_alternative *a) {
    return a->contends && !all->budget_bytes && a->kind != EBB_EXPANDABLE;
}

/* NULL if that kind was not simulated. */
const ebb_alternative *ebb_alternative_of(const ebb_alternatives *alternatives,
                                          ebb_alternative_kind kind);

#endif
