#include "tool/evict/rebuild/drop_problem.h"

#include "base/radix_sort.h"

#include <math.h>

bool ebb_can_drop_after_use(const ebb_drop_problem *problem, uint32_t block, uint32_t index) {
    const ebb_cycle_block *own = &problem->cycle->blocks.at[block];
    const uint32_t *uses = problem->cycle->uses.at;
    return problem->blocks[block].creator != EBB_NONE && !own->unswappable &&
           ebb_is_large_enough_to_drop(problem->cycle, own) &&
           index >= problem->blocks[block].last_write && index + 1 < own->use_count &&
           uses[own->first_use + index] + 1 < uses[own->first_use + index + 1];
}

/* A block can be rebuilt if a replayable op creates it, and only replayable ops update it. */
static void find_writers(const ebb_drop_problem *problem, const ebb_cycle_block *block,
                         ebb_block_recipe *recipe) {
    const uint32_t *uses = &problem->cycle->uses.at[block->first_use];
    const uint8_t *effects = &problem->flow.effects[block->first_use];
    uint32_t first = problem->flow.creating_use[block - problem->cycle->blocks.at];
    if (first == EBB_NONE || uses[block->use_count - 1] > recipe->last_op ||
        (block->escaped && problem->cycle->has_recipes))
        return;
    for (uint32_t i = first; i < block->use_count; i++) {
        if (effects[i] == EBB_READS)
            continue;
        if (effects[i] == EBB_SIDE_EFFECT || effects[i] == EBB_SKIPPED_WRITE ||
            !problem->flow.replayable[uses[i]])
            return;
        recipe->last_write = i;
    }
    recipe->first_write = first;
    recipe->creator = uses[first];
}

/* How many ops' spans have begun before a tick of the first step, or its end. */
static uint32_t spans_before(const ebb_cycle *cycle, uint32_t tick) {
    uint32_t ops = ebb_ops_before(cycle, tick);
    return ops + (ops < cycle->ops.count && cycle->ops.at[ops].span < tick);
}

static void add_block(ebb_drop_problem *problem, uint32_t index) {
    const ebb_cycle *cycle = problem->cycle;
    const ebb_cycle_block *block = &cycle->blocks.at[index];
    ebb_block_recipe *recipe = &problem->blocks[index];
    uint64_t size_bytes = ebb_round_up(block->size_bytes, cycle->alignment_bytes);
    *recipe = (ebb_block_recipe){
        (int64_t)size_bytes, (int64_t)(ebb_window_bytes(cycle, block) - size_bytes),
        .creator = EBB_NONE, .longest_idle = EBB_NONE,
        .tracked = block->use_count && ebb_lives_within_step(cycle, block)};
    if (!recipe->tracked)
        return;
    recipe->first_slot = EBB_MAX(2 * spans_before(cycle, block->birth_tick + 1), 1) - 1;
    recipe->last_op = EBB_MAX(spans_before(cycle, block->death_tick), 1) - 1;
    find_writers(problem, block, recipe);
    const uint32_t *uses = &cycle->uses.at[block->first_use];
    for (uint32_t i = 0, longest = 0; i < block->use_count; i++)
        if (ebb_can_drop_after_use(problem, index, i) && uses[i + 1] - uses[i] > longest) {
            longest = uses[i + 1] - uses[i];
            recipe->longest_idle = uses[i];
        }
    if (recipe->longest_idle != EBB_NONE)
        EBB_PUSH(problem->droppable, index);
}

static void find_deadlines(ebb_drop_problem *problem) {
    uint32_t *next_writes = EBB_NEW(uint32_t, problem->cycle->blocks.count); /* 0 for none */
    for (uint32_t op = problem->op_count; op-- > 0;) {
        problem->deadlines[op] = problem->op_count;
        EBB_EACH_OPERAND (operand, &problem->flow, op) {
            if (ebb_is_source(operand->effect) && next_writes[operand->block])
                problem->deadlines[op] =
                    EBB_MIN(problem->deadlines[op], next_writes[operand->block]);
            if (operand->effect != EBB_READS)
                next_writes[operand->block] = op;
        }
    }
    free(next_writes);
}

static void find_loads(ebb_drop_problem *problem) {
    const ebb_cycle *cycle = problem->cycle;
    int64_t *ticks = ebb_tick_loads(cycle), *ops = ebb_op_loads(cycle);
    for (size_t op = 0; op < problem->op_count; op++) {
        problem->loads[2 * op] = op ? ticks[cycle->ops.at[op].span - 1] : 0;
        problem->loads[2 * op + 1] = ops[op];
        problem->peak_bytes = EBB_MAX(problem->peak_bytes, ops[op]);
    }
    free(ticks);
    free(ops);
}

static void order_by_cost(ebb_drop_problem *problem) {
    size_t count = problem->droppable.count;
    ebb_keyed *order = EBB_NEW(ebb_keyed, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t block = problem->droppable.at[i], op = problem->blocks[block].creator;
        double bytes = 1;
        EBB_EACH_OPERAND (output, &problem->flow, op)
            if (output->effect == EBB_CREATES &&
                problem->blocks[output->block].longest_idle != EBB_NONE)
                bytes += (double)problem->blocks[output->block].size_bytes;
        double ns_per_gigabyte = (double)problem->flow.replay_ns[op] * 1e9 / bytes;
        order[i] = (ebb_keyed){(uint64_t)fmin(ns_per_gigabyte, 0x1p62), block};
    }
    ebb_sort_keyed(order, count);
    problem->cheapest_first = EBB_NEW(uint32_t, count);
    for (size_t i = 0; i < count; i++)
        problem->cheapest_first[i] = order[i].index;
    free(order);
}

void ebb_drop_problem_init(ebb_drop_problem *problem, const ebb_cycle *cycle) {
    uint32_t count = (uint32_t)cycle->ops.count;
    *problem = (ebb_drop_problem){cycle,
                                  ebb_dataflow_of(cycle),
                                  count,
                                  EBB_NEW(ebb_block_recipe, cycle->blocks.count),
                                  EBB_NEW(uint32_t, count),
                                  .loads = EBB_NEW(int64_t, 2 * (size_t)count)};
    for (uint32_t block = 0; block < cycle->blocks.count; block++)
        add_block(problem, block);
    find_deadlines(problem);
    find_loads(problem);
    order_by_cost(problem);
}

bool ebb_has_droppable_blocks(const ebb_cycle *cycle) {
    ebb_drop_problem problem;
    ebb_drop_problem_init(&problem, cycle);
    bool any = problem.droppable.count;
    ebb_drop_problem_free(&problem);
    return any;
}

void ebb_drop_problem_free(ebb_drop_problem *problem) {
    ebb_dataflow_free(&problem->flow);
    free(problem->blocks);
    free(problem->deadlines);
    free(problem->loads);
    free(problem->droppable.at);
    free(problem->cheapest_first);
}
