#include "tool/planner/plan_variants.h"

#include "tool/planner/plan_cycle.h"
#include "tool/planner/plan_parts.h"

#include <math.h>

enum { ROUNDING_DIVISOR = 128 }; /* padding below 1/this fits in a plan's spare pages */

static bool is_live_in(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    return block->life == EBB_LIFE_PERSISTENT || block->death_tick > cycle->tick_count;
}

/* The runtime gives whole pages to every live-in block of a size that any part swaps. So a variant
 * must count the padding for the first part's sizes, and may not swap further sizes that need much
 * padding. Returns the padding. */
static uint64_t match_page_rounding(const ebb_plan *first, ebb_cycle *cycle) {
    ebb_map paged = {0};
    uint64_t padding_bytes = 0;
    EBB_EACH (swap, first->swaps)
        if (is_live_in(first->cycle, &first->cycle->blocks.at[swap->block]))
            ebb_map_put(&paged, first->cycle->blocks.at[swap->block].size_bytes, 1);
    EBB_EACH (block, cycle->blocks) {
        uint64_t size_bytes = block->size_bytes;
        uint64_t waste_bytes = ebb_round_up(size_bytes, cycle->page_bytes) - size_bytes;
        if (ebb_map_get(&paged, size_bytes) != EBB_NONE)
            padding_bytes += block->life == EBB_LIFE_PERSISTENT ? waste_bytes : 0;
        else if (!block->unswappable && is_live_in(cycle, block) &&
                 waste_bytes > size_bytes / ROUNDING_DIVISOR)
            block->unswappable = block->shares_pages = true;
    }
    ebb_map_free(&paged);
    return padding_bytes;
}

ebb_status ebb_plan_variants(const ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                             ebb_comparison *out, ebb_error *err) {
    ebb_planner_config own = *config;
    own.time_limit_ns -= own.time_limit_ns / 4;
    EBB_TRY(ebb_plan_cycle(analyzed, &own, out, err));
    if (!out->winner)
        return EBB_OK;
    ebb_plan *first = ebb_winning_plan(out), **end = &first->next;
    uint64_t limit_bytes = EBB_MAX(first->budget_bytes, first->footprint_bytes), budget_bytes;
    own.time_limit_ns = config->time_limit_ns / 4 / (int64_t)analyzed->parts.list.count;
    own.budgets_bytes = &budget_bytes;
    own.max_slowdown = INFINITY;
    own.winner_only = true;
    own.runnable_only = true;
    EBB_EACH (part, analyzed->parts.list) {
        ebb_cycle *cycle = ebb_part_new_cycle(analyzed, part);
        uint64_t padding_bytes =
            ebb_is_recording(cycle->source) ? match_page_rounding(first, cycle) : 0;
        budget_bytes = limit_bytes - EBB_MIN(padding_bytes, limit_bytes - 1);
        ebb_analyzed_trace view = ebb_part_view(analyzed, part, cycle);
        ebb_comparison found;
        ebb_status status = ebb_plan_cycle(&view, &own, &found, err);
        if (found.winner) {
            const ebb_plan *plan = &found.winner->plan;
            first->footprint_bytes =
                EBB_MAX(first->footprint_bytes, plan->footprint_bytes + padding_bytes);
            first->host_bytes = EBB_MAX(first->host_bytes, plan->host_bytes);
        }
        out->timed_out |= found.timed_out;
        end = ebb_append_winner(end, &found, cycle);
        EBB_TRY(status);
    }
    return EBB_OK;
}
