/* The tables for what a file from PyTorch tells of its allocator. */
#ifndef EBB_TOOL_STORE_ALLOCATOR_TABLES_H
#define EBB_TOOL_STORE_ALLOCATOR_TABLES_H

#include "tool/store/database.h"
#include "tool/trace/trace.h"

void ebb_history_tables_create(ebb_db *db);
void ebb_history_save(ebb_db *db, uint32_t timeline, const ebb_trace *trace);

/* Into a trace that has its names and events. */
void ebb_history_load(ebb_db *db, int64_t timeline, ebb_trace *trace);

#endif
