#include "tool/report/suggested_budget.h"

#include <math.h>

/* The smallest plan that a search found is slow, and another search may miss it. */
enum { MARGIN_DIVISOR = 20 };
enum { SENSIBLE_SLOWDOWN_PERCENT = 10, MAX_SHARE_PERCENT = 95 };

const ebb_strategy_result *ebb_suggested_result(const ebb_report *report) {
    const ebb_comparison *comparison = report->comparison;
    uint64_t max_bytes = report->analyzed->trace.peak_load_bytes / 100 * MAX_SHARE_PERCENT;
    const ebb_strategy_result *best = comparison->winner;
    if (!best)
        return ebb_smallest_result(comparison);
    EBB_EACH (result, comparison->results)
        if (result->fits && !result->baseline && !result->external &&
            result->plan.footprint_bytes <= max_bytes &&
            result->plan.budget_bytes > best->plan.budget_bytes &&
            ebb_slowdown_percent(&best->plan) > SENSIBLE_SLOWDOWN_PERCENT &&
            ebb_added_ns(&result->plan) < ebb_added_ns(&best->plan))
            best = result;
    return best;
}

/* Rounds up to two digits, or to three if two would add over 3%. */
ebb_text ebb_round_budget_text(const ebb_strategy_result *result) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    const ebb_plan *plan = &result->plan;
    uint64_t bytes = result->fits ? plan->budget_bytes
                                  : plan->footprint_bytes + plan->footprint_bytes / MARGIN_DIVISOR;
    double amount = fmax((double)bytes / 1024, 1);
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < EBB_LENGTH(units); unit++)
        amount /= 1024;
    double scale = pow(10, 1 - floor(log10(amount)));
    if (result->fits && ceil(amount * scale) / scale > 1.03 * amount)
        scale *= 10;
    ebb_text text;
    snprintf(text.text, sizeof text.text, "%g%s", ceil(amount * scale) / scale, units[unit]);
    return text;
}
