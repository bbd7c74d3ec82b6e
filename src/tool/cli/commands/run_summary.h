/* The summaries that the processes of a run leave, and what is said of its ranks. */
#ifndef EBB_TOOL_CLI_COMMANDS_RUN_SUMMARY_H
#define EBB_TOOL_CLI_COMMANDS_RUN_SUMMARY_H

#include "base/alloc.h"
#include "protocol/run_stats.h"
#include "tool/report/output/json_writer.h"

typedef EBB_VEC(ebb_run_stats) ebb_summaries;

/* Those of processes that allocated, the busiest first. Release with free(at). */
ebb_summaries ebb_summaries_read(int board);

/* Those for the same file as the index-th; none if an earlier one is for it too. */
ebb_summaries ebb_summaries_for_file(const ebb_summaries *all, size_t index);

/* That of the worst GPU in the same process as `one`; or `one`, if that is the host's. */
ebb_run_stats ebb_summary_of_process(const ebb_summaries *all, const ebb_run_stats *one);

/* On plan, in that process. It may have other GPUs that it hardly uses. */
uint64_t ebb_most_steps_on_a_gpu(const ebb_summaries *all, const ebb_run_stats *one);

size_t ebb_count_processes(const ebb_summaries *all, bool on_device);

/* The busiest process of each rank, by rank. */
ebb_summaries ebb_summaries_by_rank(const ebb_summaries *all);

/* The one with most steps off plan, then the highest peak; NULL if there are none. */
const ebb_run_stats *ebb_worst_summary(const ebb_summaries *summaries);

/* The keys of the chosen summary `s`, with a list of its process's GPUs and one of all ranks. */
void ebb_summaries_json(const ebb_summaries *all, const ebb_run_stats *s, yajl_gen json);

/* The words for the chosen one's process. */
void ebb_gpus_say(const ebb_summaries *all, const ebb_run_stats *chosen, bool quiet);

#endif
