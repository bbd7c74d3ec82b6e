/* The "lanes" figure: stalls, replays, offloads and prefetches over one simulated step of the best
 * plan. */
#include "tool/report/figures/downsample.h"
#include "tool/sim/replay.h"

#include <math.h>

EBB_EMBED_FILE(ebb_copy_timeline_script, "analysis/copy_timeline.gp");

enum { SLICES = 500 }; /* bars within one slice of a step are joined */

typedef struct {
    double begin_ns, end_ns, busy_ns;
    uint64_t bytes;
} timeline_bar;

typedef EBB_VEC(timeline_bar) timeline_bars;

static int by_begin(const void *left, const void *right) {
    return EBB_COMPARE(((const timeline_bar *)left)->begin_ns,
                       ((const timeline_bar *)right)->begin_ns);
}

/* What began in the step before is drawn at the end of this one. Its bytes count once. */
static void add_bar(timeline_bars *lane, double step_ns, double begin_ns, double end_ns,
                    uint64_t bytes) {
    double length_ns = fmin(end_ns - begin_ns, step_ns);
    begin_ns -= floor(begin_ns / step_ns) * step_ns;
    double first_ns = fmin(length_ns, step_ns - begin_ns), rest_ns = length_ns - first_ns;
    EBB_PUSH(*lane, {begin_ns, begin_ns + first_ns, first_ns, bytes});
    if (rest_ns >= 1)
        EBB_PUSH(*lane, {0, rest_ns, rest_ns, 0});
}

/* Frees the lane. Returns how long it is busy. */
static double put_lane(ebb_table *table, const char *series, timeline_bars *lane, double step_ns) {
    double total_ns = 0;
    EBB_SORT(*lane, by_begin);
    for (size_t i = 0; i < lane->count;) {
        timeline_bar joined = lane->at[i++];
        for (; i < lane->count && lane->at[i].end_ns - joined.begin_ns < step_ns / SLICES; i++) {
            joined.end_ns = lane->at[i].end_ns;
            joined.busy_ns += lane->at[i].busy_ns;
            joined.bytes += lane->at[i].bytes;
        }
        EBB_ADD_ROW(table, EBB_TEXT_CELL(series), EBB_NUMBER_CELL(llround(joined.begin_ns)),
                    EBB_NUMBER_CELL(llround(joined.end_ns)),
                    EBB_NUMBER_CELL(llround(joined.busy_ns)), EBB_NUMBER_CELL(joined.bytes));
        total_ns += joined.busy_ns;
    }
    free(lane->at);
    return total_ns;
}

bool ebb_copy_timeline_figure(const ebb_report *report, ebb_figure *figure) {
    static const ebb_column columns[] = {{"series", "", EBB_CELL_TEXT},
                                         {"begin_ns", "", EBB_CELL_NS},
                                         {"end_ns", "", EBB_CELL_NS},
                                         {"busy_ns", "", EBB_CELL_NS},
                                         {"bytes", "", EBB_CELL_BYTES}};
    const ebb_strategy_result *shown = ebb_shown_result(report);
    if (!shown || !ebb_plan_evicts(&shown->plan) || shown->plan.step_ns <= 0)
        return false;
    const ebb_plan *plan = &shown->plan;
    const ebb_cycle *cycle = plan->cycle;
    ebb_replay_times t = {EBB_NEW(double, cycle->ops.count + 1),
                          EBB_NEW(ebb_copy_times, 2 * plan->swaps.count)};
    ebb_replay(cycle, &plan->swaps, &plan->link, &t);
    double zero_ns = t.starts_ns[0], step_ns = fmax(t.starts_ns[cycle->ops.count] - zero_ns, 1);
    timeline_bars stalls = {0}, replays = {0}, copies[2] = {0};
    for (size_t op = 0; op < cycle->ops.count; op++) {
        double ended_ns = t.starts_ns[op] + (double)cycle->ops.at[op].duration_ns;
        if (ebb_is_replay(plan->rebuilds, op))
            add_bar(&replays, step_ns, t.starts_ns[op] - zero_ns, ended_ns - zero_ns, 0);
        if (t.starts_ns[op + 1] - ended_ns >= 0.5)
            add_bar(&stalls, step_ns, ended_ns - zero_ns, t.starts_ns[op + 1] - zero_ns, 0);
    }
    for (size_t i = 0; i < 2 * plan->swaps.count; i++)
        add_bar(&copies[i % 2], step_ns, t.copies[i].begin_ns - zero_ns,
                t.copies[i].end_ns - zero_ns,
                cycle->blocks.at[plan->swaps.at[i / 2].block].size_bytes);
    free(t.starts_ns);
    free(t.copies);

    *figure = (ebb_figure){"Copies and stalls in a step", .script = ebb_copy_timeline_script};
    ebb_table *table = EBB_BEGIN_FIGURE(figure, plan->moved_bytes, columns);
    double stall_ns = put_lane(table, "stall", &stalls, step_ns);
    ebb_figure_set_text(figure, "stall_text", "%s", ebb_duration_text(llround(stall_ns)).text);
    if (plan->rebuilds)
        ebb_figure_set_text(
            figure, "replay_text", "%s",
            ebb_duration_text(llround(put_lane(table, "replay", &replays, step_ns))).text);
    ebb_figure_set_number(figure, "out_share",
                          put_lane(table, "out", &copies[EBB_OUT], step_ns) / step_ns);
    ebb_figure_set_number(figure, "in_share",
                          put_lane(table, "in", &copies[EBB_IN], step_ns) / step_ns);
    ebb_figure_set_axis(figure, "step", &(ebb_axis){EBB_AXIS_TIME, .length = llround(step_ns)});
    figure->caption =
        ebb_format("Simulated, for --swap %s --place %s: %zu swaps offload and "
                   "prefetch %s. In a stall, the program waits for a copy to finish.%s",
                   plan->swap_name, plan->place_name, plan->swaps.count,
                   ebb_size_text(plan->moved_bytes / 2).text,
                   ebb_is_estimate(plan) ? " Recomputation is an estimate." : "");
    return true;
}
