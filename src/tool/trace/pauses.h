/* The intervals in which recording was paused. A pause contains no ops, accesses or step marks. Its
 * net allocations and frees are recorded at its end, so every block's lifetime is complete, but a
 * step that overlaps a pause is not. */
#ifndef EBB_TOOL_TRACE_PAUSES_H
#define EBB_TOOL_TRACE_PAUSES_H

#include "base/alloc.h"
#include "base/hash_map.h"

#include <stdbool.h>

typedef struct {
    int64_t begin_ns, end_ns; /* the end is -1 if the recording ended in it */
    uint32_t begin, end;      /* how many events came before each */
    uint64_t steps;           /* step marks skipped in it */
    uint64_t steps_so_far;    /* the same, including earlier pauses */
} ebb_pause;

/* `count` blocks of one size were allocated and freed within a pause, before block number `block`.
 * They must be counted, because the runtime identifies a persistent block by how many blocks of its
 * size came before it. */
typedef struct {
    uint32_t block;
    uint64_t size_bytes, count;
} ebb_paused_allocations;

/* All zeros is empty. Both lists are in order. */
typedef struct {
    EBB_VEC(ebb_pause) list;
    EBB_VEC(ebb_paused_allocations) allocations;
} ebb_pauses;

void ebb_pauses_add(ebb_pauses *pauses, ebb_pause pause); /* fills in steps_so_far */
void ebb_pauses_free(ebb_pauses *pauses);

/* Whether something was missed after event `begin` - 1 and before event `end` - 1. */
bool ebb_is_paused_in(const ebb_pauses *pauses, size_t begin, size_t end);

/* The number of step marks skipped by the pauses before an event. */
uint64_t ebb_skipped_steps(const ebb_pauses *pauses, size_t event);

/* Adds the paused allocations that precede `block` to `counts`, a map from size to number of
 * blocks. `*next` starts at 0, and blocks must be passed in order. */
void ebb_count_paused_allocations(const ebb_pauses *pauses, uint32_t block, size_t *next,
                                  ebb_map *counts);

/* Maps the pauses onto a subtrace. `sources` gives each of its events' index in the whole trace. */
void ebb_pauses_for_subtrace(const ebb_pauses *whole, const uint32_t *sources, size_t count,
                             ebb_pauses *mapped);

#endif
