/* What is said of a job's ranks. */
#ifndef EBB_TOOL_REPORT_RANKS_H
#define EBB_TOOL_REPORT_RANKS_H

#include "tool/planner/rank_set.h"
#include "tool/report/output/document.h"
#include "tool/report/output/json_writer.h"

/* Such as "rank 3"; NULL unless there are several. Release with free. */
char *ebb_worst_name(const ebb_rank_set *job);
char *ebb_member_name(const ebb_rank_set *job, const ebb_rank_member *member);

/* In both of these, the comparison is the worst rank's, or NULL where nothing is planned; and the
 * job may be NULL. */

/* Adds a sentence that names the worst rank, the sheet "ranks", and notes on what they share. */
void ebb_job_brief(const ebb_rank_set *job, const ebb_comparison *comparison, ebb_brief *brief);

/* The keys "worst_rank" and "job". */
void ebb_job_json(const ebb_rank_set *job, const ebb_comparison *comparison, yajl_gen json);

#endif
