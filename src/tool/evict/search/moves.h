/* Small random changes to a draft that keep its load within a limit, aimed at its stalls. */
#ifndef EBB_TOOL_EVICT_SEARCH_MOVES_H
#define EBB_TOOL_EVICT_SEARCH_MOVES_H

#include "tool/evict/search/copy_scheduler.h"

/* A stall, in terms that outlast the timetable. */
typedef struct {
    ebb_direction way;
    uint32_t op;     /* where room would ease it */
    uint32_t ahead;  /* the gap of a copy that is at or near the head of its queue */
    uint32_t gap;    /* the one waited for */
    uint32_t rival;  /* the gap of a copy in that takes room from it, or holds it up; or EBB_NONE */
    double until_ns; /* the stalls up to and including this one */
} ebb_stall_cause;

typedef struct {
    ebb_eviction trip;
    bool added;
} ebb_edit;

/* All zeros but for the first three. */
typedef struct {
    ebb_solution *draft; /* borrowed */
    int64_t limit_bytes;
    uint64_t random;
    EBB_VEC(ebb_stall_cause) hitches;
    EBB_VEC(ebb_edit) edits; /* of the last move */
    int64_t limit_before_bytes;
    EBB_VEC(uint32_t) open;
} ebb_move_state;

void ebb_move_state_free(ebb_move_state *mover);

/* Takes note of the stalls of the draft as it stands. */
void ebb_move_note_stalls(ebb_move_state *mover, const ebb_copy_scheduler *table);

/* Adds trips until the load is within the limit. Returns false if a few hundred will not do. */
bool ebb_move_repair(ebb_move_state *mover);

/* The draft must have trips. Returns false for a move that came to nothing, and must be undone. */
bool ebb_move_random(ebb_move_state *mover);
bool ebb_move_limit(ebb_move_state *mover, int64_t limit_bytes);
void ebb_move_undo(ebb_move_state *mover);

#endif
