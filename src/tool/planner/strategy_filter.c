#include "tool/planner/strategy_filter.h"

#include "tool/allocators/registry.h"
#include "tool/evict/autoswap/selector.h"
#include "tool/place/place.h"

#include <math.h>
#include <string.h>

bool ebb_filter_matches(const char *filter, const char *name) {
    return !filter || strcmp(filter, name) == 0;
}

ebb_status ebb_check_strategy_names(const ebb_planner_config *config, ebb_error *err) {
    bool known =
        ebb_filter_matches(config->swap, "none") || ebb_filter_matches(config->swap, EBB_SEARCH);
    ebb_error_set(err, "none");
    for (size_t i = 0; i < EBB_SELECTOR_COUNT; i++) {
        known |= ebb_filter_matches(config->swap, ebb_selectors[i]->name);
        ebb_error_set(err, "%s, %s", err->message, ebb_selectors[i]->name);
    }
    if (!known)
        return ebb_fail(err, EBB_BAD_INPUT,
                        "'%s' is not a swap strategy; choose from %s, " EBB_SEARCH, config->swap,
                        err->message);
    if (config->recompute && !ebb_filter_matches(config->swap, "none") &&
        !ebb_filter_matches(config->swap, EBB_SEARCH))
        return ebb_fail(
            err, EBB_BAD_INPUT,
            "--swap %s cannot be combined with recomputation; use --swap search or none",
            config->swap);
    known = false;
    for (size_t i = 0; i < EBB_PLACER_COUNT; i++) {
        known |= ebb_filter_matches(config->place, ebb_placers[i]->name);
        ebb_error_set(err, "%s%s%s", i ? err->message : "", i ? ", " : "", ebb_placers[i]->name);
    }
    for (const ebb_allocator *const *model = ebb_allocators; *model; model++) {
        bool named = config->place && ebb_filter_matches(config->place, (*model)->name);
        if (named && (config->winner_only || !ebb_filter_matches(config->swap, "none")))
            return ebb_fail(err, EBB_BAD_INPUT,
                            "%s is an allocator model, which cannot swap or make a plan; use it "
                            "with 'ebbtide report' and no --swap",
                            config->place);
        known |= named;
        if (!config->winner_only)
            ebb_error_set(err, "%s, %s", err->message, (*model)->name);
    }
    return known ? EBB_OK
                 : ebb_fail(err, EBB_BAD_INPUT, "'%s' is not a placement strategy; choose from %s",
                            config->place, err->message);
}

/* A published strategy has no answer until it has placed every block, so the time limit cannot cut
 * it short. A placement takes up to 5 us per block, and the selectors need 18 placements. */
enum { PLACED_PER_SECOND = 200000, SELECTED_PER_SECOND = 20000, MIN_SECONDS = 5 };

ebb_skipped_strategies ebb_strategies_to_skip(const ebb_analyzed_trace *analyzed,
                                              const ebb_planner_config *config) {
    if (config->winner_only)
        return (ebb_skipped_strategies){0};
    double seconds = fmax((double)config->time_limit_ns / 1e9, MIN_SECONDS);
    return (ebb_skipped_strategies){
        !config->swap && (double)analyzed->cycle.blocks.count > seconds * SELECTED_PER_SECOND,
        !config->place && (double)analyzed->trace.blocks.count > seconds * PLACED_PER_SECOND};
}
