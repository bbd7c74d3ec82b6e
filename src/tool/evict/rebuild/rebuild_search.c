#include "tool/evict/rebuild/rebuild_search.h"

#include "base/parallel.h"
#include "tool/evict/rebuild/trial.h"
#include "tool/evict/search/search.h"
#include "tool/evict/swap_groups.h"
#include "tool/steps/replay_cost.h"

#include <math.h>

enum {
    SHARE_TRIALS = 6,  /* to find the link's share */
    MARGIN_TRIALS = 5, /* to find how far the arena exceeds the load */
    LIMIT_TRIALS = 9,  /* to find the lowest load within the slowdown */
};

/* As fractions of the work allowed. The rest is left for placement, and for slow machines. */
#define TRIAL_WORK 0.014
#define SWAP_SEARCH_WORK 0.12

#define SHARE_BACKOFF 0.97 /* after a trial that stalls */
#define SAFE_SHARE 0.75    /* one that seldom stalls */

/* One of the independent searches that run in parallel. */
typedef struct {
    const ebb_rebuild_search *search;
    const ebb_drop_problem *problem;
    bool swaps;
    ebb_trial_state trials;
    EBB_VEC(ebb_rebuild_candidate) candidates;
    bool timed_out;
} rebuild_job;

static uint64_t footprint_of(const ebb_rebuild_search *search, const ebb_rebuild_candidate *found) {
    return found->plan->layouts[search->placer].footprint_bytes;
}

static bool has_time(rebuild_job *job) {
    job->timed_out |= ebb_now_ns() >= job->search->deadline_ns;
    return !job->timed_out;
}

static const ebb_rebuild_candidate *best_of(const rebuild_job *job, ebb_goal goal) {
    const ebb_rebuild_candidate *best = NULL;
    EBB_EACH (found, job->candidates)
        if (ebb_candidate_plan_is_better(found->plan, best ? best->plan : NULL, goal,
                                         job->search->placer))
            best = found;
    return best;
}

/* Takes the trial. Returns its footprint. */
static uint64_t place(rebuild_job *job, ebb_trial *trial, uint64_t budget_bytes) {
    ebb_rebuild_candidate found = {trial->rebuilds,
                                   ebb_trial_place(&job->trials, trial, budget_bytes)};
    uint64_t bytes = footprint_of(job->search, &found);
    if (found.rebuilds->cycle.has_drops &&
        found.plan->host_bytes <= job->search->host_budget_bytes &&
        ebb_window_pages(&found.rebuilds->cycle, &found.plan->swaps) <= EBB_MAX_WINDOW_PAGES) {
        EBB_PUSH(job->candidates, found);
    } else {
        ebb_candidate_plan_free(found.plan);
        ebb_rebuilds_release(found.rebuilds);
    }
    return bytes;
}

/* Runs the whole swap search on a step with rebuilds. */
static void search_swaps(rebuild_job *job, ebb_rebuilds *rebuilds, ebb_goal goal, double work_ns) {
    const ebb_rebuild_search *search = job->search;
    const ebb_cycle *cycle = &rebuilds->cycle;
    if (!cycle->has_drops || (double)cycle->step_ns > goal.max_step_ns || !has_time(job))
        return;
    ebb_bounds bounds =
        ebb_bounds_find(cycle, &search->link, goal.max_step_ns - (double)cycle->step_ns);
    ebb_swap_groups groups = ebb_group_blocks(cycle);
    ebb_candidate_pool pool = {&groups.cycle, search->host_budget_bytes, search->seed,
                               .deadline_ns = search->deadline_ns};
    ebb_search_evictions(
        &(ebb_eviction_search){search->link, search->placer, &bounds, &goal, 1, (int64_t)work_ns},
        &pool);
    const ebb_candidate_plan *best = ebb_candidate_pool_best(&pool, goal, search->placer);
    for (size_t i = 0; i < pool.candidates.count; i++)
        if (pool.candidates.at[i] == best && ebb_is_placed(&best->layouts[search->placer])) {
            EBB_PUSH(job->candidates, {ebb_rebuilds_retain(rebuilds), pool.candidates.at[i]});
            pool.candidates.at[i] = NULL;
        }
    job->timed_out |= pool.timed_out;
    ebb_candidate_pool_free(&pool);
    ebb_swap_groups_free(&groups);
}

/* The link's share that gives the shortest step. More is better until copies begin to stall. */
static double find_share(rebuild_job *job, int64_t limit_bytes) {
    double low = 0, high = 2, best = 0, best_ns = INFINITY;
    double ideal_ns = (double)job->problem->cycle->step_ns;
    for (int i = 0; i < SHARE_TRIALS && best_ns > ideal_ns && has_time(job); i++) {
        double share = (low + high) / 2;
        ebb_trial trial = ebb_trial_run(&job->trials, limit_bytes, share);
        if (trial.cost_ns < best_ns) {
            best_ns = trial.cost_ns;
            best = share;
        }
        *(ebb_trial_overloads_link(&job->trials, &trial) ? &high : &low) = share;
        ebb_trial_free(&trial);
    }
    return best;
}

static bool stalls_much(const ebb_rebuild_candidate *found) {
    enum { NEGLIGIBLE_DIVISOR = 512 };
    int64_t busy_ns = found->rebuilds->cycle.step_ns;
    return found->plan->step_ns - busy_ns > busy_ns / NEGLIGIBLE_DIVISOR;
}

/* The arena exceeds the load by a margin that is known only after placement. Returns whether
 * the goal was met, if only by a trial that drops nothing and so is no candidate. */
static bool meet_budget(rebuild_job *job, ebb_goal goal, double work_ns) {
    enum { FIRST_MARGIN_DIVISOR = 256, TOLERANCE_DIVISOR = 2048 };
    int64_t top_bytes = (int64_t)ebb_layout_height_within(job->problem->cycle, goal.budget_bytes);
    top_bytes = EBB_MIN(top_bytes, job->problem->peak_bytes - 1);
    int64_t low_bytes = 0, high_bytes = top_bytes,
            limit_bytes = top_bytes - top_bytes / FIRST_MARGIN_DIVISOR;
    double share = job->swaps ? find_share(job, limit_bytes) : 0;
    bool met = false;
    ebb_rebuilds *first = NULL;
    for (int i = 0; i < MARGIN_TRIALS * (low_bytes ? 1 : 2) && has_time(job); i++) {
        ebb_trial trial = ebb_trial_run(&job->trials, limit_bytes, share);
        bool out_of_reach = trial.load_bytes > top_bytes || trial.exceeds_limits;
        if (job->swaps && ebb_trial_overloads_link(&job->trials, &trial))
            share *= SHARE_BACKOFF;
        first = first ? first : ebb_rebuilds_retain(trial.rebuilds);
        uint64_t bytes = place(job, &trial, goal.budget_bytes);
        met |= !out_of_reach && bytes <= goal.budget_bytes &&
               trial.schedule.step_ns <= goal.max_step_ns;
        if (out_of_reach && i && !low_bytes)
            break;
        if (out_of_reach && !low_bytes)
            continue;
        *(bytes <= goal.budget_bytes ? &low_bytes : &high_bytes) = limit_bytes;
        if (high_bytes - low_bytes <= top_bytes / TOLERANCE_DIVISOR)
            break;
        if (low_bytes)
            limit_bytes = (low_bytes + high_bytes) / 2;
        else
            limit_bytes -= EBB_MAX((int64_t)(bytes - goal.budget_bytes), top_bytes - limit_bytes);
    }
    const ebb_rebuild_candidate *best = best_of(job, (ebb_goal){goal.budget_bytes, INFINITY});
    if (job->swaps && best && stalls_much(best))
        search_swaps(job, best->rebuilds, goal, SWAP_SEARCH_WORK * work_ns);
    else if (job->swaps && !best && !met && first) /* that search also anneals with placement */
        search_swaps(job, first, goal, 3 * SWAP_SEARCH_WORK * work_ns);
    ebb_rebuilds_release(first);
    return met || best_of(job, goal);
}

/* Bisects the limit on the load. With no swaps, a trial that misses its limit may still be the
 * lowest yet. The swap search then uses any slowdown that is left. */
static void minimize_memory(rebuild_job *job, double work_ns) {
    ebb_goal goal = {0, job->search->goals->max_step_ns};
    double share = job->swaps ? SAFE_SHARE : 0;
    int64_t low_bytes = 0, high_bytes = job->problem->peak_bytes;
    int64_t least_ns = job->problem->cycle->step_ns + ebb_lineage_cost_ns(job->problem->cycle);
    ebb_rebuilds *lowest = NULL;
    for (int i = 0; i < LIMIT_TRIALS && has_time(job); i++) {
        int64_t limit_bytes = (low_bytes + high_bytes) / 2;
        int64_t reached_bytes =
            limit_bytes + ebb_trial_choose_drops(&job->trials, limit_bytes, share);
        bool fast = (double)(least_ns + job->trials.annealer.set.replay_ns) <= goal.max_step_ns;
        if (!fast || reached_bytes > limit_bytes)
            low_bytes = limit_bytes;
        if (!fast || reached_bytes > (job->swaps ? limit_bytes : high_bytes))
            continue;
        high_bytes = reached_bytes;
        ebb_trial trial = ebb_trial_expand(&job->trials);
        ebb_rebuilds_release(lowest);
        lowest = ebb_rebuilds_retain(trial.rebuilds);
        if (job->swaps)
            ebb_trial_free(&trial);
        else
            place(job, &trial, 0);
    }
    if (lowest && job->swaps)
        search_swaps(job, lowest, goal, 2 * SWAP_SEARCH_WORK * work_ns);
    ebb_rebuilds_release(lowest);
}

static void begin_trials(rebuild_job *job, double work_ns) {
    const ebb_rebuild_search *search = job->search;
    ebb_trial_state_init(&job->trials, job->problem,
                         &(ebb_trial_settings){search->link, job->swaps, search->placer,
                                               search->host_budget_bytes, search->seed,
                                               TRIAL_WORK * work_ns, search->deadline_ns});
}

/* From the highest budget down. The smallest plan answers one that is missed, and all below it. Its
 * search starts afresh, so that planning again with its footprint as the budget finds it again. */
static void run_job(void *jobs, size_t index) {
    rebuild_job *job = (rebuild_job *)jobs + index;
    const ebb_rebuild_search *search = job->search;
    double work_ns = (double)search->work_ns / (double)search->goal_count;
    bool met = search->goals->budget_bytes;
    begin_trials(job, work_ns);
    for (size_t i = search->goal_count; met && i-- > 0;)
        met = meet_budget(job, search->goals[i], work_ns);
    ebb_trial_state_free(&job->trials);
    if (!met) {
        size_t first = job->candidates.count;
        begin_trials(job, (double)search->work_ns);
        minimize_memory(job, (double)search->work_ns);
        ebb_trial_state_free(&job->trials);
        for (size_t i = 0; i < job->candidates.count; i++)
            job->candidates.at[i].plan->budget_independent = i >= first;
    }
    has_time(job);
}

void ebb_search_rebuilds(ebb_rebuild_search *search) {
    ebb_drop_problem problem;
    ebb_drop_problem_init(&problem, search->cycle);
    rebuild_job jobs[] = {{search, &problem, .swaps = search->swaps},
                          {search, &problem, .swaps = false}};
    size_t count = !problem.droppable.count ? 0 : search->swaps ? 2 : 1;
    ebb_parallel(count, run_job, jobs);
    for (rebuild_job *job = jobs; job < jobs + count; job++) {
        EBB_EACH (found, job->candidates)
            EBB_PUSH(search->candidates, *found);
        search->timed_out |= job->timed_out;
        free(job->candidates.at);
    }
    ebb_drop_problem_free(&problem);
}

void ebb_rebuild_search_free(ebb_rebuild_search *search) {
    EBB_EACH (found, search->candidates) {
        ebb_candidate_plan_free(found->plan);
        ebb_rebuilds_release(found->rebuilds);
    }
    free(search->candidates.at);
}

const ebb_rebuild_candidate *ebb_best_rebuild_candidate(const ebb_rebuild_search *search,
                                                        ebb_goal goal, bool with_swaps) {
    const ebb_rebuild_candidate *best = NULL;
    for (int nearest = 0; nearest < 2 && !best; nearest++, goal.budget_bytes = 0)
        EBB_EACH (found, search->candidates)
            if ((found->plan->swaps.count > 0) == with_swaps &&
                (!nearest || found->plan->budget_independent) &&
                ebb_candidate_plan_is_better(found->plan, best ? best->plan : NULL, goal,
                                             search->placer))
                best = found;
    return best;
}
