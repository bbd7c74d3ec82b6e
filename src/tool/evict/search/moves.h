/* The annealer's moves: small random changes to a solution that keep its load within a limit. Most
 * are aimed at one of its stalls. The last move can be undone. */
#ifndef EBB_TOOL_EVICT_SEARCH_MOVES_H
#define EBB_TOOL_EVICT_SEARCH_MOVES_H

#include "tool/evict/search/copy_scheduler.h"

/* A stall, described by intervals so that it stays valid when the scheduler runs again. */
typedef struct {
    ebb_direction direction;
    uint32_t op;          /* where more free memory would shorten it */
    uint32_t ahead;       /* the interval of a copy at or ahead of the awaited one in its queue */
    uint32_t interval;    /* the interval of the awaited copy */
    uint32_t competitor;  /* a copy in that takes its memory or delays it; or EBB_NONE */
    double cumulative_ns; /* cumulative stall time, including this one */
} ebb_stall_cause;

typedef struct {
    ebb_eviction eviction;
    bool added;
} ebb_edit;

/* Set the first three fields and zero the rest. */
typedef struct {
    ebb_solution *solution; /* borrowed */
    int64_t limit_bytes;
    uint64_t random;
    EBB_VEC(ebb_stall_cause) causes;
    EBB_VEC(ebb_edit) edits; /* of the last move */
    int64_t limit_before_bytes;
    EBB_VEC(uint32_t) open;
} ebb_move_state;

void ebb_move_state_free(ebb_move_state *moves);

/* Records the current solution's stalls, for later moves to aim at. */
void ebb_move_note_stalls(ebb_move_state *moves, const ebb_copy_scheduler *scheduler);

/* Adds evictions until the load is within the limit. Returns false if a few hundred are not
 * enough. */
bool ebb_move_repair(ebb_move_state *moves);

/* A random move needs a solution with evictions. Both return false if the move failed, and it must
 * then be undone. */
bool ebb_move_random(ebb_move_state *moves);
bool ebb_move_limit(ebb_move_state *moves, int64_t limit_bytes);
void ebb_move_undo(ebb_move_state *moves);

#endif
