/* Runs a program with recipes on the runtime, as a session does. Each op computes its results from
 * the bytes that it finds, and every block that the program uses is compared with a model, so any
 * wrong rebuild fails the test. It can stray from its program in seeded ways. */
#ifndef EBB_TESTS_REPLAYING_RUNNER_H
#define EBB_TESTS_REPLAYING_RUNNER_H

#include "lib/recompute/state.h"
#include "replayable_program.h"

typedef struct {
    uint64_t *words; /* NULL if it is not allocated */
    uint64_t size_bytes;
    uint64_t contents; /* a number from which all its words follow */
    bool exposed;      /* it is written without notice */
} tensor;

typedef enum { RECIPES_WORK, RECIPES_DIFFER, RECIPES_FAIL } recipe_quality;

typedef struct {
    ebb_runtime runtime;
    ebb_run_stats stats;
    ebb_recompute recompute;
    tensor tensors[TENSORS];
    ebb_open_op op, interrupted_op;
    ebb_open_op other_op;  /* another thread's */
    uint32_t other_tensor; /* which that reads */
    const tensor_op *running;
    uint32_t hook_tensor; /* which a hook uses inside that op; or 0 */
    uint64_t random;
    size_t live_recipes, live_copies;

    /* The caller may set these between runs. */
    uint32_t stray_one_in; /* ops; 0 for never */
    uint32_t shrink;       /* divides the sizes of results, if not 0 */
    uint32_t grow_one_in;  /* results get a random size, up to three times their own; 0 for never */
    recipe_quality quality;
} replaying_runner;

void replaying_open(replaying_runner *p, const replayable_program *code, ebb_backend *backend,
                    const ebb_compiled_plan *compiled, uint64_t seed);
void replaying_run(replaying_runner *p, const replayable_program *code, int steps);

/* Stands in for a new plan, after straying so often that an op is banned. */
void replaying_lift_bans(replaying_runner *p);

/* Checks and frees every block, and checks that nothing is left. */
void replaying_close(replaying_runner *p);

#endif
