#include "tool/evict/autoswap/candidates.h"

#include <assert.h>

typedef EBB_VEC(ebb_swap_candidate) candidates;

static candidates list_intervals(const ebb_candidate_set *set) {
    const ebb_cycle *cycle = set->cycle;
    size_t count = cycle->ops.count;
    candidates remaining = {0};
    EBB_EACH (block, cycle->blocks) {
        if (!ebb_is_swappable(cycle, block) || (block->scanned && !cycle->swap_scanned))
            continue;
        for (uint32_t i = 0; i < block->use_count; i++) {
            ebb_op_interval ops = ebb_idle_after_use(cycle, block, i);
            if (ops.before - ops.after < 2 || ops.before - ops.after > count)
                continue;
            double idle_ns = ebb_start_ns(set->starts_ns, count, ops.before) -
                             ebb_start_ns(set->starts_ns, count, ops.after + 1);
            EBB_PUSH(remaining,
                     {(uint32_t)(block - cycle->blocks.at), ops, 0, block->size_bytes, idle_ns, 0});
        }
    }
    return remaining;
}

void ebb_swap_candidate_ticks(const ebb_cycle *cycle, const ebb_swap_candidate *candidate,
                              uint32_t *from, uint32_t *to) {
    assert(cycle->tick_count > 0);
    uint32_t first = ebb_span_tick(cycle, candidate->ops.after + 1);
    *from = first % cycle->tick_count;
    *to = ebb_span_tick(cycle, candidate->ops.before) - (first - *from);
}

/* Moves the remaining candidates that span an op into a new round. Returns whether there were
 * any. */
static bool add_round(ebb_candidate_set *set, candidates *remaining, uint32_t op,
                      uint64_t min_bytes) {
    uint32_t count = (uint32_t)set->cycle->ops.count;
    size_t begin = set->candidates.count, kept = 0;
    EBB_EACH (candidate, *remaining) {
        for (candidate->peak_op = op; candidate->peak_op <= candidate->ops.after;)
            candidate->peak_op += count;
        if (candidate->peak_op < candidate->ops.before && candidate->size_bytes >= min_bytes)
            EBB_PUSH(set->candidates, *candidate);
        else
            remaining->at[kept++] = *candidate;
    }
    remaining->count = kept;
    if (set->candidates.count > begin)
        EBB_PUSH(set->rounds, {begin, set->candidates.count});
    return set->candidates.count > begin;
}

/* Computes the last round's areas, then subtracts it from the loads (held as differences). */
static void measure_round(ebb_candidate_set *set, int64_t *changes, double *areas) {
    uint32_t ticks = set->cycle->tick_count;
    int64_t load_bytes = 0;
    for (uint32_t tick = 0; tick < ticks; tick++) {
        load_bytes += changes[tick];
        areas[tick + 1] = areas[tick] + (double)load_bytes;
    }
    ebb_candidate_round round = set->rounds.at[set->rounds.count - 1];
    for (size_t i = round.begin; i < round.end; i++) {
        ebb_swap_candidate *candidate = &set->candidates.at[i];
        uint32_t from, to;
        ebb_swap_candidate_ticks(set->cycle, candidate, &from, &to);
        candidate->area = areas[to % ticks] - areas[from] + (to >= ticks ? areas[ticks] : 0);
        ebb_add_cyclic_range(changes, ticks, from, to, -(int64_t)candidate->size_bytes);
    }
}

void ebb_candidate_set_init(ebb_candidate_set *set, const ebb_cycle *cycle, const ebb_link *link,
                            int64_t deadline_ns) {
    uint32_t count = (uint32_t)cycle->ops.count;
    int64_t *op_loads = ebb_op_loads(cycle), *changes = ebb_tick_loads(cycle);
    for (uint32_t tick = cycle->tick_count - 1; tick; tick--)
        changes[tick] -= changes[tick - 1];
    *set =
        (ebb_candidate_set){cycle,
                            *link,
                            deadline_ns,
                            ebb_op_starts(cycle),
                            {ebb_next_copy_ops(cycle, EBB_OUT), ebb_next_copy_ops(cycle, EBB_IN)},
                            .loads = ebb_load_tree_make(op_loads, count)};
    ebb_load_tree lowered = ebb_load_tree_copy(&set->loads);
    double *areas = EBB_NEW(double, (size_t)cycle->tick_count + 1);
    candidates remaining = list_intervals(set);
    do {
        uint32_t peak =
            ebb_load_tree_first_above(&lowered, 0, count, ebb_load_tree_peak(&lowered) - 1);
        size_t begin = set->candidates.count;
        if (!add_round(set, &remaining, peak, EBB_MIB) && !add_round(set, &remaining, peak, 0))
            break;
        measure_round(set, changes, areas);
        for (size_t i = begin; i < set->candidates.count; i++) {
            const ebb_swap_candidate *added = &set->candidates.at[i];
            ebb_load_tree_add(&lowered, added->ops.after + 1, added->ops.before,
                              -(int64_t)added->size_bytes);
        }
    } while (ebb_now_ns() < deadline_ns);
    set->lowest_bytes = (uint64_t)ebb_load_tree_peak(&lowered);
    ebb_load_tree_free(&lowered);
    free(remaining.at);
    free(areas);
    free(changes);
    free(op_loads);
}

void ebb_candidate_set_free(ebb_candidate_set *set) {
    for (size_t i = 0; i < EBB_SELECTOR_COUNT; i++)
        free(set->scores[i]);
    ebb_load_tree_free(&set->loads);
    free(set->starts_ns);
    free(set->copy_ops[EBB_OUT]);
    free(set->copy_ops[EBB_IN]);
    free(set->candidates.at);
    free(set->rounds.at);
}
