/* Many short attempts beat one long one, since a search that begins badly seldom recovers. So
 * attempts vary in tactic, style and ceiling, and their stamina follows the restart sequence of
 * Luby, Sinclair and Zuckerman. Ceilings are not bisected: giving up proves nothing, and a tighter
 * one can be easier.
 *
 * A round runs attempts on every core, but ends as if they had run one by one: at the first that
 * decides something, or that uses up the patience. So the result does not depend on the cores. */
#include "tool/place/refine.h"

#include "base/parallel.h"
#include "tool/place/subproblems.h"

#include <pthread.h>
#include <string.h>

/* Tactics, rungs and the search's styles have coprime periods, so every combination comes up. */
enum { TACTICS = 5, RUNGS = 7, ATTEMPTS_A_STAMINA = 16, ROUND_ATTEMPTS = 256, SMALL_ITEMS = 1000 };

static ebb_subproblem_solver *const small_tactics[TACTICS] = {
    ebb_solve_whole, ebb_solve_whole, ebb_solve_whole, ebb_solve_largest_core, ebb_solve_windows};
static ebb_subproblem_solver *const large_tactics[TACTICS] = {
    ebb_solve_peak_core, ebb_solve_largest_core, ebb_solve_whole, ebb_solve_largest_core,
    ebb_solve_windows};

typedef struct {
    size_t attempts, tactic, rung;
    uint64_t failures, wasted_work; /* since the last gain */
} progress;

typedef struct {
    ebb_cutoff cutoff;
    ebb_attempt attempt;
    ebb_fit_result verdict;
    uint64_t *offsets_bytes; /* if it fits */
    bool done;
} job;

typedef struct {
    const ebb_reduced_problem *problem;
    const ebb_effort *effort;
    progress before;
    job jobs[ROUND_ATTEMPTS];
    pthread_mutex_t lock; /* of what follows, and of each job's `done` */
    size_t counted, end;  /* the jobs whose work is in the total, and those that matter */
    uint64_t wasted_work;
} race;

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
static uint64_t patience(const ebb_reduced_problem *p, const ebb_effort *effort) {
    if (may_meet_budget(p, effort))
        return UINT64_MAX;
    double share = (double)(p->height_bytes - p->bound_bytes) / (double)p->height_bytes;
    double items = (double)EBB_MIN(p->packing.items.count + 20, 500);
    return (uint64_t)(1e6 * share * items * items);
}

/* Rung 0 is the bound, each one after it is half as bold, and the last may be a single byte, which
 * can prove the height optimal. Most attempts aim at the budget instead, if there is hope for it.
 */
static uint64_t ceiling_bytes(const race *r, size_t index) {
    const ebb_reduced_problem *p = r->problem;
    size_t number = r->before.attempts + index, rung = (r->before.rung + index) % RUNGS;
    if (may_meet_budget(p, r->effort) && number % 3 < 2)
        return r->effort->target_bytes;
    uint64_t step_bytes =
        rung == RUNGS - 1 && number % 2 ? 1 : (p->height_bytes - p->bound_bytes) >> rung;
    return p->height_bytes - EBB_MAX(step_bytes, 1);
}

static void end_at(race *r, size_t end) {
    while (r->end > end)
        r->jobs[--r->end].cutoff.ceiling_bytes = 0;
}

static void report(race *r, size_t index) {
    pthread_mutex_lock(&r->lock);
    r->jobs[index].done = true;
    if (r->jobs[index].verdict != EBB_UNDECIDED)
        end_at(r, index + 1);
    while (r->counted < r->end && r->jobs[r->counted].done) {
        r->wasted_work += r->jobs[r->counted++].attempt.work;
        if (r->wasted_work > patience(r->problem, r->effort))
            end_at(r, r->counted);
    }
    pthread_mutex_unlock(&r->lock);
}

static void run(void *context, size_t index) {
    race *r = context;
    job *j = &r->jobs[index];
    if (ebb_is_cut_off(&j->cutoff, 1, 0))
        return;
    size_t number = r->before.attempts + index;
    size_t count = r->problem->packing.items.count;
    ebb_attempt attempt = {.ceiling_bytes = ceiling_bytes(r, index),
                           .work_scale = luby((r->before.failures + index) / ATTEMPTS_A_STAMINA),
                           .heuristic_id = number,
                           .random = ebb_mix(r->effort->seed) + ebb_mix(number),
                           .cutoff = &j->cutoff,
                           .max_work = patience(r->problem, r->effort) - r->before.wasted_work,
                           .work = EBB_PASS_WORK / 10 * count};
    uint64_t *offsets_bytes = EBB_NEW(uint64_t, count);
    ebb_subproblem_solver *tactic =
        (count <= SMALL_ITEMS ? small_tactics
                              : large_tactics)[(r->before.tactic + index) % TACTICS];
    j->verdict = tactic(r->problem, &attempt, offsets_bytes);
    j->attempt = attempt;
    if (j->verdict == EBB_FITS)
        j->offsets_bytes = offsets_bytes;
    else
        free(offsets_bytes);
    report(r, index);
}

/* After a gain, the next round begins with the same tactic, one rung bolder. */
static progress conclude(const race *r, ebb_reduced_problem *p) {
    const job *last = &r->jobs[r->end - 1];
    progress after = {r->before.attempts + r->end, r->before.tactic + r->end,
                      (r->before.rung + r->end) % RUNGS, r->before.failures + r->end,
                      r->wasted_work};
    if (last->verdict == EBB_CANNOT_FIT)
        p->bound_bytes = last->attempt.ceiling_bytes + 1;
    if (last->verdict != EBB_FITS)
        return after;
    memcpy(p->offsets_bytes, last->offsets_bytes, p->packing.items.count * sizeof(uint64_t));
    p->height_bytes = ebb_packing_height_bytes(&p->packing, p->offsets_bytes);
    size_t rung = (after.rung + RUNGS - 1) % RUNGS;
    return (progress){after.attempts, after.tactic - 1, .rung = rung - (rung > 0)};
}

static progress run_round(ebb_reduced_problem *problem, const ebb_effort *effort, progress before) {
    race r = {problem,
              effort,
              before,
              .lock = PTHREAD_MUTEX_INITIALIZER,
              .end = ROUND_ATTEMPTS,
              .wasted_work = before.wasted_work};
    for (size_t i = 0; i < ROUND_ATTEMPTS; i++)
        r.jobs[i].cutoff = (ebb_cutoff){EBB_NO_HEIGHT, effort->deadline_ns};
    ebb_parallel(ROUND_ATTEMPTS, run, &r);
    progress after = conclude(&r, problem);
    for (size_t i = 0; i < ROUND_ATTEMPTS; i++)
        free(r.jobs[i].offsets_bytes);
    return after;
}

static bool is_worth_a_round(const ebb_reduced_problem *p, const ebb_effort *effort,
                             progress so_far) {
    return p->height_bytes > EBB_MAX(p->bound_bytes, effort->target_bytes) &&
           so_far.wasted_work + EBB_PASS_WORK * p->packing.items.count <= patience(p, effort) &&
           ebb_now_ns() < effort->deadline_ns;
}

void ebb_refine(ebb_reduced_problem *problem, const ebb_effort *effort) {
    for (progress so_far = {0}; is_worth_a_round(problem, effort, so_far);)
        so_far = run_round(problem, effort, so_far);
}
