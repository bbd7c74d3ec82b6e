/* Reports the intervals in which recording was paused, as a note and as JSON. */
#ifndef EBB_TOOL_REPORT_PROFILE_PAUSES_H
#define EBB_TOOL_REPORT_PROFILE_PAUSES_H

#include "tool/report/output/document.h"
#include "tool/report/output/json_writer.h"
#include "tool/trace/trace.h"

/* Adds nothing if there were none. */
void ebb_add_pause_note(const ebb_trace *trace, ebb_lines *notes);

/* The keys "pauses" and "paused_steps". */
void ebb_pauses_json(const ebb_trace *trace, yajl_gen json);

#endif
