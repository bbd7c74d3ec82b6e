#include "tool/steps/step_and_worker_kinds.h"

/* Maps one worker's steps onto the whole trace, for code that reads the whole trace. */
static void use_worker_steps(const ebb_trace *trace, const ebb_part *part, ebb_steps *steps) {
    ebb_steps_free(steps);
    *steps = part->steps;
    steps->steady.at = NULL;
    steps->steady.count = steps->steady.capacity = 0;
    steps->similar.at = NULL;
    steps->similar.count = steps->similar.capacity = 0;
    EBB_EACH (range, part->steps.steady)
        EBB_PUSH(steps->steady, ebb_subtrace_source_range(&part->subtrace, *range));
    steps->count = EBB_MAX(steps->count, trace->counts[EBB_EVENT_STEP]);
}

void ebb_parts_find(const ebb_trace *trace, ebb_steps *steps, ebb_parts *parts) {
    *parts = (ebb_parts){0};
    ebb_find_worker_threads(trace, steps, parts);
    if (parts->list.count)
        use_worker_steps(trace, parts->list.at, steps);
    else
        ebb_find_step_variants(trace, steps, parts);
}

void ebb_part_free(ebb_part *part) {
    ebb_subtrace_free(&part->subtrace);
    ebb_steps_free(&part->steps);
}

void ebb_parts_free(ebb_parts *parts) {
    EBB_EACH (part, parts->list)
        ebb_part_free(part);
    free(parts->list.at);
    *parts = (ebb_parts){0};
}

/* A block that another thread takes over in any step cannot have a planned address. Like a leak, it
 * gets space in the heap. The blocks allocated in a step are the cycle's last, in order. */
static void mark_passed_blocks(const ebb_part *part, ebb_cycle *cycle) {
    const ebb_event *events = part->subtrace.trace.events.at;
    EBB_EACH (range, part->steps.steady) {
        size_t index = cycle->blocks.count;
        for (size_t i = range->end; i-- > range->begin && index;) {
            if (events[i].kind != EBB_EVENT_ALLOC)
                continue;
            ebb_cycle_block *block = &cycle->blocks.at[--index];
            if (!part->subtrace.passed_on[events[i].subject] || block->life != EBB_LIFE_TRANSIENT)
                continue;
            block->life = EBB_LIFE_LEAKED;
            block->death_tick = cycle->tick_count;
            block->use_count = 0;
            block->unswappable = true;
        }
    }
}

void ebb_part_build_cycle(const ebb_trace *trace, const ebb_part *part, ebb_cycle *cycle) {
    ebb_steps steps = part->steps;
    steps.of_worker = part->usage.workers;
    ebb_cycle_build(ebb_part_trace(trace, part), &steps, cycle);
    cycle->usage = part->usage;
    if (part->usage.workers)
        mark_passed_blocks(part, cycle);
}
