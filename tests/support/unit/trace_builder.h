/* Builds small traces from a short text notation, for unit tests. */
#ifndef EBB_TESTS_TRACE_BUILDER_H
#define EBB_TESTS_TRACE_BUILDER_H

#include "tool/planner/planner.h"

/* One MiB a millisecond, so a block's size is its copy's length in ops. */
#define RATE (1000 * EBB_MIB)
extern const ebb_link simple_link;

/* Builds and analyzes `setup`, and then `step` repeated. In the text:
 *   a3     binds a to a new block of 3 MiB, and then frees what a held
 *   -a     frees a
 *   ~a     forgets a without freeing it
 *   (ab)   is an op of 1 ms that uses a and b
 *   ([x]a) is one named x
 *   (^a)   is one that writes to a
 *   (%a)   is one that changes a as a side effect
 *   (@a)   is one that does not name a, and has it among a launch's arguments
 *   (a+)   is one that offers a recipe, which makes this a trace with recipes
 *   (?a)   is one in whose arguments a word points into a, and may be stale
 *   !a     marks a as used by a graph, so it cannot be swapped
 *   &a     marks a as escaped
 *   |      marks a step */
void build_trace(const char *setup, const char *step, int repeats, ebb_analyzed_trace *analyzed);

/* The same as a GPU's recording, with `ending` after the last step. */
void build_gpu_trace(const char *setup, const char *step, int repeats, const char *ending,
                     ebb_analyzed_trace *analyzed);

/* One step with up to 26 blocks of 1 to 4 MiB, some persistent, some idle at birth or never used.
 */
void build_random_trace(uint64_t *random, uint32_t blocks, uint32_t ops,
                        ebb_analyzed_trace *analyzed);

/* Gives about one op in `one_in` a copy from or to the device, of a few bytes or up to 2 MiB. */
void add_copies_at_random(uint64_t *random, uint32_t one_in, ebb_cycle *cycle);

/* The cycle's only block of this many MiB. */
uint32_t block_of(const ebb_cycle *cycle, uint64_t mebibytes);

#endif
