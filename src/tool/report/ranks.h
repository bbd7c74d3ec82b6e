/* The part of a report that covers a job with several ranks or GPUs: which is worst, a table of
 * all, and what they share. */
#ifndef EBB_TOOL_REPORT_RANKS_H
#define EBB_TOOL_REPORT_RANKS_H

#include "tool/planner/rank_set.h"
#include "tool/report/output/document.h"
#include "tool/report/output/json_writer.h"

/* Such as "rank 3"; NULL unless there are several. Release with free. */
char *ebb_worst_rank_name(const ebb_rank_set *job);
char *ebb_rank_member_name(const ebb_rank_set *job, const ebb_rank_member *member);

/* In the next two, `comparison` is the worst rank's, or NULL if nothing was planned. The rank set
 * may be NULL. */

/* Adds a sentence that names the worst rank, the table "ranks", and notes on what they share. */
void ebb_add_ranks_section(const ebb_rank_set *job, const ebb_comparison *comparison,
                           ebb_document *document);

/* The keys "worst_rank" and "job". */
void ebb_ranks_json(const ebb_rank_set *job, const ebb_comparison *comparison, yajl_gen json);

#endif
