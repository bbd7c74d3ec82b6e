#include "planner/trials.h"

#include "sim/replay.h"

#include <math.h>

enum {
    COARSE_STEPS = 16, /* a power of two */
    FINE_STEPS = 4,    /* each refinement divides the spacing by this */
    REFINEMENTS = 2,
};

static bool has_time(const ebb_trials *t) {
    return ebb_now_ns() < t->choice->deadline_ns;
}

static void add_trial(ebb_trials *t, ebb_schedule schedule, uint64_t limit_bytes, bool coarse) {
    const ebb_cycle *cycle = t->choice->cycle;
    ebb_trial trial = {schedule.swaps, limit_bytes, .step_ns = llround(schedule.step_ns),
                       .host_bytes = ebb_host_peak_bytes(cycle, &schedule.swaps), .coarse = coarse};
    uint64_t hash = 0;
    EBB_EACH (swap, trial.swaps) {
        hash = ebb_mix(ebb_roll(hash, (uint64_t)swap->block << 32 | swap->out_by)) + swap->in_after;
        trial.moved_bytes += 2 * cycle->blocks.at[swap->block].size_bytes;
    }
    if (!trial.swaps.count || trial.host_bytes > t->host_budget_bytes ||
        ebb_map_get(&t->schedules_seen, hash) != EBB_NONE) {
        free(trial.swaps.at);
        return;
    }
    ebb_map_put(&t->schedules_seen, hash, 1);
    trial.floor_bytes = ebb_layout_floor_bytes(cycle, &trial.swaps);
    EBB_PUSH(t->trials, EBB_NEW(ebb_trial, 1));
    *t->trials.at[t->trials.count - 1] = trial;
}

static void try_limit(ebb_trials *t, int64_t wanted_bytes, bool coarse) {
    ebb_choice *choice = t->choice;
    uint64_t limit_bytes = (uint64_t)EBB_MAX(wanted_bytes, (int64_t)choice->lowest_bytes);
    if ((int64_t)limit_bytes >= ebb_heights_peak(&choice->loads) ||
        ebb_map_get(&t->limits_tried, limit_bytes) != EBB_NONE ||
        (t->limits_tried.count && !has_time(t)))
        return;
    ebb_map_put(&t->limits_tried, limit_bytes, 1);
    double *tuned = NULL;
    if (t->selector->tune) {
        tuned = EBB_NEW(double, choice->candidates.count);
        t->selector->tune(choice, limit_bytes, t->seed, tuned);
    }
    ebb_selection selection =
        ebb_select(choice, tuned ? tuned : ebb_scores(choice, t->selector), limit_bytes);
    for (size_t before = SIZE_MAX; selection.count < before;) { /* as selected, then pruned */
        before = selection.count;
        add_trial(t, ebb_no_overhead(choice, &selection), limit_bytes, coarse);
        ebb_schedule strict = ebb_stick_to_limit(choice, &selection, limit_bytes);
        ebb_tighten(choice, &strict);
        add_trial(t, strict, limit_bytes, coarse);
        ebb_prune(choice, &selection, limit_bytes);
    }
    free(selection.at);
    free(tuned);
}

static int by_floor(const void *left, const void *right) {
    const ebb_trial *a = *(ebb_trial *const *)left, *b = *(ebb_trial *const *)right;
    EBB_ORDER_BY(a->floor_bytes, b->floor_bytes);
    EBB_ORDER_BY(a->step_ns, b->step_ns);
    EBB_ORDER_BY(a->moved_bytes, b->moved_bytes);
    return EBB_COMPARE(a->limit_bytes, b->limit_bytes);
}

static int by_speed(const void *left, const void *right) {
    const ebb_trial *a = *(ebb_trial *const *)left, *b = *(ebb_trial *const *)right;
    EBB_ORDER_BY(a->step_ns, b->step_ns);
    EBB_ORDER_BY(a->moved_bytes, b->moved_bytes);
    return by_floor(left, right);
}

/* UINT64_MAX if it has not been placed and there is no time to. */
static uint64_t footprint_bytes(ebb_trials *t, ebb_trial *trial, size_t placer, bool urgent) {
    ebb_layout *layout = &trial->layouts[placer];
    if (!layout->offsets_bytes && (urgent || has_time(t)))
        *layout = ebb_lay_out(t->choice->cycle, &trial->swaps, ebb_placers[placer],
                              (ebb_effort){0, t->choice->deadline_ns, t->seed, true});
    return layout->offsets_bytes ? layout->footprint_bytes : UINT64_MAX;
}

static const ebb_trial *smallest(ebb_trials *t, double max_step_ns, size_t placer, bool coarse) {
    const ebb_trial *best = NULL;
    uint64_t best_bytes = UINT64_MAX;
    EBB_SORT(t->trials, by_floor);
    EBB_EACH (at, t->trials) {
        ebb_trial *trial = *at;
        if (trial->floor_bytes >= best_bytes)
            break;
        if ((double)trial->step_ns > max_step_ns || (coarse && !trial->coarse))
            continue;
        uint64_t bytes = footprint_bytes(t, trial, placer, !best);
        if (bytes < best_bytes) {
            best = trial;
            best_bytes = bytes;
        }
    }
    return best;
}

static const ebb_trial *fastest(ebb_trials *t, ebb_goal goal, size_t placer) {
    EBB_SORT(t->trials, by_speed);
    EBB_EACH (at, t->trials)
        if ((double)(*at)->step_ns <= goal.max_step_ns && (*at)->floor_bytes <= goal.budget_bytes &&
            footprint_bytes(t, *at, placer, false) <= goal.budget_bytes)
            return *at;
    return NULL;
}

const ebb_trial *ebb_trials_nearest(ebb_trials *t, ebb_goal goal, size_t placer) {
    return smallest(t, goal.max_step_ns, placer, true);
}

const ebb_trial *ebb_trials_best(ebb_trials *t, ebb_goal goal, size_t placer) {
    if (!goal.budget_bytes)
        return smallest(t, goal.max_step_ns, placer, false);
    const ebb_trial *best = fastest(t, goal, placer);
    if (!best) /* time may have run out */
        best = ebb_trials_nearest(t, goal, placer);
    return best && best->layouts[placer].footprint_bytes <= goal.budget_bytes ? best : NULL;
}

void ebb_trials_search(ebb_trials *t, ebb_goal goal) {
    int64_t lowest_bytes = (int64_t)t->choice->lowest_bytes;
    int64_t spacing_bytes = (ebb_heights_peak(&t->choice->loads) - lowest_bytes) / COARSE_STEPS;
    try_limit(t, lowest_bytes, true);
    for (int64_t stride = COARSE_STEPS; stride > 1; stride /= 2) /* spread, if time runs short */
        for (int64_t i = stride / 2; i < COARSE_STEPS; i += stride)
            try_limit(t, lowest_bytes + i * spacing_bytes, true);
    for (int level = 0; level < REFINEMENTS; level++) {
        spacing_bytes /= FINE_STEPS;
        for (size_t placer = 0; placer < EBB_PLACER_COUNT; placer++) {
            if (!t->placers[placer])
                continue;
            const ebb_trial *best = ebb_trials_best(t, goal, placer);
            int64_t centre_bytes = best                ? (int64_t)best->limit_bytes
                                   : goal.budget_bytes ? (int64_t)goal.budget_bytes
                                                       : ebb_heights_peak(&t->choice->loads);
            for (int64_t i = 1 - FINE_STEPS; i < FINE_STEPS; i++)
                try_limit(t, centre_bytes + i * spacing_bytes, false);
        }
    }
}

void ebb_trials_free(ebb_trials *t) {
    EBB_EACH (trial, t->trials) {
        for (size_t placer = 0; placer < EBB_PLACER_COUNT; placer++)
            free((*trial)->layouts[placer].offsets_bytes);
        free((*trial)->swaps.at);
        free(*trial);
    }
    free(t->trials.at);
    ebb_map_free(&t->limits_tried);
    ebb_map_free(&t->schedules_seen);
}
