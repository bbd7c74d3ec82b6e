/* Seeded programs of a forward and a backward pass whose ops have recipes. They can be traced, or
 * run by replaying_runner.h. */
#ifndef EBB_TESTS_REPLAYABLE_PROGRAM_H
#define EBB_TESTS_REPLAYABLE_PROGRAM_H

#include "tool/planner/planner.h"

enum { TENSORS = 160, PERSISTENT_TENSORS = 6, MAX_SOURCES = 3, MAX_RESULTS = 2, TEST_PAGE = 4096 };

/* An op on numbered tensors, of which any may be EBB_NONE. With no name, it frees `updated`. */
typedef struct {
    const char *name;
    uint32_t sources[MAX_SOURCES], results[MAX_RESULTS], updated, side_effect;
    uint64_t result_bytes[MAX_RESULTS], temporary_bytes;
    int64_t duration_ns;
    bool replayable;
    bool preallocates; /* its results, before it begins */
} tensor_op;

typedef struct {
    EBB_VEC(tensor_op) step;
    uint64_t persistent_bytes[PERSISTENT_TENSORS];
    bool marked;
} replayable_program;

tensor_op op_on_nothing(const char *name);

/* It has skip connections, temporaries, ops with two results or none of their own, in-place chains,
 * shared statistics and ops with no recipe. A tensor may live into the next step. */
replayable_program replayable_program_make(uint64_t seed, bool marked);

/* Traces some steps, as if recorded on the host, and analyzes the trace. */
void replayable_program_analyze(const replayable_program *code, ebb_analyzed_trace *analyzed);

#endif
