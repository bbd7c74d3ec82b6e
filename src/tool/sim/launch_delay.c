#include "tool/sim/launch_delay.h"

/* For each op that has work, by the copy's direction. Measured on an H100. */
static const double delay_ns[] = {[EBB_OUT] = 2000, [EBB_IN] = 4000};

double ebb_launch_delay_ns_per_byte(const ebb_cycle *cycle, const ebb_link *link) {
    if (cycle->source != EBB_SOURCE_CUDA || !cycle->step_ns)
        return 0;
    size_t launching = 0;
    EBB_EACH (op, cycle->ops)
        launching += op->duration_ns > 0;
    double ops_per_s = (double)launching * 1e9 / (double)cycle->step_ns, ns = 0;
    for (int direction = EBB_OUT; direction <= EBB_IN; direction++)
        if (link->bytes_per_s[direction])
            ns += delay_ns[direction] * ops_per_s / (double)link->bytes_per_s[direction];
    return ns;
}
