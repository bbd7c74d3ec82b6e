/* Writing Chrome's trace-event JSON as it goes, for Perfetto. Write errors are left in the FILE. */
#ifndef EBB_TOOL_REPORT_CHROME_TRACE_EXPORT_H
#define EBB_TOOL_REPORT_CHROME_TRACE_EXPORT_H

#include "tool/plan/plan.h"
#include "tool/report/output/json_writer.h"

void ebb_chrome_trace(const ebb_trace *trace, FILE *file);

/* One steady step, simulated. It needs the plan's swaps and figures, but not its places. */
void ebb_chrome_plan(const ebb_plan *plan, const char *title, const char *link_origin, FILE *file);

#endif
