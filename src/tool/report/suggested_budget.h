/* The budget that a report suggests: a sensible one among those tried, in round units. */
#ifndef EBB_TOOL_REPORT_SUGGESTED_BUDGET_H
#define EBB_TOOL_REPORT_SUGGESTED_BUDGET_H

#include "tool/report/report.h"

/* The winner at a single budget. In a range, the best plan at the lowest budget that slows a step
 * by at most 10%, or else the fastest that saves 5%. If nothing fits, the smallest plan; or NULL.
 */
const ebb_strategy_result *ebb_suggested_result(const ebb_report *report);

/* An argument for --budget, such as 660MiB or 9.8GiB, that has room for such a result. */
ebb_text ebb_round_budget_text(const ebb_strategy_result *result);

#endif
