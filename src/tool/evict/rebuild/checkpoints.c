#include "tool/evict/rebuild/checkpoints.h"

enum { MAX_PEAKS = 64 }; /* a step has one for each micro-batch */

/* The op that ends a droppable block's longest idle interval. */
static uint32_t idle_end(const ebb_drop_problem *problem, uint32_t block) {
    const uint32_t *use = &problem->cycle->uses.at[problem->cycle->blocks.at[block].first_use];
    while (*use != problem->blocks[block].longest_idle)
        use++;
    return use[1];
}

/* Takes the highest peak that the blocks found so far would leave, until none is over its limit. */
static void find_saved(ebb_checkpoints *c, const int64_t *limits_bytes) {
    const ebb_drop_problem *problem = c->problem;
    int64_t *changes = EBB_NEW(int64_t, problem->op_count);
    bool found = true;
    for (int i = 0; found && i < MAX_PEAKS; i++) {
        int64_t change_bytes = 0, most_bytes = 0;
        uint32_t peak = EBB_NONE;
        for (uint32_t op = 0; op < problem->op_count; op++) {
            change_bytes += changes[op];
            int64_t over_bytes = problem->loads[2 * op + 1] + change_bytes - limits_bytes[op];
            peak = over_bytes > most_bytes ? op : peak;
            most_bytes = EBB_MAX(most_bytes, over_bytes);
        }
        found = false;
        EBB_EACH (block, problem->droppable) {
            const ebb_block_recipe *recipe = &problem->blocks[*block];
            if (c->saved[*block] || recipe->longest_idle >= peak ||
                idle_end(problem, *block) <= peak)
                continue;
            found = c->saved[*block] = true;
            changes[recipe->longest_idle + 1] -= recipe->size_bytes;
            changes[idle_end(problem, *block)] += recipe->size_bytes;
        }
    }
    free(changes);
}

/* The last op that uses a rebuildable block before it would be released. */
static uint32_t last_early_use(const ebb_checkpoints *c, uint32_t index) {
    const ebb_cycle *cycle = c->problem->cycle;
    const ebb_cycle_block *block = &cycle->blocks.at[index];
    return c->saved[index] ? c->problem->blocks[index].longest_idle
                           : cycle->uses.at[block->first_use + block->use_count - 1];
}

void ebb_checkpoints_init(ebb_checkpoints *c, const ebb_drop_problem *problem,
                          const int64_t *limits_bytes) {
    uint32_t count = problem->op_count;
    *c = (ebb_checkpoints){problem, EBB_NEW(bool, problem->cycle->blocks.count),
                           EBB_NEW(int64_t, count + 1), EBB_NEW(int64_t, count + 1)};
    find_saved(c, limits_bytes);
    for (uint32_t block = 0; block < problem->cycle->blocks.count; block++) {
        const ebb_block_recipe *recipe = &problem->blocks[block];
        if (recipe->creator == EBB_NONE)
            continue;
        c->saved_before[recipe->creator + 1] += c->saved[block] ? recipe->size_bytes : 0;
        c->crossing_bytes[recipe->creator + 1] += recipe->size_bytes;
        c->crossing_bytes[last_early_use(c, block) + 1] -= recipe->size_bytes;
    }
    for (uint32_t op = 1; op <= count; op++) {
        c->saved_before[op] += c->saved_before[op - 1];
        c->crossing_bytes[op] += c->crossing_bytes[op - 1];
    }
}

void ebb_checkpoints_free(ebb_checkpoints *c) {
    free(c->saved);
    free(c->saved_before);
    free(c->crossing_bytes);
}

/* The cuts that keep the fewest bytes, by dynamic programming. Returns a new array, by op: the
 * first op of its segment. */
static uint32_t *find_segments(const ebb_checkpoints *c, int64_t most_saved_bytes) {
    uint32_t count = c->problem->op_count, *starts = EBB_NEW(uint32_t, count);
    uint32_t *previous = EBB_NEW(uint32_t, count + 1); /* the cut before one at this op */
    int64_t *kept_bytes = EBB_NEW(int64_t, count + 1); /* by the best cuts up to one at this op */
    uint32_t *window = EBB_NEW(uint32_t, count + 1);   /* earlier cuts, by rising kept_bytes */
    for (uint32_t op = 1, first = 0, end = 1; op <= count; op++) {
        while (first + 1 < end &&
               c->saved_before[op] - c->saved_before[window[first]] > most_saved_bytes)
            first++;
        previous[op] = window[first];
        kept_bytes[op] = kept_bytes[previous[op]] + c->crossing_bytes[op];
        while (end > first && kept_bytes[window[end - 1]] >= kept_bytes[op])
            end--;
        window[end++] = op;
    }
    for (uint32_t cut = count; cut; cut = previous[cut])
        for (uint32_t op = previous[cut]; op < cut; op++)
            starts[op] = previous[cut];
    free(previous);
    free(kept_bytes);
    free(window);
    return starts;
}

/* Not if it crosses a cut, or if one of its writers could be replayed only within its segment. */
static bool is_inside_segment(const ebb_checkpoints *c, const uint32_t *starts, uint32_t index) {
    const ebb_drop_problem *problem = c->problem;
    const ebb_block_recipe *recipe = &problem->blocks[index];
    if (recipe->creator == EBB_NONE)
        return false;
    uint32_t start = starts[recipe->creator],
             first_use = problem->cycle->blocks.at[index].first_use;
    for (uint32_t use = first_use + recipe->first_write; use <= first_use + recipe->last_write;
         use++) {
        uint32_t deadline = problem->deadlines[problem->cycle->uses.at[use]];
        if (problem->flow.effects[use] != EBB_READS && deadline < problem->op_count &&
            starts[deadline] == start)
            return false;
    }
    return starts[last_early_use(c, index)] == start;
}

void ebb_release_segments(const ebb_checkpoints *c, double share, ebb_drop_set *set) {
    const ebb_drop_problem *problem = c->problem;
    uint32_t *starts =
        find_segments(c, (int64_t)(share * (double)c->saved_before[problem->op_count]));
    for (uint32_t block = 0; block < problem->cycle->blocks.count; block++) {
        bool as_scratch = !c->saved[block] && is_inside_segment(c, starts, block);
        uint32_t after = as_scratch ? problem->blocks[block].last_op : EBB_NONE;
        if (set->blocks[block].released != after)
            ebb_drop_set_release(set, block, after);
    }
    ebb_drop_set_update(set);
    EBB_EACH (block, problem->droppable) {
        if (!c->saved[*block] || !is_inside_segment(c, starts, *block))
            continue;
        ebb_drop_set_release(set, *block, problem->blocks[*block].longest_idle);
        ebb_drop_set_update(set);
        if (set->conflicts) {
            ebb_drop_set_release(set, *block, EBB_NONE);
            ebb_drop_set_update(set);
        }
    }
    set->work += problem->op_count + problem->cycle->blocks.count;
    free(starts);
}
