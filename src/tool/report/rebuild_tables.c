/* The tables of what the best plan recomputes, and of each budget's slowdown by swapping alone, by
 * recomputation alone and by both. Without recipes, all are estimates. */
#include "tool/report/report.h"

#include <string.h>

#define NUMBER EBB_NUMBER_CELL
#define TEXT EBB_TEXT_CELL
#define TITLE(cycle, text) ((cycle)->has_recipes ? (text) : text " (an estimate)")

typedef struct {
    uint64_t count, rebuilt_bytes, scratch_bytes;
} replay_totals;

static const char *op_name(const ebb_cycle *cycle, uint32_t op) {
    return ebb_name(&cycle->names, cycle->ops.at[op].name);
}

static void add_replays(const ebb_plan *plan, ebb_table_list *tables) {
    static const ebb_column columns[] = {{"recompute_ns", "time", EBB_CELL_NS},
                                         {"share", "share", EBB_CELL_SHARE},
                                         {"count", "replays", EBB_CELL_COUNT},
                                         {"recomputed_bytes", "rebuilt", EBB_CELL_BYTES},
                                         {"scratch_bytes", "scratch", EBB_CELL_BYTES},
                                         {"name", "op", EBB_CELL_TEXT}};
    const ebb_cycle *cycle = plan->cycle;
    replay_totals *by_name = EBB_NEW(replay_totals, cycle->names.starts.count);
    ebb_totals times = {0};
    for (size_t op = 0; op < cycle->ops.count; op++)
        if (ebb_is_replay(plan->rebuilds, op)) {
            by_name[cycle->ops.at[op].name].count++;
            ebb_totals_add(&times, cycle->ops.at[op].name, (uint64_t)cycle->ops.at[op].duration_ns,
                           0);
        }
    for (size_t i = plan->rebuilds->original->blocks.count; i < cycle->blocks.count; i++) {
        const ebb_cycle_block *block = &cycle->blocks.at[i];
        replay_totals *own = &by_name[cycle->ops.at[ebb_ops_before(cycle, block->birth_tick)].name];
        *(block->rebuilt ? &own->rebuilt_bytes : &own->scratch_bytes) += block->size_bytes;
    }
    ebb_totals_keep_top(&times, EBB_TOP_ROWS);
    ebb_table *table =
        EBB_ADD_TABLE(tables, "replays", TITLE(cycle, "What is recomputed"), columns);
    EBB_EACH (row, times.rows) {
        const replay_totals *own = &by_name[row->key];
        EBB_ADD_ROW(table, NUMBER(row->total),
                    ebb_share_cell((double)row->total, (double)times.all.total), NUMBER(own->count),
                    NUMBER(own->rebuilt_bytes), NUMBER(own->scratch_bytes),
                    TEXT(ebb_name(&cycle->names, (uint32_t)row->key)));
    }
    free(times.rows.at);
    free(by_name);
}

static void add_largest_rebuilds(const ebb_plan *plan, ebb_table_list *tables) {
    static const ebb_column columns[] = {{"bytes", "size", EBB_CELL_BYTES},
                                         {"block", "block", EBB_CELL_TEXT},
                                         {"dropped_after", "dropped after", EBB_CELL_TEXT},
                                         {"rebuilt_by", "rebuilt by", EBB_CELL_TEXT},
                                         {"rebuilt_before", "before", EBB_CELL_TEXT}};
    const ebb_cycle *cycle = plan->cycle;
    ebb_totals drops = {0};
    for (size_t i = 0; i < cycle->blocks.count; i++)
        if (cycle->blocks.at[i].rebuilt_as)
            ebb_totals_add(&drops, i, cycle->blocks.at[i].size_bytes, 0);
    ebb_totals_keep_top(&drops, EBB_TOP_ROWS);
    ebb_table *table =
        EBB_ADD_TABLE(tables, "rebuilds", TITLE(cycle, "The largest rebuilds"), columns);
    EBB_EACH (row, drops.rows) {
        ebb_op_interval ops = ebb_dropped_ops(cycle, (uint32_t)row->key);
        uint32_t next = ops.before;
        while (ebb_is_replay(plan->rebuilds, next))
            next++;
        EBB_ADD_ROW(table, NUMBER(row->total),
                    TEXT(ebb_name(&cycle->names, cycle->blocks.at[row->key].label)),
                    TEXT(op_name(cycle, ops.after)), TEXT(op_name(cycle, ops.before)),
                    TEXT(op_name(cycle, next)));
    }
    free(drops.rows.at);
}

static ebb_cell slowdown_cell(const ebb_plan *plan) {
    return plan ? ebb_share_cell((double)ebb_added_ns(plan),
                                 (double)ebb_original_cycle(plan)->step_ns)
                : TEXT("no fit");
}

/* Results are in order of budget, and then best first. */
static void add_methods(const ebb_report *report, ebb_table_list *tables) {
    static const ebb_column columns[] = {
        {"budget_bytes", "budget", EBB_CELL_BYTES},
        {"slowdown", "best", EBB_CELL_SHARE},
        {"swapping_alone", "swapping alone", EBB_CELL_SHARE},
        {"recomputing_alone", "recomputing alone", EBB_CELL_SHARE}};
    ebb_table *table = EBB_ADD_TABLE(
        tables, "methods", TITLE(&report->analyzed->cycle, "The slowdown by each method"), columns);
    const ebb_strategy_result *result = report->comparison->results.at,
                              *end = result + report->comparison->results.count;
    while (result < end) {
        const ebb_plan *best = NULL, *swapping = NULL, *recomputing = NULL;
        uint64_t budget_bytes = result->plan.budget_bytes;
        for (; result < end && result->plan.budget_bytes == budget_bytes; result++) {
            const ebb_plan *plan = &result->plan;
            if (!result->fits || result->baseline || result->external)
                continue;
            best = best ? best : plan;
            swapping = swapping || plan->rebuilds ? swapping : plan;
            recomputing = recomputing || plan->swaps.count ? recomputing : plan;
        }
        EBB_ADD_ROW(table, NUMBER(budget_bytes), slowdown_cell(best), slowdown_cell(swapping),
                    slowdown_cell(recomputing));
    }
}

void ebb_add_rebuild_tables(const ebb_report *report, ebb_table_list *tables) {
    const ebb_planner_config *config = report->config;
    const ebb_strategy_result *winner = report->comparison->winner;
    if (config->recompute && config->budget_count > 1 &&
        !(config->swap && strcmp(config->swap, "none") == 0))
        add_methods(report, tables);
    if (!winner || !winner->plan.rebuilds)
        return;
    add_replays(&winner->plan, tables);
    add_largest_rebuilds(&winner->plan, tables);
}
