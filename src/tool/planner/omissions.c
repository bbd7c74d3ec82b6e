/* A published strategy has no answer until it has placed every block, so the time limit cannot cut
 * it short. A placement takes up to 5 us a block, and the selections need 18 placements. */
#include "tool/planner/omissions.h"

#include <math.h>

enum { PLACED_A_SECOND = 200000, SELECTED_A_SECOND = 20000, LEAST_SECONDS = 5 };

ebb_skipped_strategies ebb_strategies_to_skip(const ebb_analyzed_trace *analyzed,
                                              const ebb_planner_config *config) {
    if (config->winner_only)
        return (ebb_skipped_strategies){0};
    double seconds = fmax((double)config->time_limit_ns / 1e9, LEAST_SECONDS);
    return (ebb_skipped_strategies){
        !config->swap && (double)analyzed->cycle.blocks.count > seconds * SELECTED_A_SECOND,
        !config->place && (double)analyzed->trace.blocks.count > seconds * PLACED_A_SECOND};
}
