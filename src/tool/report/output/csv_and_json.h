/* Sheets for programs: whole bytes and nanoseconds, and shares as fractions. */
#ifndef EBB_TOOL_REPORT_OUTPUT_CSV_AND_JSON_H
#define EBB_TOOL_REPORT_OUTPUT_CSV_AND_JSON_H

#include "tool/report/output/document.h"
#include "tool/report/output/json_writer.h"

void ebb_sheet_csv(const ebb_sheet *sheet, FILE *file);
void ebb_sheet_json(const ebb_sheet *sheet, yajl_gen json); /* its rows, into an open array */

/* The keys "verdict", "next", "notes", "missing" and "tables". */
void ebb_brief_json(const ebb_brief *brief, yajl_gen json);

#endif
