/* Predicts when a block will next be used, from the ops that ran before.
 *
 * Each op is matched with an earlier one: its counterpart in the previous step or, without step
 * marks, the op that followed the same names. The op's k-th block is then expected to stay idle for
 * as many ops as that op's k-th block did. Sizes and addresses play no part, so shapes may change.
 * Time is counted in ops, from 1. All zeros is an empty history. */
#ifndef EBB_LIB_RUNTIME_USE_HISTORY_H
#define EBB_LIB_RUNTIME_USE_HISTORY_H

#include <stdbool.h>
#include <stdint.h>

enum { EBB_CONTEXT_LENGTHS = 5 };

typedef struct {
    struct ebb_past_ops *past; /* the latest ops and uses */
    uint64_t now, use_count;
    uint64_t counterpart, expected; /* of this op and of the next; or 0 */
    uint64_t step_began;            /* the first op since the last mark, or 0 */
    uint64_t whole_step_began;      /* of the last step that had all its ops noted, or 0 */
    bool step_is_partial;
    uint32_t matches, mismatches;           /* in a row; and since the last long run of matches */
    uint64_t contexts[EBB_CONTEXT_LENGTHS]; /* hashes of the latest names */
} ebb_use_history;

/* One use of a block. All zeros is none. */
typedef struct {
    uint64_t at, number;
} ebb_past_use;

void ebb_history_free(ebb_use_history *history);

void ebb_history_note_op(ebb_use_history *history, uint64_t name_hash);
void ebb_history_note_step(ebb_use_history *history);

/* This many of the step's ops have run without being noted. */
void ebb_history_resume(ebb_use_history *history, uint64_t ops_into_step);

/* The latest op uses a block for the first time. Updates the block's last use, and returns the time
 * of its next use or free, or 0 if that is unknown. */
uint64_t ebb_history_note_use(ebb_use_history *history, ebb_past_use *last);
void ebb_history_note_free(ebb_use_history *history, ebb_past_use last);

/* The latest op allocates these bytes, or if negative frees them. */
void ebb_history_note_load(ebb_use_history *history, int64_t change_bytes);

typedef struct {
    uint64_t ops;          /* after the latest */
    uint64_t growth_bytes; /* the most by which the load rises above what it is now */
} ebb_outlook;

/* Predicts the latest op and those after it, until there are `most_ops` or they have allocated
 * `most_bytes`. All zeros if the latest has no counterpart. */
ebb_outlook ebb_history_look_ahead(const ebb_use_history *history, uint64_t most_ops,
                                   uint64_t most_bytes);

#endif
