#include "tool/steps/replay_cost.h"

enum {
    CALL_NS = 4000,   /* to restore the op's arguments and settings */
    LAUNCH_NS = 6000, /* a GPU's op is timed by its kernels, and the host may not be ahead */
};

/* On the CPU, a dropped block is unmapped and mapped again, and a source is write-protected. */
#define RESULT_NS_PER_BYTE 0.05
#define SOURCE_NS_PER_BYTE 0.01

int64_t ebb_replay_cost_ns(const ebb_cycle *cycle, const ebb_dataflow *flow, uint32_t op) {
    int64_t own_ns = cycle->ops.at[op].duration_ns;
    if (!cycle->has_recipes)
        return own_ns;
    if (cycle->source == EBB_SOURCE_CUDA)
        return own_ns + CALL_NS + LAUNCH_NS;
    double mapping_ns = 0;
    EBB_EACH_OPERAND (operand, flow, op) {
        double bytes = (double)cycle->blocks.at[operand->block].size_bytes;
        if (operand->effect == EBB_READS)
            mapping_ns += SOURCE_NS_PER_BYTE * bytes;
        else if (operand->effect == EBB_CREATES && !operand->temporary)
            mapping_ns += RESULT_NS_PER_BYTE * bytes;
    }
    return own_ns + CALL_NS + (int64_t)mapping_ns;
}
