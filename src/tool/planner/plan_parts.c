#include "tool/planner/plan_parts.h"

#include "tool/planner/plan_cycle.h"

ebb_analyzed_trace ebb_part_view(const ebb_analyzed_trace *analyzed, const ebb_part *part,
                                 const ebb_cycle *cycle) {
    ebb_analyzed_trace view = {*ebb_part_trace(&analyzed->trace, part), part->steps, *cycle,
                               .why_no_swaps = analyzed->why_no_swaps};
    view.cycle.swap_scanned = view.swap_scanned = analyzed->swap_scanned;
    view.cycle.max_footprint_bytes = analyzed->cycle.max_footprint_bytes;
    if (!part->usage.workers) { /* the first part already covers set-up */
        view.trace.peak_load_bytes = ebb_cycle_peak_bytes(cycle);
        view.steps.kind = EBB_STEPS_NONE;
    }
    return view;
}

ebb_cycle *ebb_part_new_cycle(const ebb_analyzed_trace *analyzed, const ebb_part *part) {
    ebb_cycle *cycle = EBB_NEW(ebb_cycle, 1);
    ebb_part_build_cycle(&analyzed->trace, part, cycle);
    return cycle;
}

ebb_plan **ebb_append_winner(ebb_plan **end, ebb_comparison *comparison, ebb_cycle *cycle) {
    if (comparison->winner) {
        ebb_plan *plan = ebb_winning_plan(comparison);
        *end = EBB_NEW(ebb_plan, 1);
        **end = *plan;
        *(plan->rebuilds ? &plan->rebuilds->original : &(*end)->cycle) = cycle;
        *plan = (ebb_plan){0};
        end = &(*end)->next;
    } else {
        ebb_cycle_free(cycle);
        free(cycle);
    }
    ebb_comparison_free(comparison);
    return end;
}
