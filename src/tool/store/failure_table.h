/* Reads and writes the SQLite table of the last allocation on each timeline that did not fit in the
 * budget of `record --budget`. */
#ifndef EBB_TOOL_STORE_FAILURE_TABLE_H
#define EBB_TOOL_STORE_FAILURE_TABLE_H

#include "tool/store/trace_tables.h"

void ebb_failure_table_create(ebb_db *db);

/* `event` counts the timeline's events before the failure. Does nothing if there was none. */
void ebb_failure_save(ebb_db *db, uint32_t timeline, size_t event,
                      const ebb_budget_failure *failure);

/* Call after the events are loaded. */
void ebb_failure_load(ebb_db *db, int64_t timeline, ebb_trace *trace);

#endif
