#include "planner/baselines.h"

uint64_t *ebb_baseline_bytes(const ebb_allocator *model, const ebb_trace *trace,
                             const ebb_request *request) {
    uint64_t *bytes = EBB_NEW(uint64_t, request->budget_count);
    for (size_t i = 0; i < request->budget_count; i++)
        bytes[i] = i ? bytes[0] : model->footprint_bytes(trace);
    return bytes;
}
