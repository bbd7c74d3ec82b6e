/* What a report says of a recording's pauses. */
#ifndef EBB_REPORT_PAUSES_H
#define EBB_REPORT_PAUSES_H

#include "report/brief.h"
#include "report/json.h"
#include "trace/trace.h"

/* Adds nothing if there were none. */
void ebb_add_pause_note(const ebb_trace *trace, ebb_lines *notes);

/* The keys "pauses" and "paused_steps". */
void ebb_pauses_json(const ebb_trace *trace, yajl_gen json);

#endif
