#include "tool/planner/analyzed_trace.h"

#include "base/progress.h"
#include "tool/allocators/registry.h"
#include "tool/diagnosis/out_of_memory.h"

static char *find_why_no_swaps(const ebb_analyzed_trace *analyzed) {
    const ebb_trace *trace = &analyzed->trace;
    if (ebb_trace_missing_data(trace))
        return ebb_format("the recording has a gap: %s", ebb_trace_missing_data(trace));
    if (!trace->counts[EBB_EVENT_READ] && !trace->counts[EBB_EVENT_WRITE] && !trace->gpu.hits.count)
        return ebb_format("the trace has no accesses");
    if (!analyzed->cycle.ops.count || !analyzed->cycle.page_bytes)
        return ebb_format("its step has no ops");
    EBB_EACH (block, analyzed->cycle.blocks)
        if (ebb_is_swappable(&analyzed->cycle, block) && block->use_count && !block->scanned)
            return NULL;
    return analyzed->scanned_bytes ? ebb_format("its blocks " EBB_SCANNED_ADVICE) : NULL;
}

void ebb_analyzed_trace_init(ebb_analyzed_trace *analyzed) {
    ebb_progress_begin("finding steps");
    ebb_steps_find(&analyzed->trace, &analyzed->steps);
    ebb_parts_find(&analyzed->trace, &analyzed->steps, &analyzed->parts);
    if (ebb_has_workers(&analyzed->parts))
        ebb_part_build_cycle(&analyzed->trace, analyzed->parts.list.at, &analyzed->cycle);
    else
        ebb_cycle_build(&analyzed->trace, &analyzed->steps, &analyzed->cycle);
    analyzed->cycle.swap_scanned = analyzed->swap_scanned;
    if (ebb_is_recording(analyzed->cycle.source) && !ebb_has_workers(&analyzed->parts))
        analyzed->cycle.max_footprint_bytes =
            ebb_allocator_torch_expandable.footprint_bytes(&analyzed->trace, 0);
    analyzed->scanned_bytes = 0;
    EBB_EACH (block, analyzed->cycle.blocks)
        if (block->scanned && !analyzed->swap_scanned && ebb_is_swappable(&analyzed->cycle, block))
            analyzed->scanned_bytes += block->size_bytes;
    analyzed->why_no_swaps = find_why_no_swaps(analyzed);
    ebb_oom oom;
    ebb_oom_analyze(&analyzed->trace, &oom);
    analyzed->oom_need_bytes = oom.fatal ? (uint64_t)oom.need_bytes : 0;
    free(oom.free.holders.at);
    ebb_progress_end();
}

void ebb_analyzed_trace_free(ebb_analyzed_trace *analyzed) {
    ebb_cycle_free(&analyzed->cycle);
    ebb_steps_free(&analyzed->steps);
    ebb_parts_free(&analyzed->parts);
    ebb_trace_free(&analyzed->trace);
    free(analyzed->why_no_swaps);
    analyzed->why_no_swaps = NULL;
}

int64_t ebb_step_time_ns(const ebb_analyzed_trace *analyzed) {
    if (ebb_needs_recording(analyzed) || !ebb_is_timed(&analyzed->trace) ||
        analyzed->steps.kind == EBB_STEPS_NONE)
        return analyzed->steps.step_ns;
    return analyzed->cycle.step_ns;
}

const char *ebb_why_no_swaps(const ebb_analyzed_trace *analyzed) {
    return analyzed->why_no_swaps;
}
