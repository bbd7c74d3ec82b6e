#include "tool/evict/rebuild/trial.h"

#include "tool/evict/lengthen_swaps.h"
#include "tool/evict/rebuild/expand.h"
#include "tool/evict/search/anneal.h"
#include "tool/evict/swap_groups.h"

#include <math.h>

#define NO_SWAP_PRICE 1e3     /* ns for a byte over the limit, if nothing else can take it */
#define NO_SWAP_BYTES 1024    /* and this many over it cost at least a whole step */
#define SWAP_WORK 0.25        /* as a fraction of the work on drops */
#define NEGLIGIBLE_STALL 0.02 /* as a fraction of the time spent on replays */

/* The link is taken to be empty where the load is lowest. It fills at its rate from there until the
 * peak, and must have emptied again a step later. */
static void estimate_link_bytes(ebb_trial_state *state, const ebb_drop_problem *problem) {
    uint32_t count = problem->op_count, valley = 0, peak = 0;
    const int64_t *loads = problem->loads + 1;
    for (uint32_t op = 0; op < count; op++) {
        valley = loads[2 * (size_t)op] < loads[2 * (size_t)valley] ? op : valley;
        peak = loads[2 * (size_t)op] > loads[2 * (size_t)peak] ? op : peak;
    }
    peak += peak < valley ? count : 0;
    const uint64_t *rates = state->settings.link.bytes_per_s;
    double *starts_ns = ebb_op_starts_over(problem->cycle, 2);
    for (uint32_t op = valley; op < valley + count; op++) {
        double out_bytes =
            (starts_ns[EBB_MIN(op, peak)] - starts_ns[valley]) * (double)rates[EBB_OUT] / 1e9;
        double in_bytes =
            (starts_ns[valley + count] - starts_ns[op + 1]) * (double)rates[EBB_IN] / 1e9;
        double most_bytes =
            fmin((double)state->settings.host_budget_bytes, (double)problem->peak_bytes);
        state->link_bytes[op % count] = (int64_t)fmin(fmin(out_bytes, in_bytes), most_bytes);
    }
    free(starts_ns);
}

void ebb_trial_state_init(ebb_trial_state *state, const ebb_drop_problem *problem,
                          const ebb_trial_settings *settings) {
    *state = (ebb_trial_state){*settings, .link_bytes = EBB_NEW(int64_t, problem->op_count),
                               .limits_bytes = EBB_NEW(int64_t, problem->op_count)};
    ebb_drop_annealer_init(&state->annealer, problem, settings->seed);
    if (settings->swaps)
        estimate_link_bytes(state, problem);
}

void ebb_trial_state_free(ebb_trial_state *state) {
    ebb_drop_annealer_free(&state->annealer);
    free(state->link_bytes);
    free(state->limits_bytes);
}

/* A stall makes up for a link that has no time, but nothing makes up for a host that has no room.
 * So drops that leave more than the host can hold are chosen again, at the price of not fitting. */
int64_t ebb_trial_choose_drops(ebb_trial_state *state, int64_t limit_bytes, double share) {
    const ebb_trial_settings *settings = &state->settings;
    const ebb_drop_problem *problem = state->annealer.set.problem;
    int64_t most_bytes = 0;
    for (uint32_t op = 0; op < problem->op_count; op++) {
        int64_t link_bytes = (int64_t)(share * (double)state->link_bytes[op]);
        state->limits_bytes[op] = limit_bytes + link_bytes;
        most_bytes = EBB_MAX(most_bytes, link_bytes);
    }
    /* A byte that the link has no time for stalls the step on its way out, and again coming in. */
    double stall_price = 1e9 / (double)settings->link.bytes_per_s[EBB_OUT] +
                         1e9 / (double)settings->link.bytes_per_s[EBB_IN];
    double no_swap_price = fmax(NO_SWAP_PRICE, (double)problem->cycle->step_ns / NO_SWAP_BYTES);
    if (settings->swaps) {
        int64_t excess_bytes = ebb_anneal_drops(
            &state->annealer, &(ebb_drop_round){state->limits_bytes, stall_price, settings->work_ns,
                                                settings->deadline_ns, false});
        if (!excess_bytes || (uint64_t)(most_bytes + excess_bytes) <= settings->host_budget_bytes)
            return excess_bytes;
    }
    return ebb_anneal_drops(&state->annealer,
                            &(ebb_drop_round){state->limits_bytes, no_swap_price, settings->work_ns,
                                              settings->deadline_ns, true});
}

ebb_trial ebb_trial_expand(const ebb_trial_state *state) {
    ebb_rebuilds *rebuilds = ebb_expand_step(&state->annealer.set);
    return (ebb_trial){rebuilds, .schedule.step_ns = (double)rebuilds->cycle.step_ns};
}

static void add_swaps(const ebb_trial_settings *settings, int64_t limit_bytes, ebb_trial *trial) {
    ebb_eviction_problem problem;
    ebb_swap_groups groups = ebb_group_blocks(&trial->rebuilds->cycle);
    ebb_eviction_problem_init(&problem, &groups.cycle, &settings->link,
                              settings->host_budget_bytes);
    ebb_annealer *annealer = ebb_annealer_new(&problem, 1, settings->seed);
    ebb_saved_solution best = {0};
    ebb_anneal_start(annealer, limit_bytes, &best);
    ebb_anneal(annealer, SWAP_WORK * settings->work_ns, 0, settings->deadline_ns, &best);
    if (best.evictions.count)
        trial->schedule = ebb_saved_solution_schedule(annealer, &best);
    EBB_EACH (eviction, best.evictions)
        trial->overhead_ns += problem.intervals.at[eviction->interval].overhead_ns;
    trial->load_bytes = best.limit_bytes;
    trial->exceeds_limits = best.exceeds_limits;
    free(best.evictions.at);
    ebb_annealer_free(annealer);
    ebb_eviction_problem_free(&problem);
    ebb_swap_groups_free(&groups);
}

ebb_trial ebb_trial_run(ebb_trial_state *state, int64_t limit_bytes, double share) {
    int64_t excess_bytes = ebb_trial_choose_drops(state, limit_bytes, share);
    ebb_trial trial = ebb_trial_expand(state);
    trial.load_bytes = limit_bytes + excess_bytes;
    if (state->settings.swaps)
        add_swaps(&state->settings, limit_bytes, &trial);
    trial.cost_ns =
        trial.exceeds_limits || trial.load_bytes > limit_bytes ? INFINITY : trial.schedule.step_ns;
    return trial;
}

bool ebb_trial_overloads_link(const ebb_trial_state *state, const ebb_trial *trial) {
    double stall_ns =
        trial->schedule.step_ns - trial->overhead_ns - (double)trial->rebuilds->cycle.step_ns;
    return isinf(trial->cost_ns) ||
           stall_ns > NEGLIGIBLE_STALL * (double)state->annealer.set.replay_ns;
}

ebb_candidate_plan *ebb_trial_place(const ebb_trial_state *state, ebb_trial *trial,
                                    uint64_t budget_bytes) {
    const ebb_trial_settings *settings = &state->settings;
    const ebb_cycle *cycle = &trial->rebuilds->cycle;
    ebb_swap_groups groups = {0};
    if (trial->schedule.swaps.count) {
        groups = ebb_group_blocks(cycle);
        cycle = &groups.cycle;
        ebb_lengthen_swaps(cycle, &settings->link, &trial->schedule);
    }
    ebb_candidate_plan *plan = ebb_candidate_plan_new(cycle, trial->schedule);
    trial->schedule.swaps = (ebb_swaps){0};
    plan->layouts[settings->placer] =
        ebb_lay_out(cycle, &plan->swaps, ebb_placers[settings->placer],
                    (ebb_effort){budget_bytes, settings->deadline_ns, settings->seed, true});
    ebb_swap_groups_free(&groups);
    return plan;
}

void ebb_trial_free(ebb_trial *trial) {
    ebb_rebuilds_release(trial->rebuilds);
    free(trial->schedule.swaps.at);
}
