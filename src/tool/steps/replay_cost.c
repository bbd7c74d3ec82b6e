#include "tool/steps/replay_cost.h"

#include <math.h>

enum {
    CALL_NS = 4000,   /* to restore the op's arguments and settings */
    LAUNCH_NS = 6000, /* a GPU's op is timed by its kernels, and the host may not be ahead */
    LINEAGE_NS =
        3000, /* for each op of a flexible plan on the CPU: to defer signals and guard it */
    MIN_PROTECTED_BYTES = 4096,
};

typedef struct {
    double ns, ns_per_byte;
} mapping_cost;

/* On the CPU, each block that a replayed op uses is write-protected for a while, and a dropped one
 * is also unmapped and mapped again. These were measured on a virtual machine. */
static const mapping_cost protecting = {7000, 0.035}, dropping = {45000, 0.06};

/* Any result that is large enough is charged as if it were dropped. */
static double mapping_ns(const ebb_cycle *cycle, const ebb_operand *operand) {
    const ebb_cycle_block *block = &cycle->blocks.at[operand->block];
    if (operand->temporary || operand->effect == EBB_SKIPPED_WRITE ||
        block->size_bytes < MIN_PROTECTED_BYTES)
        return 0;
    mapping_cost cost = operand->effect == EBB_CREATES && ebb_is_large_enough_to_drop(cycle, block)
                            ? dropping
                            : protecting;
    return cost.ns + cost.ns_per_byte * (double)block->size_bytes;
}

int64_t ebb_replay_cost_ns(const ebb_cycle *cycle, const ebb_dataflow *flow, uint32_t op) {
    int64_t own_ns = cycle->ops.at[op].duration_ns;
    if (!cycle->has_recipes)
        return own_ns;
    if (cycle->source == EBB_SOURCE_CUDA)
        return own_ns + CALL_NS + LAUNCH_NS;
    double added_ns = CALL_NS;
    EBB_EACH_OPERAND (operand, flow, op)
        added_ns += mapping_ns(cycle, operand);
    return own_ns + (int64_t)fmin(added_ns, 0x1p60);
}

int64_t ebb_lineage_cost_ns(const ebb_cycle *cycle) {
    return ebb_shares_copies(cycle) && cycle->has_recipes ? LINEAGE_NS * (int64_t)cycle->ops.count
                                                          : 0;
}
