/* Reads and writes the SQLite tables for the history of PyTorch's allocator (segments, addresses,
 * phases and steps), which traces imported from PyTorch have. */
#ifndef EBB_TOOL_STORE_ALLOCATOR_TABLES_H
#define EBB_TOOL_STORE_ALLOCATOR_TABLES_H

#include "tool/store/database.h"
#include "tool/trace/trace.h"

void ebb_history_tables_create(ebb_db *db);
void ebb_history_save(ebb_db *db, uint32_t timeline, const ebb_trace *trace);

/* Call after names and events are loaded. */
void ebb_history_load(ebb_db *db, int64_t timeline, ebb_trace *trace);

#endif
