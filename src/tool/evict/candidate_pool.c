#include "tool/evict/candidate_pool.h"

#include "tool/sim/replay.h"

#include <math.h>

ebb_candidate_plan *ebb_candidate_plan_new(const ebb_cycle *cycle, ebb_schedule schedule) {
    ebb_candidate_plan *trial = EBB_NEW(ebb_candidate_plan, 1);
    *trial = (ebb_candidate_plan){schedule.swaps, .step_ns = llround(schedule.step_ns),
                                  .floor_bytes = ebb_layout_floor_bytes(cycle, &schedule.swaps),
                                  .moved_bytes = ebb_moved_bytes(cycle, &schedule.swaps),
                                  .host_bytes = ebb_host_peak_bytes(cycle, &schedule.swaps)};
    return trial;
}

void ebb_candidate_plan_free(ebb_candidate_plan *trial) {
    if (!trial)
        return;
    for (size_t placer = 0; placer < EBB_PLACER_COUNT; placer++)
        ebb_placement_free(&trial->layouts[placer].placement);
    free(trial->swaps.at);
    free(trial);
}

const ebb_layout *ebb_candidate_plan_layout(const ebb_candidate_plan *trial, size_t placer) {
    const ebb_layout *best = &trial->layouts[placer];
    for (size_t i = 0; placer == EBB_SEARCH_PLACER && i < EBB_PLACER_COUNT; i++) {
        const ebb_layout *other = &trial->layouts[i];
        if (ebb_is_placed(other) &&
            (!ebb_is_placed(best) || other->footprint_bytes < best->footprint_bytes))
            best = other;
    }
    return best;
}

bool ebb_candidate_pool_has_time(ebb_candidate_pool *t) {
    bool late = ebb_now_ns() >= t->deadline_ns;
    t->timed_out |= late;
    return !late;
}

bool ebb_candidate_pool_accepts(const ebb_candidate_pool *t, const ebb_candidate_plan *trial) {
    return trial->swaps.count && trial->host_bytes <= t->host_budget_bytes &&
           ebb_window_pages(t->cycle, &trial->swaps) <= EBB_MAX_WINDOW_PAGES;
}

void ebb_candidate_pool_add(ebb_candidate_pool *t, ebb_candidate_plan *trial) {
    uint64_t hash = 0;
    EBB_EACH (swap, trial->swaps) {
        hash = ebb_mix(ebb_rolling_hash(hash, (uint64_t)swap->block << 32 | swap->out_by)) +
               swap->in_after;
        hash = ebb_rolling_hash(hash, (uint64_t)swap->out_after << 32 | swap->in_by);
    }
    bool placed = ebb_is_placed(ebb_candidate_plan_layout(trial, EBB_SEARCH_PLACER));
    if (!ebb_candidate_pool_accepts(t, trial) ||
        (!placed && ebb_map_get(&t->seen, hash) != EBB_NONE)) {
        ebb_candidate_plan_free(trial);
        return;
    }
    ebb_map_put(&t->seen, hash, 1);
    EBB_PUSH(t->trials, trial);
}

void ebb_candidate_pool_merge(ebb_candidate_pool *t, ebb_candidate_pool *other) {
    EBB_EACH (trial, other->trials)
        EBB_PUSH(t->trials, *trial);
    other->trials.count = 0;
}

static int by_floor(const void *left, const void *right) {
    const ebb_candidate_plan *a = *(ebb_candidate_plan *const *)left,
                             *b = *(ebb_candidate_plan *const *)right;
    EBB_ORDER_BY(a->floor_bytes, b->floor_bytes);
    EBB_ORDER_BY(a->step_ns, b->step_ns);
    EBB_ORDER_BY(a->moved_bytes, b->moved_bytes);
    return EBB_COMPARE(a->limit_bytes, b->limit_bytes);
}

static int by_speed(const void *left, const void *right) {
    const ebb_candidate_plan *a = *(ebb_candidate_plan *const *)left,
                             *b = *(ebb_candidate_plan *const *)right;
    EBB_ORDER_BY(a->step_ns, b->step_ns);
    EBB_ORDER_BY(a->moved_bytes, b->moved_bytes);
    return by_floor(left, right);
}

/* UINT64_MAX if it has not been placed. */
static uint64_t known_bytes(const ebb_candidate_plan *trial, size_t placer) {
    const ebb_layout *layout = ebb_candidate_plan_layout(trial, placer);
    return ebb_is_placed(layout) ? layout->footprint_bytes : UINT64_MAX;
}

/* The same, after placing it if there is time. */
static uint64_t footprint_bytes(ebb_candidate_pool *t, ebb_candidate_plan *trial, size_t placer,
                                bool urgent) {
    ebb_layout *layout = &trial->layouts[placer];
    if (!ebb_is_placed(layout) && (ebb_candidate_pool_has_time(t) || (urgent && !t->optional)))
        *layout = ebb_lay_out(t->cycle, &trial->swaps, ebb_placers[placer],
                              (ebb_effort){0, t->deadline_ns, t->seed, true});
    return known_bytes(trial, placer);
}

static bool is_eligible(const ebb_candidate_plan *trial, double max_step_ns, bool common) {
    return (double)trial->step_ns <= max_step_ns && (trial->common || !common);
}

static const ebb_candidate_plan *smallest(ebb_candidate_pool *t, double max_step_ns, size_t placer,
                                          bool common) {
    const ebb_candidate_plan *best = NULL;
    uint64_t best_bytes = UINT64_MAX;
    EBB_SORT(t->trials, by_floor);
    for (int placing = 0; placing < 2; placing++)
        EBB_EACH (at, t->trials) {
            ebb_candidate_plan *trial = *at;
            if (trial->floor_bytes > best_bytes)
                break;
            if (!is_eligible(trial, max_step_ns, common) ||
                (best && trial->floor_bytes == best_bytes && by_speed(&trial, &best) >= 0))
                continue;
            uint64_t bytes =
                placing ? footprint_bytes(t, trial, placer, !best) : known_bytes(trial, placer);
            if (bytes < best_bytes ||
                (best && bytes == best_bytes && by_speed(&trial, &best) < 0)) {
                best = trial;
                best_bytes = bytes;
            }
        }
    return best;
}

static const ebb_candidate_plan *fastest(ebb_candidate_pool *t, ebb_goal goal, size_t placer) {
    EBB_SORT(t->trials, by_speed);
    EBB_EACH (at, t->trials)
        if (is_eligible(*at, goal.max_step_ns, false) && (*at)->floor_bytes <= goal.budget_bytes &&
            footprint_bytes(t, *at, placer, false) <= goal.budget_bytes)
            return *at;
    return NULL;
}

const ebb_candidate_plan *ebb_candidate_pool_nearest(ebb_candidate_pool *t, ebb_goal goal,
                                                     size_t placer) {
    return smallest(t, goal.max_step_ns, placer, true);
}

const ebb_candidate_plan *ebb_candidate_pool_best(ebb_candidate_pool *t, ebb_goal goal,
                                                  size_t placer) {
    if (!goal.budget_bytes)
        return smallest(t, goal.max_step_ns, placer, false);
    const ebb_candidate_plan *best = fastest(t, goal, placer);
    if (!best) /* time may have run out */
        best = ebb_candidate_pool_nearest(t, goal, placer);
    return best && known_bytes(best, placer) <= goal.budget_bytes ? best : NULL;
}

void ebb_candidate_pool_free(ebb_candidate_pool *t) {
    EBB_EACH (trial, t->trials)
        ebb_candidate_plan_free(*trial);
    free(t->trials.at);
    ebb_map_free(&t->seen);
}
