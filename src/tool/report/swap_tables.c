/* The tables of the best plan's largest swaps, its longest stalls, and its cost on slower links.
 * All are simulated. */
#include "tool/report/profile/demangle.h"
#include "tool/report/report.h"
#include "tool/sim/replay.h"

#include <assert.h>
#include <math.h>

#define NUMBER EBB_NUMBER_CELL
#define TEXT EBB_TEXT_CELL

static char *op_name(const ebb_cycle *cycle, uint32_t op) {
    assert(cycle->ops.count);
    return ebb_demangle(ebb_name(&cycle->names, cycle->ops.at[op % cycle->ops.count].name));
}

static void add_largest_swaps(const ebb_plan *plan, const double *starts_ns,
                              ebb_table_list *tables) {
    static const ebb_column columns[] = {{"bytes", "size", EBB_CELL_BYTES},
                                         {"away_ns", "out for", EBB_CELL_NS},
                                         {"block", "block", EBB_CELL_TEXT},
                                         {"out_after", "offloaded after", EBB_CELL_TEXT},
                                         {"in_by", "prefetched for", EBB_CELL_TEXT}};
    const ebb_cycle *cycle = plan->cycle;
    ebb_totals swaps = {0};
    for (size_t i = 0; i < plan->swaps.count; i++)
        ebb_totals_add(&swaps, i, cycle->blocks.at[plan->swaps.at[i].block].size_bytes, 0);
    ebb_totals_keep_top(&swaps, EBB_TOP_ROWS);
    ebb_table *table = EBB_ADD_TABLE(tables, "moves", "The largest swaps (simulated)", columns);
    EBB_EACH (row, swaps.rows) {
        const ebb_swap *swap = &plan->swaps.at[row->key];
        char *after = op_name(cycle, swap->out_after), *by = op_name(cycle, swap->in_by);
        double swapped_out_ns =
            ebb_start_ns(starts_ns, cycle->ops.count, swap->in_after) -
            ebb_start_ns(starts_ns, cycle->ops.count, swap->out_by) +
            (double)cycle->ops.at[swap->in_after % cycle->ops.count].duration_ns;
        EBB_ADD_ROW(table, NUMBER(row->total), NUMBER(llround(swapped_out_ns)),
                    TEXT(ebb_name(&cycle->names, cycle->blocks.at[swap->block].label)), TEXT(after),
                    TEXT(by));
        free(after);
        free(by);
    }
    free(swaps.rows.at);
}

static void add_stalls(const ebb_plan *plan, const double *starts_ns, ebb_table_list *tables) {
    static const ebb_column columns[] = {{"stall_ns", "stall", EBB_CELL_NS},
                                         {"share", "share", EBB_CELL_SHARE},
                                         {"at_ns", "at", EBB_CELL_NS},
                                         {"op", "before op", EBB_CELL_COUNT},
                                         {"name", "name", EBB_CELL_TEXT}};
    const ebb_cycle *cycle = plan->cycle;
    ebb_totals stalls = {0};
    for (size_t op = 0; op < cycle->ops.count; op++) {
        double free_ns = op ? starts_ns[op - 1] + (double)cycle->ops.at[op - 1].duration_ns : 0;
        if (starts_ns[op] - free_ns >= 1)
            ebb_totals_add(&stalls, op, (uint64_t)llround(starts_ns[op] - free_ns), 0);
    }
    ebb_totals_keep_top(&stalls, EBB_TOP_ROWS);
    ebb_table *table = EBB_ADD_TABLE(tables, "stalls", "The longest stalls (simulated)", columns);
    EBB_EACH (row, stalls.rows) {
        char *name = op_name(cycle, (uint32_t)row->key);
        EBB_ADD_ROW(table, NUMBER(row->total),
                    ebb_share_cell((double)row->total, (double)stalls.all.total),
                    NUMBER(llround(starts_ns[row->key])), NUMBER(row->key), TEXT(name));
        free(name);
    }
    free(stalls.rows.at);
}

static void add_links(const ebb_plan *plan, ebb_table_list *tables) {
    static const ebb_column columns[] = {{"link", "link", EBB_CELL_TEXT},
                                         {"out_bytes_per_s", "out", EBB_CELL_RATE},
                                         {"in_bytes_per_s", "in", EBB_CELL_RATE},
                                         {"step_ns", "step", EBB_CELL_NS},
                                         {"slowdown", "slowdown", EBB_CELL_SHARE},
                                         {"each_way_bytes", "each way", EBB_CELL_BYTES},
                                         {"host_bytes", "host memory", EBB_CELL_BYTES}};
    static const char *const names[] = {"as planned", "half as fast", "a quarter as fast"};
    ebb_table *table =
        EBB_ADD_TABLE(tables, "links", "The same plan on slower links (simulated)", columns);
    double ideal_ns = (double)ebb_original_cycle(plan)->step_ns;
    for (size_t i = 0; i < EBB_LENGTH(names); i++) {
        ebb_link link = plan->link;
        for (size_t direction = 0; direction < 2; direction++) {
            link.bytes_per_s[direction] = EBB_MAX(link.bytes_per_s[direction] >> i, 1);
            link.duplex_bytes_per_s[direction] =
                EBB_MAX(link.duplex_bytes_per_s[direction] >> i, 1);
        }
        double step_ns =
            i ? ebb_replay(plan->cycle, &plan->swaps, &link, NULL) : (double)plan->step_ns;
        EBB_ADD_ROW(table, TEXT(names[i]), NUMBER(link.bytes_per_s[EBB_OUT]),
                    NUMBER(link.bytes_per_s[EBB_IN]), NUMBER(llround(fmin(step_ns, 0x1p62))),
                    ebb_share_cell(step_ns - ideal_ns, ideal_ns), NUMBER(plan->moved_bytes / 2),
                    NUMBER(plan->host_bytes));
    }
}

void ebb_add_swap_tables(const ebb_report *report, ebb_table_list *tables) {
    const ebb_strategy_result *winner = report->comparison->winner;
    if (!winner || !winner->plan.swaps.count)
        return;
    const ebb_plan *plan = &winner->plan;
    ebb_replay_times timeline = {EBB_NEW(double, plan->cycle->ops.count + 1), NULL};
    ebb_replay(plan->cycle, &plan->swaps, &plan->link, &timeline);
    add_largest_swaps(plan, timeline.starts_ns, tables);
    add_stalls(plan, timeline.starts_ns, tables);
    add_links(plan, tables);
    free(timeline.starts_ns);
}
