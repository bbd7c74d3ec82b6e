/* Which rank of a job each timeline is. */
#ifndef EBB_STORE_RANKS_H
#define EBB_STORE_RANKS_H

#include "store/traces.h"

void ebb_rank_table_open(ebb_writer *writer);
void ebb_write_rank(ebb_writer *writer, uint32_t timeline, const ebb_rank *rank);
ebb_rank ebb_rank_load(ebb_db *db, int64_t timeline);

#endif
