/* The GPU part of a trace's profile: kernel, copy and stream times, and memory outside the
 * allocator. */
#ifndef EBB_TOOL_REPORT_PROFILE_GPU_PROFILE_H
#define EBB_TOOL_REPORT_PROFILE_GPU_PROFILE_H

#include "tool/report/output/document.h"
#include "tool/report/output/json_writer.h"
#include "tool/report/profile/totals_by_key.h"
#include "tool/trace/trace.h"

/* Over the whole recording. Figures are -1 when unknown. */
typedef struct {
    const ebb_trace *trace;
    ebb_totals work[EBB_WORK_KINDS], streams, ranges, sites;
    ebb_total collectives; /* NCCL's kernels */
    int64_t kernel_count;
    int64_t pool_bytes, driver_bytes, outside_bytes; /* the maximum of each */
} ebb_gpu_profile;

/* Accepts any trace. */
void ebb_gpu_profile_make(const ebb_trace *trace, size_t rows, ebb_gpu_profile *profile);
void ebb_gpu_profile_free(ebb_gpu_profile *profile);

void ebb_add_gpu_facts(const ebb_gpu_profile *profile, ebb_facts *facts);
void ebb_gpu_json(const ebb_gpu_profile *profile, yajl_gen json); /* the key "gpu" */

#endif
