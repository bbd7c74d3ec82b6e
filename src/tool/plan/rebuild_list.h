/* A plan's recomputation as lists of what it adds to the program's step, which is how the search
 * decides it and how files state it. docs/formats.md gives the meaning. */
#ifndef EBB_TOOL_PLAN_REBUILD_LIST_H
#define EBB_TOOL_PLAN_REBUILD_LIST_H

#include "tool/plan/rebuilds.h"

/* Only `repeats` counts the program's own ops. Every other op number includes the replays. */
typedef struct {
    uint32_t op, repeats;
    int64_t duration_ns;
} ebb_listed_replay;

/* These are numbered after the program's blocks. */
typedef struct {
    uint32_t label;         /* in the list's names */
    uint32_t original;      /* the program's block that it stands for */
    uint32_t dropped_after; /* the op after which that block is dropped; EBB_NONE for scratch */
} ebb_added_block;

typedef struct {
    uint32_t op, block;
} ebb_replay_use;

typedef struct {
    ebb_names names;
    EBB_VEC(ebb_listed_replay) replays; /* in order */
    EBB_VEC(ebb_added_block) blocks;
    EBB_VEC(ebb_replay_use) uses;
} ebb_rebuild_list;

/* Writes out the longer step, which borrows the original. Fails if the list describes no step;
 * whether that step is correct is for ebb_plan_validate to say. */
ebb_status ebb_rebuilds_make(const ebb_cycle *original, const ebb_rebuild_list *list,
                             ebb_rebuilds **made, ebb_error *err);

/* The reverse. Its uses are in order of op. */
ebb_rebuild_list ebb_rebuild_list_of(const ebb_rebuilds *rebuilds);
void ebb_rebuild_list_free(ebb_rebuild_list *list);

#endif
