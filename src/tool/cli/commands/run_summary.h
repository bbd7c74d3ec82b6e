/* The summary that `ebbtide run` prints and writes as JSON. It is gathered from the statistics that
 * each process leaves in shared memory: an entry for the CPU, and one for each GPU. */
#ifndef EBB_TOOL_CLI_COMMANDS_RUN_SUMMARY_H
#define EBB_TOOL_CLI_COMMANDS_RUN_SUMMARY_H

#include "base/alloc.h"
#include "protocol/run_stats.h"
#include "tool/report/output/json_writer.h"

typedef EBB_VEC(ebb_run_stats) ebb_run_summary;

/* The entries of processes that allocated, the busiest first. Release with free(at). */
ebb_run_summary ebb_run_summary_read(int stats_fd);

/* The entries with the same summary file as entry `index`; empty unless that is the first of
 * them. */
ebb_run_summary ebb_run_summary_for_file(const ebb_run_summary *all, size_t index);

/* The entry of the worst GPU in the same process as `one`; or `one` itself, if it is the CPU's. */
ebb_run_stats ebb_worst_stats_of_process(const ebb_run_summary *all, const ebb_run_stats *one);

/* The most steps on plan of any GPU in that process, which may have others that it hardly uses. */
uint64_t ebb_most_steps_on_a_gpu(const ebb_run_summary *all, const ebb_run_stats *one);

size_t ebb_count_processes(const ebb_run_summary *all, bool on_device);

/* The busiest process of each rank, by rank. */
ebb_run_summary ebb_run_summary_by_rank(const ebb_run_summary *all);

/* The one with most steps off plan, then the highest peak; NULL if there are none. */
const ebb_run_stats *ebb_worst_stats(const ebb_run_summary *entries);

/* Of those with an allocation that did not fit in the budget, one that ended there, and then the
 * one that needed most; NULL if there are none. */
const ebb_run_stats *ebb_worst_failure(const ebb_run_summary *all);

/* Writes the keys of `s`, then a list of its process's GPUs and a list of all ranks. */
void ebb_run_summary_json(const ebb_run_summary *all, const ebb_run_stats *s, yajl_gen json);

/* Prints the summary of the process of `chosen`, for each of its GPUs. */
void ebb_run_summary_print(const ebb_run_summary *all, const ebb_run_stats *chosen, bool quiet);

#endif
