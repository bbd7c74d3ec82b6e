/* Exports a trace or a plan as Chrome trace-event JSON, which Perfetto opens. Write errors are left
 * in the FILE. */
#ifndef EBB_TOOL_REPORT_CHROME_TRACE_EXPORT_H
#define EBB_TOOL_REPORT_CHROME_TRACE_EXPORT_H

#include "tool/plan/plan.h"
#include "tool/report/output/json_writer.h"

void ebb_chrome_export_trace(const ebb_trace *trace, FILE *file);

/* Writes one simulated steady-state step. Needs the plan's swaps and totals, but not its
 * addresses. */
void ebb_chrome_export_plan(const ebb_plan *plan, const char *title, const char *link_origin,
                            FILE *file);

#endif
