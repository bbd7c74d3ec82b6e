/* Random programs that behave like training, which can be traced, or run on the runtime. They have
 * weights, optimizer state born in the first step, activations, workspaces, gradients that cross
 * the boundary, and batches that outlive a step. */
#ifndef EBB_TESTS_RANDOM_PROGRAM_H
#define EBB_TESTS_RANDOM_PROGRAM_H

#include "tool/planner/planner.h"

enum { MAX_VARIABLES = 128, MAX_OPERANDS = 4 };

typedef struct {
    enum {
        BIND,      /* allocates, and only then frees what the variable held */
        BIND_ONCE, /* does nothing if the variable is bound */
        DROP,
        BEGIN,
        END
    } what;
    uint32_t variables[MAX_OPERANDS]; /* EBB_NONE ends them */
    uint64_t size_bytes;
    const char *name;
    int64_t duration_ns;
} instruction;

typedef struct {
    EBB_VEC(instruction) step;
    bool marked;
} program;

program program_make(uint64_t seed, bool marked);

/* Unlike training: blocks come and go at random, in ops and between them, and some are never used.
 */
program program_make_irregular(uint64_t seed);

/* Many small weights, states and gradients beside one large table, so that they form groups.
 * They can be swapped only with pages of this size. */
enum { SMALL_LAYERS_PAGE_BYTES = 4096 };
program program_make_small_layers(uint64_t seed);

/* The same, but each small block is exactly one of these larger pages. */
enum { ONE_PAGE_LAYERS_PAGE_BYTES = 4 * SMALL_LAYERS_PAGE_BYTES };
program program_make_one_page_layers(uint64_t seed);

/* Traces `steps` steps, as if recorded on the host, and analyzes the trace. */
void program_analyze(const program *p, int steps, ebb_analyzed_trace *analyzed);

/* Makes the cycle of a marked program flexible. With an odd seed, some blocks' sizes vary apart. */
void make_flexible(ebb_cycle *cycle, uint64_t seed);

/* Makes every other use a read, which shows the weights, so that a fixed plan can become flexible.
 */
void make_some_uses_reads(ebb_cycle *cycle);

/* A configuration for one budget, on a link whose directions slow each other. No search times out.
 */
ebb_planner_config config_at(const uint64_t *budget_bytes, const char *swap, bool winner_only);
void compare(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
             ebb_comparison *comparison);

/* Compares strategies (all, with NULL) at one budget. */
void compare_at(const ebb_analyzed_trace *analyzed, uint64_t budget_bytes, const char *swap,
                bool winner_only, ebb_comparison *comparison);

#endif
