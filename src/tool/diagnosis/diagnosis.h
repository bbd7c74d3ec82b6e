/* Diagnoses why a program needed as much memory as it did: live tensors, fragmentation, a leak,
 * memory outside the allocator or cached for others, a limit, or one huge request. Figures are -1
 * when the input does not give them. */
#ifndef EBB_TOOL_DIAGNOSIS_DIAGNOSIS_H
#define EBB_TOOL_DIAGNOSIS_DIAGNOSIS_H

#include "tool/diagnosis/memory_growth.h"
#include "tool/diagnosis/out_of_memory.h"
#include "tool/diagnosis/tensor_roles.h"

typedef enum {
    EBB_CAUSE_NONE, /* the trace has no allocations */
    EBB_CAUSE_LIVE,
    EBB_CAUSE_FRAGMENTATION,
    EBB_CAUSE_LEAK,
    EBB_CAUSE_OUTSIDE,      /* memory outside the pool */
    EBB_CAUSE_LIMIT,        /* the device had room, but the process was not allowed it */
    EBB_CAUSE_PRIVATE_POOL, /* most of what was cached belongs to another pool */
    EBB_CAUSE_STREAMS,      /* or to other streams */
    EBB_CAUSE_REQUEST,      /* it ended at a request for more than all the memory there was */
    EBB_CAUSES
} ebb_cause;

extern const char *const ebb_cause_names[EBB_CAUSES];

typedef struct {
    ebb_cause cause;
    ebb_memory_summary memory;
    ebb_oom oom;
    /* With no failure: at the most reserved, for the busiest stream, if much is cached then. */
    ebb_free_memory free;
    ebb_growth growth;
    ebb_role_classifier roles;
} ebb_diagnosis;

/* Who owns the cached bytes: at the failure, or else at the most reserved. */
static inline const ebb_free_memory *ebb_cached_memory(const ebb_diagnosis *diagnosis) {
    return diagnosis->oom.change ? &diagnosis->oom.free : &diagnosis->free;
}

/* The diagnosis borrows the trace. */
void ebb_diagnose(const ebb_trace *trace, const ebb_steps *steps, ebb_diagnosis *diagnosis);
void ebb_diagnosis_free(ebb_diagnosis *diagnosis);

#endif
