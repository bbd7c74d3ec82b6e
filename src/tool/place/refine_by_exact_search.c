/* Many short attempts beat one long one, since a search that starts badly seldom recovers. So
 * attempts vary in solver, heuristic and ceiling, and their work limits follow the restart sequence
 * of Luby, Sinclair and Zuckerman. Ceilings are not bisected: giving up proves nothing, and a
 * tighter ceiling can be easier.
 *
 * A round runs attempts on every core, but ends as if they had run one by one: at the first that
 * decides something or reaches the work limit. So the result does not depend on the number of
 * cores. */
#include "tool/place/refine_by_exact_search.h"

#include "base/parallel.h"
#include "tool/place/exact_solvers.h"

#include <pthread.h>
#include <string.h>

/* The numbers of solvers, ceiling levels and heuristics are coprime, so every combination comes
 * up. */
enum {
    SOLVERS = 5,
    CEILING_LEVELS = 7,
    ATTEMPTS_PER_SCALE = 16,
    ROUND_ATTEMPTS = 256,
    SMALL_ITEMS = 1000
};

static ebb_subproblem_solver *const small_solvers[SOLVERS] = {
    ebb_solve_whole, ebb_solve_whole, ebb_solve_whole, ebb_solve_largest_core, ebb_solve_windows};
static ebb_subproblem_solver *const large_solvers[SOLVERS] = {
    ebb_solve_peak_core, ebb_solve_largest_core, ebb_solve_whole, ebb_solve_largest_core,
    ebb_solve_windows};

typedef struct {
    size_t attempts, solver, level;
    uint64_t failures, wasted_work; /* since the last gain */
} progress;

typedef struct {
    ebb_cutoff cutoff;
    ebb_attempt attempt;
    ebb_fit_result result;
    uint64_t *offsets_bytes; /* if it fits */
    bool done;
} job;

typedef struct {
    const ebb_reduced_problem *problem;
    const ebb_effort *effort;
    progress before;
    job jobs[ROUND_ATTEMPTS];
    pthread_mutex_t lock; /* guards what follows, and each job's `done` */
    size_t counted, end;  /* the jobs whose work is in the total, and those that matter */
    uint64_t wasted_work;
} round_state;

/* 1, 1, 2, 1, 1, 2, 4, ... */
static uint64_t luby(uint64_t index) {
    for (index++; (index + 1) & index;)
        index -= (UINT64_C(1) << (63 - __builtin_clzll(index))) - 1;
    return (index + 1) / 2;
}

static bool may_meet_budget(const ebb_reduced_problem *p, const ebb_effort *effort) {
    return effort->target_bytes >= p->bound_bytes;
}

/* The work that may pass without a gain. It is in proportion to what is left to gain: a few
 * seconds' worth for 1%, and less on a small problem. It never depends on the clock, so that
 * results repeat. */
static uint64_t work_limit(const ebb_reduced_problem *p, const ebb_effort *effort) {
    if (may_meet_budget(p, effort))
        return UINT64_MAX;
    double gap_fraction = (double)(p->height_bytes - p->bound_bytes) / (double)p->height_bytes;
    double items = (double)EBB_MIN(p->packing.items.count + 20, 500);
    return (uint64_t)(1e6 * gap_fraction * items * items);
}

/* Level 0 aims at the lower bound, and each later level at half the previous gain. The last may aim
 * at a single byte, which can prove the height optimal. Most attempts aim at the budget instead, if
 * it may be reachable. */
static uint64_t ceiling_bytes(const round_state *r, size_t index) {
    const ebb_reduced_problem *p = r->problem;
    size_t number = r->before.attempts + index, level = (r->before.level + index) % CEILING_LEVELS;
    if (may_meet_budget(p, r->effort) && number % 3 < 2)
        return r->effort->target_bytes;
    uint64_t step_bytes =
        level == CEILING_LEVELS - 1 && number % 2 ? 1 : (p->height_bytes - p->bound_bytes) >> level;
    return p->height_bytes - EBB_MAX(step_bytes, 1);
}

static void end_at(round_state *r, size_t end) {
    while (r->end > end)
        r->jobs[--r->end].cutoff.ceiling_bytes = 0;
}

static void finish_job(round_state *r, size_t index) {
    pthread_mutex_lock(&r->lock);
    r->jobs[index].done = true;
    if (r->jobs[index].result != EBB_UNDECIDED)
        end_at(r, index + 1);
    while (r->counted < r->end && r->jobs[r->counted].done) {
        r->wasted_work += r->jobs[r->counted++].attempt.work;
        if (r->wasted_work > work_limit(r->problem, r->effort))
            end_at(r, r->counted);
    }
    pthread_mutex_unlock(&r->lock);
}

static void run(void *context, size_t index) {
    round_state *r = context;
    job *j = &r->jobs[index];
    if (ebb_is_cut_off(&j->cutoff, 1, 0))
        return;
    size_t number = r->before.attempts + index;
    size_t count = r->problem->packing.items.count;
    ebb_attempt attempt = {.ceiling_bytes = ceiling_bytes(r, index),
                           .work_scale = luby((r->before.failures + index) / ATTEMPTS_PER_SCALE),
                           .heuristic_id = number,
                           .random = ebb_mix(r->effort->seed) + ebb_mix(number),
                           .cutoff = &j->cutoff,
                           .max_work = work_limit(r->problem, r->effort) - r->before.wasted_work,
                           .work = EBB_PASS_WORK / 10 * count};
    uint64_t *offsets_bytes = EBB_NEW(uint64_t, count);
    ebb_subproblem_solver *solver =
        (count <= SMALL_ITEMS ? small_solvers
                              : large_solvers)[(r->before.solver + index) % SOLVERS];
    j->result = solver(r->problem, &attempt, offsets_bytes);
    j->attempt = attempt;
    if (j->result == EBB_FITS)
        j->offsets_bytes = offsets_bytes;
    else
        free(offsets_bytes);
    finish_job(r, index);
}

/* After a gain, the next round starts with the same solver and the next lower ceiling. */
static progress finish_round(const round_state *r, ebb_reduced_problem *p) {
    const job *last = &r->jobs[r->end - 1];
    progress after = {r->before.attempts + r->end, r->before.solver + r->end,
                      (r->before.level + r->end) % CEILING_LEVELS, r->before.failures + r->end,
                      r->wasted_work};
    if (last->result == EBB_CANNOT_FIT)
        p->bound_bytes = last->attempt.ceiling_bytes + 1;
    if (last->result != EBB_FITS)
        return after;
    memcpy(p->offsets_bytes, last->offsets_bytes, p->packing.items.count * sizeof(uint64_t));
    p->height_bytes = ebb_packing_height_bytes(&p->packing, p->offsets_bytes);
    size_t level = (after.level + CEILING_LEVELS - 1) % CEILING_LEVELS;
    return (progress){after.attempts, after.solver - 1, .level = level - (level > 0)};
}

static progress run_round(ebb_reduced_problem *problem, const ebb_effort *effort, progress before) {
    round_state r = {problem,
                     effort,
                     before,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .end = ROUND_ATTEMPTS,
                     .wasted_work = before.wasted_work};
    for (size_t i = 0; i < ROUND_ATTEMPTS; i++)
        r.jobs[i].cutoff = (ebb_cutoff){EBB_NO_HEIGHT, effort->deadline_ns};
    ebb_parallel(ROUND_ATTEMPTS, run, &r);
    progress after = finish_round(&r, problem);
    for (size_t i = 0; i < ROUND_ATTEMPTS; i++)
        free(r.jobs[i].offsets_bytes);
    return after;
}

static bool is_worth_a_round(const ebb_reduced_problem *p, const ebb_effort *effort,
                             progress so_far) {
    return p->height_bytes > EBB_MAX(p->bound_bytes, effort->target_bytes) &&
           so_far.wasted_work + EBB_PASS_WORK * p->packing.items.count <= work_limit(p, effort) &&
           ebb_now_ns() < effort->deadline_ns;
}

void ebb_refine(ebb_reduced_problem *problem, const ebb_effort *effort) {
    for (progress so_far = {0}; is_worth_a_round(problem, effort, so_far);)
        so_far = run_round(problem, effort, so_far);
}
