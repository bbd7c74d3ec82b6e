/* Small random changes to a draft that keep its load within a limit, aimed at its stalls. */
#ifndef EBB_TOOL_EVICT_SEARCH_MOVES_H
#define EBB_TOOL_EVICT_SEARCH_MOVES_H

#include "tool/evict/search/copy_scheduler.h"

/* A stall, in terms that outlast the timetable. */
typedef struct {
    ebb_way way;
    uint32_t op;     /* where room would ease it */
    uint32_t ahead;  /* the gap of a copy that is at or near the head of its queue */
    uint32_t gap;    /* the one waited for */
    uint32_t rival;  /* the gap of a copy in that takes room from it, or holds it up; or EBB_NONE */
    double until_ns; /* the stalls up to and including this one */
} ebb_hitch;

typedef struct {
    ebb_trip trip;
    bool added;
} ebb_edit;

/* All zeros but for the first three. */
typedef struct {
    ebb_draft *draft; /* borrowed */
    int64_t limit_bytes;
    uint64_t random;
    EBB_VEC(ebb_hitch) hitches;
    EBB_VEC(ebb_edit) edits; /* of the last move */
    int64_t limit_before_bytes;
    EBB_VEC(uint32_t) open;
} ebb_mover;

void ebb_mover_free(ebb_mover *mover);

/* Takes note of the stalls of the draft as it stands. */
void ebb_mover_study(ebb_mover *mover, const ebb_timetable *table);

/* Adds trips until the load is within the limit. Returns false if a few hundred will not do. */
bool ebb_mend(ebb_mover *mover);

/* The draft must have trips. Returns false for a move that came to nothing, and must be undone. */
bool ebb_move(ebb_mover *mover);
bool ebb_move_limit(ebb_mover *mover, int64_t limit_bytes);
void ebb_undo(ebb_mover *mover);

#endif
