/* Reads and writes the SQLite tables that say when a recording was paused, and what it skipped. */
#ifndef EBB_TOOL_STORE_PAUSE_TABLES_H
#define EBB_TOOL_STORE_PAUSE_TABLES_H

#include "tool/store/trace_tables.h"

void ebb_pause_tables_create(ebb_db *db);
void ebb_pauses_save(ebb_db *db, uint32_t timeline, const ebb_pauses *pauses);

/* Call after events are loaded. */
void ebb_pauses_load(ebb_db *db, int64_t timeline, ebb_trace *trace);

#endif
