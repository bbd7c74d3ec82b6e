/* Splits a job that one cycle cannot describe into parts, each with its own cycle. A part is either
 * a kind of worker (a thread that runs its own training steps) or a variant of the usual step, such
 * as evaluation. */
#ifndef EBB_TOOL_STEPS_STEP_AND_WORKER_KINDS_H
#define EBB_TOOL_STEPS_STEP_AND_WORKER_KINDS_H

#include "protocol/limits.h"
#include "tool/steps/cycle.h"
#include "tool/steps/subtrace.h"

typedef struct {
    ebb_subtrace subtrace; /* one representative worker's events; empty for a variant */
    ebb_steps steps;       /* in the subtrace if there is one, else in the whole trace */
    ebb_cycle_usage usage;
} ebb_part;

typedef struct {
    EBB_VEC(ebb_part) list; /* worker kinds, largest first; or else step variants */
    uint64_t shared_bytes;  /* with workers, the peak of the blocks that no worker owns */
} ebb_parts;

/* `steps` are those of the whole trace. If there are workers, they become the first worker's. */
void ebb_parts_find(const ebb_trace *trace, ebb_steps *steps, ebb_parts *parts);
void ebb_parts_free(ebb_parts *parts);

/* The two searches behind ebb_parts_find. Each leaves `parts` empty if it finds nothing. */
void ebb_find_worker_threads(const ebb_trace *trace, const ebb_steps *steps, ebb_parts *parts);
void ebb_find_step_variants(const ebb_trace *trace, const ebb_steps *steps, ebb_parts *parts);

void ebb_part_build_cycle(const ebb_trace *trace, const ebb_part *part, ebb_cycle *cycle);
void ebb_part_free(ebb_part *part);

static inline bool ebb_has_workers(const ebb_parts *parts) {
    return parts->list.count && parts->list.at->usage.workers;
}

/* A worker's block that another thread takes over is planned as EBB_LIFE_LEAKED, but is no leak. */
static inline bool ebb_is_passed_to_other_thread(const ebb_cycle *cycle,
                                                 const ebb_cycle_block *block) {
    return cycle->usage.workers && block->life == EBB_LIFE_LEAKED && block->unswappable;
}

static inline const ebb_trace *ebb_part_trace(const ebb_trace *trace, const ebb_part *part) {
    return part->usage.workers ? &part->subtrace.trace : trace;
}

#endif
