#include "tool/evict/rebuild/drop_set.h"

#include <string.h>

static void index_set_add(ebb_index_set *set, uint32_t index) {
    if (index == EBB_NONE || set->listed[index])
        return;
    set->listed[index] = true;
    EBB_PUSH(set->list, index);
}

static uint32_t index_set_take(ebb_index_set *set) {
    uint32_t index = set->list.at[--set->list.count];
    set->listed[index] = false;
    return index;
}

static void index_set_free(ebb_index_set *set) {
    free(set->list.at);
    free(set->listed);
}

void ebb_drop_set_init(ebb_drop_set *set, const ebb_drop_problem *problem) {
    size_t ops = problem->op_count, blocks = problem->cycle->blocks.count;
    uint32_t shift = 1; /* about twice as many periods as slots in each */
    while (UINT64_C(2) << 2 * shift < 2 * ops)
        shift++;
    uint32_t periods = (uint32_t)(2 * ops >> shift) + 1;
    *set = (ebb_drop_set){problem,
                          EBB_NEW(ebb_block_state, blocks),
                          EBB_NEW(ebb_op_state, ops),
                          .changes = EBB_NEW(int64_t, 2 * ops + 1),
                          .over_bytes = EBB_NEW(int64_t, 2 * ops),
                          .chain_bytes = EBB_NEW(int64_t, ops),
                          .periods = EBB_NEW(ebb_period, periods),
                          .period_count = periods,
                          .period_shift = shift,
                          .stale_ops = EBB_NEW(uint64_t, ops / 64 + 1),
                          .stale_blocks.listed = EBB_NEW(bool, blocks),
                          .stale_times.listed = EBB_NEW(bool, ops),
                          .stale_periods.listed = EBB_NEW(bool, periods)};
    memset(set->blocks, 0xff, blocks * sizeof *set->blocks); /* EBB_NONE */
    memset(set->ops, 0xff, ops * sizeof *set->ops);
}

void ebb_drop_set_free(ebb_drop_set *set) {
    free(set->blocks);
    free(set->ops);
    free(set->changes);
    free(set->over_bytes);
    free(set->chain_bytes);
    free(set->periods);
    free(set->stale_ops);
    index_set_free(&set->stale_blocks);
    index_set_free(&set->stale_times);
    index_set_free(&set->stale_periods);
}

void ebb_drop_set_limit(ebb_drop_set *set, const int64_t *limits_bytes) {
    for (uint32_t slot = 0; slot < 2 * set->problem->op_count; slot++)
        set->over_bytes[slot] = set->problem->loads[slot] - limits_bytes[slot / 2] +
                                (slot % 2 ? 0 : set->chain_bytes[slot / 2]);
    for (uint32_t period = 0; period < set->period_count; period++)
        index_set_add(&set->stale_periods, period);
}

static void mark_op_stale(ebb_drop_set *set, uint32_t op) {
    uint64_t bit = UINT64_C(1) << op % 64;
    set->highest_stale = set->stale_count ? EBB_MAX(set->highest_stale, op) : op;
    set->stale_count += !(set->stale_ops[op / 64] & bit);
    set->stale_ops[op / 64] |= bit;
}

/* If the time at which a block is needed changes, so may the times of its writers. */
static void update_need(ebb_drop_set *set, uint32_t index) {
    const ebb_drop_problem *problem = set->problem;
    const ebb_cycle_block *block = &problem->cycle->blocks.at[index];
    const uint32_t *uses = &problem->cycle->uses.at[block->first_use];
    uint32_t released = set->blocks[index].released, needed = EBB_NONE;
    uint32_t last_write = problem->blocks[index].last_write;
    index_set_add(&set->stale_blocks, index);
    for (uint32_t i = last_write + 1; released != EBB_NONE && i < block->use_count; i++) {
        uint32_t time = uses[i] > released ? uses[i] : set->ops[uses[i]].time;
        needed = time > released ? EBB_MIN(needed, time) : needed;
    }
    set->work += block->use_count;
    if (needed == set->blocks[index].needed)
        return;
    set->blocks[index].needed = needed;
    for (uint32_t i = problem->blocks[index].first_write; i <= last_write; i++)
        if (problem->flow.effects[block->first_use + i] != EBB_READS)
            mark_op_stale(set, uses[i]);
}

void ebb_drop_set_release(ebb_drop_set *set, uint32_t block, uint32_t after) {
    set->blocks[block].released = after;
    update_need(set, block);
}

/* Adds or removes an op's replay, at its current time. */
static void count_replay(ebb_drop_set *set, uint32_t op, int sign) {
    uint32_t time = set->ops[op].time;
    set->replay_ns += sign * set->problem->flow.replay_ns[op];
    set->replay_count += (size_t)sign;
    set->conflicts += time > set->problem->deadlines[op] ? (size_t)sign : 0;
    index_set_add(&set->stale_times, time);
}

static void move_replay(ebb_drop_set *set, uint32_t op, uint32_t time) {
    ebb_op_state *ops = set->ops, *own = &ops[op];
    if (own->time != EBB_NONE) {
        count_replay(set, op, -1);
        *(own->previous == EBB_NONE ? &ops[own->time].first_before : &ops[own->previous].next) =
            own->next;
        if (own->next != EBB_NONE)
            ops[own->next].previous = own->previous;
    }
    own->time = time;
    if (time == EBB_NONE)
        return;
    count_replay(set, op, 1);
    uint32_t *link = &ops[time].first_before;
    for (own->previous = EBB_NONE; *link < op; link = &ops[*link].next, set->work++)
        own->previous = *link;
    own->next = *link;
    *link = op;
    if (own->next != EBB_NONE)
        ops[own->next].previous = op;
}

static void update_op(ebb_drop_set *set, uint32_t op) {
    const ebb_drop_problem *problem = set->problem;
    uint32_t time = EBB_NONE;
    EBB_EACH_OPERAND (operand, &problem->flow, op)
        if (!ebb_is_source(operand->effect))
            time = EBB_MIN(time, set->blocks[operand->block].needed);
    set->work += problem->flow.first_operand[op + 1] - problem->flow.first_operand[op];
    if (time == set->ops[op].time)
        return;
    move_replay(set, op, time);
    EBB_EACH_OPERAND (operand, &problem->flow, op) {
        if (!problem->blocks[operand->block].tracked)
            continue;
        if (ebb_is_source(operand->effect))
            update_need(set, operand->block);
        else
            index_set_add(&set->stale_blocks, operand->block);
    }
}

static void add_load(ebb_drop_set *set, uint32_t from, uint32_t to, int64_t bytes) {
    if (from >= to || !bytes)
        return;
    set->changes[from] += bytes;
    set->changes[to] -= bytes;
    index_set_add(&set->stale_periods, from >> set->period_shift);
    index_set_add(&set->stale_periods, to >> set->period_shift);
}

/* Adds or removes a block's effect. One that comes or goes during a chain of replays counts in that
 * slot if it is there at the start, and update_chain follows it from there. */
static void count_block(ebb_drop_set *set, uint32_t index, int sign) {
    const ebb_block_recipe *recipe = &set->problem->blocks[index];
    const ebb_block_state *block = &set->blocks[index];
    int64_t bytes = sign * recipe->size_bytes;
    uint32_t kept_from = 2 * recipe->last_op + 2;
    if (block->dropped != EBB_NONE)
        set->conflicts += block->rebuilt <= block->dropped ? (size_t)sign : 0;
    if (block->dropped == recipe->last_op) {
        kept_from = 2 * block->rebuilt + 1;
    } else if (block->dropped != EBB_NONE) {
        add_load(set, recipe->first_slot, kept_from, sign * recipe->padding_bytes);
        bytes += sign * recipe->padding_bytes;
        add_load(set, 2 * block->dropped + 2, 2 * block->rebuilt + 1, -bytes);
    }
    if (block->last_read != EBB_NONE)
        add_load(set, kept_from, 2 * block->last_read + 1, bytes);
    index_set_add(&set->stale_times, block->rebuilt);
    index_set_add(&set->stale_times, block->last_read);
}

static void update_block(ebb_drop_set *set, uint32_t index) {
    const ebb_drop_problem *problem = set->problem;
    const ebb_cycle_block *block = &problem->cycle->blocks.at[index];
    ebb_block_state *state = &set->blocks[index];
    ebb_block_state next = {state->released, state->needed, EBB_NONE, EBB_NONE, EBB_NONE, EBB_NONE};
    if (next.needed != EBB_NONE) {
        next.dropped = next.released;
        next.rebuilt = set->ops[problem->blocks[index].creator].time;
    }
    for (uint32_t use = block->first_use; use < block->first_use + block->use_count; use++) {
        uint32_t op = problem->cycle->uses.at[use], time = set->ops[op].time;
        if (time != EBB_NONE && ebb_is_source(problem->flow.effects[use]) &&
            (next.last_read == EBB_NONE || time >= next.last_read)) {
            next.last_reader = op;
            next.last_read = time;
        }
    }
    set->work += block->use_count;
    if (memcmp(&next, state, sizeof next) == 0)
        return;
    count_block(set, index, -1);
    *state = next;
    count_block(set, index, 1);
}

static void update_chain(ebb_drop_set *set, uint32_t time) {
    const ebb_drop_problem *problem = set->problem;
    int64_t held_bytes = 0, peak_bytes = 0;
    for (uint32_t op = set->ops[time].first_before; op != EBB_NONE; op = set->ops[op].next) {
        int64_t freed_bytes = 0;
        EBB_EACH_OPERAND (operand, &problem->flow, op) {
            const ebb_block_recipe *recipe = &problem->blocks[operand->block];
            const ebb_block_state *block = &set->blocks[operand->block];
            int64_t bytes =
                recipe->size_bytes + (block->dropped < recipe->last_op ? recipe->padding_bytes : 0);
            bool creates = operand->effect == EBB_CREATES;
            if (creates || operand->effect == EBB_SIDE_EFFECT) {
                held_bytes += bytes;
                freed_bytes += creates && block->dropped != EBB_NONE ? 0 : bytes;
            }
            if (block->last_reader == op && time > recipe->last_op)
                freed_bytes += bytes;
            set->work++;
        }
        peak_bytes = EBB_MAX(peak_bytes, held_bytes);
        held_bytes -= freed_bytes;
    }
    if (peak_bytes == set->chain_bytes[time])
        return;
    set->over_bytes[2 * (size_t)time] += peak_bytes - set->chain_bytes[time];
    set->chain_bytes[time] = peak_bytes;
    index_set_add(&set->stale_periods, 2 * time >> set->period_shift);
}

/* An op's time depends only on later ops', so the latest goes first. */
void ebb_drop_set_update(ebb_drop_set *set) {
    while (set->stale_count) {
        uint32_t word = set->highest_stale / 64;
        while (!set->stale_ops[word])
            word--;
        uint32_t bit = 63 - (uint32_t)__builtin_clzll(set->stale_ops[word]);
        set->stale_ops[word] ^= UINT64_C(1) << bit;
        set->stale_count--;
        set->highest_stale = 64 * word + bit;
        update_op(set, set->highest_stale);
    }
    while (set->stale_blocks.list.count)
        update_block(set, index_set_take(&set->stale_blocks));
}

static void update_period(ebb_drop_set *set, uint32_t index) {
    uint32_t first = index << set->period_shift,
             end = EBB_MIN((index + 1) << set->period_shift, 2 * set->problem->op_count);
    int64_t change_bytes = 0, excess_bytes = INT64_MIN / 2;
    for (uint32_t slot = first; slot < end; slot++) {
        change_bytes += set->changes[slot];
        excess_bytes = EBB_MAX(excess_bytes, change_bytes + set->over_bytes[slot]);
    }
    set->periods[index] = (ebb_period){change_bytes, excess_bytes};
    set->work += (end - first) / 8; /* a slot is that much quicker than an operand */
}

void ebb_drop_set_excess(ebb_drop_set *set, int64_t *excess_bytes) {
    while (set->stale_times.list.count)
        update_chain(set, index_set_take(&set->stale_times));
    while (set->stale_periods.list.count)
        update_period(set, index_set_take(&set->stale_periods));
    int64_t change_bytes = 0;
    for (uint32_t period = 0; period < set->period_count; period++) {
        excess_bytes[period] = change_bytes + set->periods[period].excess_bytes;
        change_bytes += set->periods[period].change_bytes;
    }
    set->work += set->period_count / 4;
}
