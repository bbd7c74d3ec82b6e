/* Runs a program on the runtime. Each op checks that its blocks hold what was last written to them
 * and writes something new, so any lost, stale or shared byte fails the test. */
#ifndef EBB_TESTS_CHECKED_RUNNER_H
#define EBB_TESTS_CHECKED_RUNNER_H

#include "lib/runtime/runtime.h"
#include "random_program.h"

typedef struct {
    unsigned char *bytes;
    uint64_t size_bytes, version;
} variable;

typedef struct {
    ebb_runtime runtime;
    ebb_run_stats stats;
    variable variables[MAX_VARIABLES];
    ebb_open_op op, other_op; /* the second is another thread's */
    uint32_t operands[MAX_OPERANDS], other_variable;
    uint64_t random, versions;
    uint32_t deviate_one_in; /* instructions; 0 for never */
    uint32_t shrink;         /* divides the sizes of all but the persistent blocks, if not 0 */
    bool hidden;             /* also uses blocks without naming them */
    bool every_byte;         /* is checked, and not a few in each page; set it first */
    bool may_run_out;
    uint64_t outgrown_steps; /* marked steps that outgrew their plan and still ended on it */
} checked_runner;

void runner_open(checked_runner *p, ebb_backend *backend, const ebb_compiled_plan *compiled,
                 uint64_t budget_bytes, uint64_t seed);
void runner_run(checked_runner *p, const program *code, int steps);

/* Checks and frees every block, and checks that nothing is left. */
void runner_close(checked_runner *p);

#endif
