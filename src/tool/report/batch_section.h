/* The output of `ebbtide report --batches`: the largest batch for a budget. */
#ifndef EBB_TOOL_REPORT_BATCH_SECTION_H
#define EBB_TOOL_REPORT_BATCH_SECTION_H

#include "tool/report/output/json_writer.h"
#include "tool/report/report.h"

/* Fills an empty document, except for its next command. `command` made the report, and `commands`
 * train at the advised batch. */
void ebb_batches_document(const ebb_report *report, const char *command, const ebb_lines *commands,
                          ebb_document *document);

void ebb_batches_text(const ebb_report *report, FILE *file);

/* The key "largest_batch". */
void ebb_batches_json(const ebb_largest_batch *largest, yajl_gen json);

#endif
