#include "tool/evict/search/solution.h"

#include "base/binary_search.h"

#include <string.h>

void ebb_solution_init(ebb_solution *solution, const ebb_eviction_problem *problem) {
    *solution = (ebb_solution){problem, .chosen = EBB_NEW(bool, problem->intervals.count),
                               .block_evictions = EBB_NEW(uint32_t, problem->cycle->blocks.count),
                               .loads = ebb_load_tree_make(problem->loads, problem->op_count),
                               .changes = EBB_NEW(int64_t, problem->op_count)};
    EBB_RESERVE(solution->evictions, problem->intervals.count);
}

void ebb_solution_free(ebb_solution *solution) {
    free(solution->evictions.at);
    free(solution->chosen);
    free(solution->block_evictions);
    ebb_load_tree_free(&solution->loads);
    free(solution->changes);
}

static void add_load(ebb_solution *solution, uint32_t from, uint32_t to, int64_t bytes) {
    uint32_t count = solution->problem->op_count;
    ebb_add_cyclic_range(solution->changes, count, from, to, bytes);
    for (; bytes && from < to; from += count)
        ebb_load_tree_add(&solution->loads, from, EBB_MIN(to, from + count), bytes);
}

static void update_loads(ebb_solution *solution, const ebb_eviction *eviction, bool adding) {
    const ebb_cycle *cycle = solution->problem->cycle;
    const ebb_evictable_interval *interval = &solution->problem->intervals.at[eviction->interval];
    int64_t sign = adding ? 1 : -1;
    solution->chosen[eviction->interval] = adding;
    add_load(solution, eviction->from, eviction->to, -sign * interval->padded_bytes);
    solution->block_evictions[interval->block] += (uint32_t)sign;
    if (solution->block_evictions[interval->block] != adding)
        return;
    const ebb_padding *padding = &solution->problem->paddings[interval->block];
    add_load(solution, padding->from, padding->to, sign * padding->bytes);
    add_load(solution, 0, solution->problem->op_count, -sign * padding->region_bytes);
    solution->window_pages +=
        (uint64_t)(sign * interval->padded_bytes / (int64_t)cycle->page_bytes) *
        ebb_block_buffer_copies(cycle, &cycle->blocks.at[interval->block]);
}

size_t ebb_solution_find(const ebb_solution *solution, uint32_t interval) {
    return EBB_PARTITION_POINT(i, solution->evictions.count,
                               solution->evictions.at[i].interval < interval);
}

void ebb_solution_add(ebb_solution *solution, ebb_eviction eviction) {
    size_t index = ebb_solution_find(solution, eviction.interval);
    ebb_eviction *at = &solution->evictions.at[index];
    memmove(at + 1, at, (solution->evictions.count++ - index) * sizeof *at);
    *at = eviction;
    update_loads(solution, at, true);
}

ebb_eviction ebb_solution_remove(ebb_solution *solution, size_t index) {
    ebb_eviction *at = &solution->evictions.at[index], eviction = *at;
    memmove(at, at + 1, (--solution->evictions.count - index) * sizeof *at);
    update_loads(solution, &eviction, false);
    return eviction;
}

void ebb_solution_set(ebb_solution *solution, const ebb_evictions *evictions) {
    while (solution->evictions.count)
        ebb_solution_remove(solution, solution->evictions.count - 1);
    EBB_EACH (eviction, *evictions)
        ebb_solution_add(solution, *eviction);
}

bool ebb_solution_can_drop(const ebb_solution *solution, size_t index, int64_t limit_bytes) {
    const ebb_eviction *eviction = &solution->evictions.at[index];
    const ebb_evictable_interval *interval = &solution->problem->intervals.at[eviction->interval];
    int64_t restored_bytes = interval->padded_bytes;
    if (solution->block_evictions[interval->block] == 1) {
        const ebb_padding *padding = &solution->problem->paddings[interval->block];
        if (padding->region_bytes &&
            ebb_load_tree_peak(&solution->loads) + padding->region_bytes > limit_bytes)
            return false;
        restored_bytes += padding->region_bytes - padding->bytes;
    }
    return ebb_load_tree_first_above(&solution->loads, eviction->from, eviction->to,
                                     limit_bytes - restored_bytes) == eviction->to;
}

void ebb_solution_add_unsorted(ebb_solution *solution, uint32_t interval) {
    ebb_eviction *eviction = &solution->evictions.at[solution->evictions.count++];
    *eviction = ebb_full_eviction(solution->problem, interval);
    update_loads(solution, eviction, true);
}

void ebb_solution_sort_and_prune(ebb_solution *solution, int64_t limit_bytes) {
    ebb_eviction *evictions = solution->evictions.at;
    size_t first = solution->evictions.count; /* the kept evictions collect at the end */
    for (uint32_t interval = (uint32_t)solution->problem->intervals.count;
         first && interval-- > 0;) {
        if (!solution->chosen[interval])
            continue;
        evictions[--first] = ebb_full_eviction(solution->problem, interval);
        if (ebb_solution_can_drop(solution, first, limit_bytes))
            update_loads(solution, &evictions[first++], false);
    }
    solution->evictions.count -= first;
    memmove(evictions, evictions + first, solution->evictions.count * sizeof *evictions);
}

static uint64_t host_peak_bytes(const ebb_solution *solution) {
    uint32_t count = solution->problem->op_count;
    int64_t *changes = EBB_NEW(int64_t, count), bytes = 0, peak_bytes = 0;
    EBB_EACH (eviction, solution->evictions)
        ebb_add_cyclic_range(changes, count, eviction->from, eviction->to + 1,
                             solution->problem->intervals.at[eviction->interval].padded_bytes);
    for (uint32_t op = 0; op < count; op++) {
        bytes += changes[op];
        peak_bytes = EBB_MAX(peak_bytes, bytes);
    }
    free(changes);
    return (uint64_t)peak_bytes;
}

uint64_t ebb_solution_excess_bytes(const ebb_solution *solution) {
    const ebb_eviction_problem *problem = solution->problem;
    uint64_t page_bytes = problem->cycle->page_bytes;
    uint64_t pages = solution->window_pages - EBB_MIN(solution->window_pages, EBB_MAX_WINDOW_PAGES);
    uint64_t host_bytes = 0;
    if (problem->host_budget_bytes < solution->window_pages * page_bytes * EBB_MAX_BUFFER_COPIES)
        host_bytes = host_peak_bytes(solution);
    return pages * page_bytes + host_bytes - EBB_MIN(host_bytes, problem->host_budget_bytes);
}

void ebb_evictions_assign(ebb_evictions *into, const ebb_evictions *from) {
    EBB_RESERVE(*into, from->count);
    into->count = 0;
    EBB_EACH (eviction, *from)
        into->at[into->count++] = *eviction;
}
