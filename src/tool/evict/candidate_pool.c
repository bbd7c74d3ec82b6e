#include "tool/evict/candidate_pool.h"

#include "tool/sim/memory_loads.h"

#include <math.h>

ebb_candidate_plan *ebb_candidate_plan_new(const ebb_cycle *cycle, ebb_schedule schedule) {
    ebb_candidate_plan *candidate = EBB_NEW(ebb_candidate_plan, 1);
    *candidate = (ebb_candidate_plan){schedule.swaps, .step_ns = llround(schedule.step_ns),
                                      .floor_bytes = ebb_layout_floor_bytes(cycle, &schedule.swaps),
                                      .moved_bytes = ebb_moved_bytes(cycle, &schedule.swaps),
                                      .host_bytes = ebb_host_peak_bytes(cycle, &schedule.swaps)};
    return candidate;
}

void ebb_candidate_plan_free(ebb_candidate_plan *candidate) {
    if (!candidate)
        return;
    for (size_t placer = 0; placer < EBB_PLACER_COUNT; placer++)
        ebb_placement_free(&candidate->layouts[placer].placement);
    free(candidate->swaps.at);
    free(candidate);
}

const ebb_layout *ebb_candidate_plan_layout(const ebb_candidate_plan *candidate, size_t placer) {
    const ebb_layout *best = &candidate->layouts[placer];
    for (size_t i = 0; placer == EBB_SEARCH_PLACER && i < EBB_PLACER_COUNT; i++) {
        const ebb_layout *other = &candidate->layouts[i];
        if (ebb_is_placed(other) &&
            (!ebb_is_placed(best) || other->footprint_bytes < best->footprint_bytes))
            best = other;
    }
    return best;
}

bool ebb_candidate_plan_is_better(const ebb_candidate_plan *candidate,
                                  const ebb_candidate_plan *other, ebb_goal goal, size_t placer) {
    uint64_t bytes = candidate->layouts[placer].footprint_bytes;
    if ((double)candidate->step_ns > goal.max_step_ns ||
        (goal.budget_bytes && bytes > goal.budget_bytes))
        return false;
    if (!other)
        return true;
    if (!goal.budget_bytes && bytes != other->layouts[placer].footprint_bytes)
        return bytes < other->layouts[placer].footprint_bytes;
    return candidate->step_ns != other->step_ns ? candidate->step_ns < other->step_ns
                                                : candidate->moved_bytes < other->moved_bytes;
}

bool ebb_candidate_pool_has_time(ebb_candidate_pool *pool) {
    bool late = ebb_now_ns() >= pool->deadline_ns;
    pool->timed_out |= late;
    return !late;
}

bool ebb_candidate_pool_accepts(const ebb_candidate_pool *pool,
                                const ebb_candidate_plan *candidate) {
    return candidate->swaps.count && candidate->host_bytes <= pool->host_budget_bytes &&
           ebb_window_pages(pool->cycle, &candidate->swaps) <= EBB_MAX_WINDOW_PAGES;
}

void ebb_candidate_pool_add(ebb_candidate_pool *pool, ebb_candidate_plan *candidate) {
    uint64_t hash = 0;
    EBB_EACH (swap, candidate->swaps) {
        hash = ebb_mix(ebb_rolling_hash(hash, (uint64_t)swap->block << 32 | swap->out_by)) +
               swap->in_after;
        hash = ebb_rolling_hash(hash, (uint64_t)swap->out_after << 32 | swap->in_by);
    }
    bool placed = ebb_is_placed(ebb_candidate_plan_layout(candidate, EBB_SEARCH_PLACER));
    if (!ebb_candidate_pool_accepts(pool, candidate) ||
        (!placed && ebb_map_get(&pool->seen, hash) != EBB_NONE)) {
        ebb_candidate_plan_free(candidate);
        return;
    }
    ebb_map_put(&pool->seen, hash, 1);
    EBB_PUSH(pool->candidates, candidate);
}

void ebb_candidate_pool_merge(ebb_candidate_pool *pool, ebb_candidate_pool *other) {
    EBB_EACH (candidate, other->candidates)
        EBB_PUSH(pool->candidates, *candidate);
    other->candidates.count = 0;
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
static uint64_t known_bytes(const ebb_candidate_plan *candidate, size_t placer) {
    const ebb_layout *layout = ebb_candidate_plan_layout(candidate, placer);
    return ebb_is_placed(layout) ? layout->footprint_bytes : UINT64_MAX;
}

/* As known_bytes, after placing it if there is time. */
static uint64_t footprint_bytes(ebb_candidate_pool *pool, ebb_candidate_plan *candidate,
                                size_t placer, bool required) {
    ebb_layout *layout = &candidate->layouts[placer];
    if (!ebb_is_placed(layout) &&
        (ebb_candidate_pool_has_time(pool) || (required && !pool->optional)))
        *layout = ebb_lay_out(pool->cycle, &candidate->swaps, ebb_placers[placer],
                              (ebb_effort){0, pool->deadline_ns, pool->seed, true});
    return known_bytes(candidate, placer);
}

static bool is_eligible(const ebb_candidate_plan *candidate, double max_step_ns,
                        bool budget_independent) {
    return (double)candidate->step_ns <= max_step_ns &&
           (candidate->budget_independent || !budget_independent);
}

static const ebb_candidate_plan *smallest(ebb_candidate_pool *pool, double max_step_ns,
                                          size_t placer, bool budget_independent) {
    const ebb_candidate_plan *best = NULL;
    uint64_t best_bytes = UINT64_MAX;
    EBB_SORT(pool->candidates, by_floor);
    for (int placing = 0; placing < 2; placing++)
        EBB_EACH (at, pool->candidates) {
            ebb_candidate_plan *candidate = *at;
            if (candidate->floor_bytes > best_bytes)
                break;
            if (!is_eligible(candidate, max_step_ns, budget_independent) ||
                (best && candidate->floor_bytes == best_bytes && by_speed(&candidate, &best) >= 0))
                continue;
            uint64_t bytes = placing ? footprint_bytes(pool, candidate, placer, !best)
                                     : known_bytes(candidate, placer);
            if (bytes < best_bytes ||
                (best && bytes == best_bytes && by_speed(&candidate, &best) < 0)) {
                best = candidate;
                best_bytes = bytes;
            }
        }
    return best;
}

static const ebb_candidate_plan *fastest(ebb_candidate_pool *pool, ebb_goal goal, size_t placer) {
    EBB_SORT(pool->candidates, by_speed);
    EBB_EACH (at, pool->candidates)
        if (is_eligible(*at, goal.max_step_ns, false) && (*at)->floor_bytes <= goal.budget_bytes &&
            footprint_bytes(pool, *at, placer, false) <= goal.budget_bytes)
            return *at;
    return NULL;
}

const ebb_candidate_plan *ebb_candidate_pool_nearest(ebb_candidate_pool *pool, ebb_goal goal,
                                                     size_t placer) {
    return smallest(pool, goal.max_step_ns, placer, true);
}

const ebb_candidate_plan *ebb_candidate_pool_best(ebb_candidate_pool *pool, ebb_goal goal,
                                                  size_t placer) {
    if (!goal.budget_bytes)
        return smallest(pool, goal.max_step_ns, placer, false);
    const ebb_candidate_plan *best = fastest(pool, goal, placer);
    if (!best) /* time may have run out */
        best = ebb_candidate_pool_nearest(pool, goal, placer);
    return best && known_bytes(best, placer) <= goal.budget_bytes ? best : NULL;
}

void ebb_candidate_pool_free(ebb_candidate_pool *pool) {
    EBB_EACH (candidate, pool->candidates)
        ebb_candidate_plan_free(*candidate);
    free(pool->candidates.at);
    ebb_map_free(&pool->seen);
}
