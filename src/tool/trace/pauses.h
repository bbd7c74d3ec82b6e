/* When the recorder was paused. A pause holds none of the program's ops, accesses or marks. At its
 * end come the frees of the older blocks that died in it, and the births of the blocks that outlive
 * it, so every block is whole; but a step that it touches is not. */
#ifndef EBB_TOOL_TRACE_PAUSES_H
#define EBB_TOOL_TRACE_PAUSES_H

#include "base/alloc.h"
#include "base/hash_map.h"

#include <stdbool.h>

typedef struct {
    int64_t begin_ns, end_ns; /* the end is -1 if the recording ended in it */
    uint32_t begin, end;      /* how many events came before each */
    uint64_t steps;           /* marks that went by */
    uint64_t steps_so_far;    /* the same, with those of earlier pauses */
} ebb_pause;

/* So many blocks of a size lived and died in a pause, after the earlier blocks of that size and
 * before any from `block` on. The runtime knows a lasting block by that count. */
typedef struct {
    uint32_t block;
    uint64_t size_bytes, count;
} ebb_paused_allocations;

/* All zeros is none. Both lists are in order. */
typedef struct {
    EBB_VEC(ebb_pause) list;
    EBB_VEC(ebb_paused_allocations) allocations;
} ebb_pauses;

void ebb_pauses_add(ebb_pauses *pauses, ebb_pause pause); /* fills in steps_so_far */
void ebb_pauses_free(ebb_pauses *pauses);

/* Whether something was missed after event `begin` - 1 and before event `end` - 1. */
bool ebb_is_paused_in(const ebb_pauses *pauses, size_t begin, size_t end);

/* The marks that went by in the pauses before an event. */
uint64_t ebb_skipped_steps(const ebb_pauses *pauses, size_t event);

/* Adds to `made`, which counts blocks by size, the unseen ones before a block. `next` starts at 0,
 * and blocks are asked for in order. */
void ebb_count_paused_allocations(const ebb_pauses *pauses, uint32_t block, size_t *next,
                                  ebb_map *made);

/* The pauses of a trace that is made of these events of another. */
void ebb_pauses_for_subtrace(const ebb_pauses *whole, const uint32_t *sources, size_t count,
                             ebb_pauses *cut);

#endif
