/* The part of a report that sets ebbtide beside gradient checkpointing, expandable segments and a
 * smaller batch. */
#ifndef EBB_TOOL_REPORT_ALTERNATIVES_SECTION_H
#define EBB_TOOL_REPORT_ALTERNATIVES_SECTION_H

#include "tool/report/report.h"

/* Adds the table "alternatives", and sentences on which to choose. */
void ebb_add_alternatives(const ebb_report *report, ebb_document *document);

const char *ebb_alternative_name(ebb_alternative_kind kind);

#endif
