/* Reads and writes the SQLite table of the times when a recorded program waited for paging. The
 * file has real times; loading subtracts the waits from them. */
#ifndef EBB_TOOL_STORE_PAGING_TABLE_H
#define EBB_TOOL_STORE_PAGING_TABLE_H

#include "tool/store/trace_tables.h"
#include "tool/trace/paging_time.h"

void ebb_paging_table_open(ebb_trace_writer *writer);
void ebb_write_paging(ebb_trace_writer *writer, uint32_t timeline, ebb_paging_wait wait);

/* Call after events and GPU work are loaded, and before the trace is retimed. */
void ebb_paging_load(ebb_db *db, int64_t timeline, ebb_trace *trace);

#endif
