/* Matches two sequences of tokens in order, as diff matches lines. */
#ifndef EBB_TOOL_BATCHES_SEQUENCE_DIFF_H
#define EBB_TOOL_BATCHES_SEQUENCE_DIFF_H

#include "base/alloc.h"

#include <stdint.h>

typedef EBB_VEC(uint64_t) ebb_tokens;

/* Returns a new array, by token of `b`: the equal token of `a` that it matches, or EBB_NONE. The
 * matches are a longest common subsequence, unless the sequences differ in over a thousand
 * places. */
uint32_t *ebb_match_tokens(const ebb_tokens *a, const ebb_tokens *b);

#endif
