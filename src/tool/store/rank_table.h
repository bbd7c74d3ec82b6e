/* Reads and writes the SQLite table that gives each timeline's rank in a distributed job, and
 * chooses the process to read for each rank. */
#ifndef EBB_TOOL_STORE_RANK_TABLE_H
#define EBB_TOOL_STORE_RANK_TABLE_H

#include "tool/store/trace_tables.h"

void ebb_rank_table_open(ebb_trace_writer *writer);
void ebb_write_rank(ebb_trace_writer *writer, uint32_t timeline, const ebb_rank *rank);
ebb_rank ebb_rank_load(ebb_db *db, int64_t timeline);

typedef EBB_VEC(int64_t) ebb_pids;

/* The processes to read, busiest first: one for each listed rank, plus any with the same rank
 * number that trained at the same time. If the filter matches nothing, just its pid. Release with
 * free(at). */
ebb_pids ebb_pids_of_ranks(ebb_db *db, ebb_trace_filter filter);

#endif
