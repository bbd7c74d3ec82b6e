/* Writes a report's tables as CSV and JSON: sizes in bytes, times in nanoseconds, and shares as
 * fractions. */
#ifndef EBB_TOOL_REPORT_OUTPUT_CSV_AND_JSON_H
#define EBB_TOOL_REPORT_OUTPUT_CSV_AND_JSON_H

#include "tool/report/output/document.h"
#include "tool/report/output/json_writer.h"

void ebb_table_csv(const ebb_table *table, FILE *file);
void ebb_table_json(const ebb_table *table, yajl_gen json); /* its rows, into an open array */

/* The keys "verdict", "next", "notes", "missing" and "tables". */
void ebb_document_json(const ebb_document *document, yajl_gen json);

#endif
