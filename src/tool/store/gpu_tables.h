/* Reads and writes the SQLite tables of GPU data in a trace: kernels and copies, NVTX ranges,
 * memory usage, scan hits, notes, and the reasons that blocks cannot be swapped. */
#ifndef EBB_TOOL_STORE_GPU_TABLES_H
#define EBB_TOOL_STORE_GPU_TABLES_H

#include "tool/store/trace_tables.h"

void ebb_gpu_tables_open(ebb_trace_writer *writer);

/* Names are numbers in the timeline's table of names. */
void ebb_write_gpu(ebb_trace_writer *writer, uint32_t timeline, uint32_t name, bool complete);
void ebb_write_work(ebb_trace_writer *writer, uint32_t timeline, const ebb_gpu_work *work);
void ebb_write_range(ebb_trace_writer *writer, uint32_t timeline, const ebb_gpu_range *range);
void ebb_write_usage(ebb_trace_writer *writer, uint32_t timeline, const ebb_gpu_usage *usage);
void ebb_write_hit(ebb_trace_writer *writer, uint32_t timeline, ebb_scan_hit hit);
void ebb_write_no_swap_reason(ebb_trace_writer *writer, uint32_t timeline, uint32_t block,
                              unsigned reason);
void ebb_write_note(ebb_trace_writer *writer, uint32_t timeline, const char *text, bool is_gap);

void ebb_gpu_save(ebb_trace_writer *writer, uint32_t timeline, const ebb_trace *trace);

/* Call after names, blocks and events are loaded. Event times are still the host's afterwards. */
void ebb_gpu_load(ebb_db *db, int64_t timeline, ebb_trace *trace);

/* The `holds` table: why blocks cannot be swapped. Host timelines have it too. */
void ebb_no_swap_reasons_save(ebb_trace_writer *writer, uint32_t timeline, const ebb_trace *trace);
void ebb_no_swap_reasons_load(ebb_db *db, int64_t timeline, ebb_trace *trace);

/* The GPUs on which a process trained, busiest first. One that it barely used, such as another
 * rank's, is left out. Release with free(at). */
typedef EBB_VEC(uint32_t) ebb_ordinals;
ebb_ordinals ebb_gpus_of_process(ebb_db *db, int64_t pid);

#endif
