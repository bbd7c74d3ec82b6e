/* The tables of a trace's time: by op, kernel, copy, stream and annotated range. */
#include "tool/report/profile/demangle.h"
#include "tool/report/profile/profile.h"

#include <inttypes.h>

static const ebb_column columns[] = {{"total_ns", "time", EBB_CELL_NS},
                                     {"share", "share", EBB_CELL_SHARE},
                                     {"count", "count", EBB_CELL_COUNT},
                                     {"name", "name", EBB_CELL_TEXT}};

/* Without names, the keys are streams. */
static void add_times(ebb_table *table, const ebb_totals *t, const ebb_names *names) {
    EBB_EACH (row, t->rows) {
        char *name = names ? ebb_demangle(ebb_name(names, (uint32_t)row->key))
                           : ebb_format("stream %" PRIu64, row->key);
        EBB_ADD_ROW(table, EBB_NUMBER_CELL(row->total),
                    ebb_share_cell((double)row->total, (double)t->all.total),
                    EBB_NUMBER_CELL(row->count), EBB_TEXT_CELL(name));
        free(name);
    }
}

/* Small copies are all latency, so the rate is that of the large ones. */
static void add_copies(const ebb_gpu_profile *gpu, ebb_table_list *tables) {
    static const ebb_column copy_columns[] = {{"total_ns", "time", EBB_CELL_NS},
                                              {"count", "count", EBB_CELL_COUNT},
                                              {"bytes", "size", EBB_CELL_BYTES},
                                              {"large_count", "1 MiB or more", EBB_CELL_COUNT},
                                              {"bytes_per_s", "their rate", EBB_CELL_RATE},
                                              {"name", "name", EBB_CELL_TEXT}};
    ebb_table *table = EBB_ADD_TABLE(tables, "copies", "Copies", copy_columns);
    EBB_EACH (row, gpu->work[EBB_WORK_COPY].rows) {
        double count = 0, bytes = 0, took_ns = 0;
        EBB_EACH (work, gpu->trace->gpu.work)
            if (work->kind == EBB_WORK_COPY && work->name == row->key &&
                work->size_bytes >= EBB_MIB) {
                count++;
                bytes += (double)work->size_bytes;
                took_ns += (double)(work->end_ns - work->start_ns);
            }
        EBB_ADD_ROW(table, EBB_NUMBER_CELL(row->total), EBB_NUMBER_CELL(row->count),
                    EBB_NUMBER_CELL(row->bytes), EBB_NUMBER_CELL(count),
                    ebb_share_cell(1e3 * bytes, took_ns), /* in millionths: bytes a second */
                    EBB_TEXT_CELL(ebb_name(&gpu->trace->names, (uint32_t)row->key)));
    }
}

void ebb_add_time_tables(const ebb_profile *profile, ebb_table_list *tables) {
    const ebb_analyzed_trace *analyzed = profile->analyzed;
    const ebb_gpu_profile *gpu = &profile->gpu;
    const ebb_names *names = &analyzed->trace.names;
    ebb_totals ops = {0};
    EBB_EACH (op, analyzed->cycle.ops)
        ebb_totals_add(&ops, op->name, (uint64_t)op->duration_ns, 0);
    ebb_totals_keep_top(&ops, analyzed->trace.counts[EBB_EVENT_OP] ? EBB_TOP_ROWS : 0);
    add_times(EBB_ADD_TABLE(tables, "ops", "Time in a step, by op", columns), &ops,
              &analyzed->cycle.names);
    free(ops.rows.at);
    add_times(EBB_ADD_TABLE(tables, "kernels", "Kernels in the whole trace", columns),
              &gpu->work[EBB_WORK_KERNEL], names);
    add_copies(gpu, tables);
    add_times(EBB_ADD_TABLE(tables, "streams", "Streams, by CUPTI's id", columns), &gpu->streams,
              NULL);
    add_times(EBB_ADD_TABLE(tables, "ranges", "Annotated ranges, by CPU time", columns),
              &gpu->ranges, names);
}
