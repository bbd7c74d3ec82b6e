#include "tool/planner/planner.h"

#include "base/progress.h"
#include "tool/allocators/registry.h"
#include "tool/diagnosis/out_of_memory.h"

static char *find_why_no_swaps(const ebb_analyzed_trace *study) {
    const ebb_trace *trace = &study->trace;
    if (ebb_trace_missing_data(trace))
        return ebb_format("the recording has a gap: %s", ebb_trace_missing_data(trace));
    if (!trace->counts[EBB_EVENT_READ] && !trace->counts[EBB_EVENT_WRITE] && !trace->gpu.hits.count)
        return ebb_format("the trace has no accesses");
    if (!study->cycle.ops.count || !study->cycle.page_bytes)
        return ebb_format("its step has no ops");
    EBB_EACH (block, study->cycle.blocks)
        if (ebb_is_swappable(&study->cycle, block) && block->use_count && !block->scanned)
            return NULL;
    return study->scanned_bytes ? ebb_format("its blocks " EBB_SCANNED_ADVICE) : NULL;
}

void ebb_analyzed_trace_init(ebb_analyzed_trace *study) {
    ebb_progress_begin("finding steps");
    ebb_steps_find(&study->trace, &study->steps);
    ebb_parts_find(&study->trace, &study->steps, &study->parts);
    if (ebb_has_workers(&study->parts))
        ebb_part_build_cycle(&study->trace, study->parts.list.at, &study->cycle);
    else
        ebb_cycle_build(&study->trace, &study->steps, &study->cycle);
    study->cycle.swap_scanned = study->swap_scanned;
    if (ebb_is_recording(study->cycle.source) && !ebb_has_workers(&study->parts))
        study->cycle.max_footprint_bytes =
            ebb_allocator_torch_expandable.footprint_bytes(&study->trace, 0);
    study->scanned_bytes = 0;
    EBB_EACH (block, study->cycle.blocks)
        if (block->scanned && !study->swap_scanned && ebb_is_swappable(&study->cycle, block))
            study->scanned_bytes += block->size_bytes;
    study->why_no_swaps = find_why_no_swaps(study);
    ebb_oom failure;
    ebb_oom_analyze(&study->trace, &failure);
    study->oom_need_bytes = failure.fatal ? (uint64_t)failure.need_bytes : 0;
    free(failure.holders.at);
    ebb_progress_end();
}

void ebb_analyzed_trace_free(ebb_analyzed_trace *study) {
    ebb_cycle_free(&study->cycle);
    ebb_steps_free(&study->steps);
    ebb_parts_free(&study->parts);
    ebb_trace_free(&study->trace);
    free(study->why_no_swaps);
    study->why_no_swaps = NULL;
}

const char *ebb_why_no_swaps(const ebb_analyzed_trace *study) {
    return study->why_no_swaps;
}
