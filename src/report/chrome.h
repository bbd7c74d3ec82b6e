/* Writing Chrome's trace-event JSON as it goes, for Perfetto. Write errors are left in the FILE. */
#ifndef EBB_REPORT_CHROME_H
#define EBB_REPORT_CHROME_H

#include "plan/plan.h"
#include "report/json.h"

void ebb_chrome_trace(const ebb_trace *trace, FILE *file);

/* One steady step, simulated. It needs the plan's swaps and figures, but not its places. */
void ebb_chrome_plan(const ebb_plan *plan, const char *title, const char *link_origin, FILE *file);

#endif
