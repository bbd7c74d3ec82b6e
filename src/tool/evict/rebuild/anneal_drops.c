#include "tool/evict/rebuild/anneal_drops.h"

#include "tool/evict/rebuild/checkpoints.h"

#include <math.h>

#define START_TEMPERATURE 0.1 /* as a fraction of a replay's mean time */
#define END_TEMPERATURE 0.005
#define PRICE_RISE 1.1
#define PRICE_FALL 0.95
#define EXCHANGE_WORK 0.25 /* as a fraction of the annealing's */
#define SEGMENT_SHRINK 0.8 /* from one size of segment to the next */
#define MIN_SEGMENT_SHARE 0.002
#define PAST_BEST_RATIO 4 /* no size is tried that is this much below the best */
#define NS_PER_WORK 8.0
#define NS_PER_MOVE 150.0

enum {
    EPOCHS = 1000,         /* prices and the temperature change between them */
    MAX_CHAIN = 48,        /* blocks that one move releases */
    NEIGHBOURS = 12,       /* in order of creation */
    MOVES_PER_BLOCK = 600, /* at most, so that a small problem finishes early */
};

typedef struct {
    double cost;  /* with the periods' prices */
    double score; /* with the round's */
    int64_t excess_bytes;
} drop_cost;

void ebb_drop_annealer_init(ebb_drop_annealer *a, const ebb_drop_problem *problem, uint64_t seed) {
    *a =
        (ebb_drop_annealer){.random = seed, .changed = EBB_NEW(bool, problem->cycle->blocks.count)};
    ebb_drop_set_init(&a->set, problem);
    a->prices = EBB_NEW(double, a->set.period_count);
    a->excess_bytes = EBB_NEW(int64_t, a->set.period_count);
    double total_ns = 1, total_bytes = 0;
    EBB_EACH (block, problem->droppable) {
        total_ns += (double)problem->flow.replay_ns[problem->blocks[*block].creator];
        total_bytes += (double)problem->blocks[*block].size_bytes;
    }
    /* Low enough that all periods together pay a tenth of what a typical rebuild costs. */
    a->min_price = 0.1 * total_ns / total_bytes / a->set.period_count;
    for (uint32_t period = 0; period < a->set.period_count; period++)
        a->prices[period] = a->min_price;
}

void ebb_drop_annealer_free(ebb_drop_annealer *a) {
    ebb_drop_set_free(&a->set);
    free(a->prices);
    free(a->excess_bytes);
    free(a->undo.at);
    free(a->since_best.at);
    free(a->changed);
}

static uint32_t random_below(ebb_drop_annealer *a, size_t count) {
    return (uint32_t)((ebb_random(&a->random) >> 32) * count >> 32);
}

static void release(ebb_drop_annealer *a, uint32_t block, uint32_t after) {
    if (a->set.blocks[block].released == after)
        return;
    EBB_PUSH(a->undo, {block, a->set.blocks[block].released});
    ebb_drop_set_release(&a->set, block, after);
}

/* How a block would best be released for a replay at this time: in its longest idle interval if
 * that holds the time, or else where the program frees it, if that is earlier. */
static uint32_t release_for(const ebb_drop_problem *problem, uint32_t block, uint32_t time) {
    const ebb_block_recipe *recipe = &problem->blocks[block];
    if (recipe->creator == EBB_NONE)
        return EBB_NONE;
    if (recipe->last_op < time)
        return recipe->last_op;
    return recipe->longest_idle < time ? recipe->longest_idle : EBB_NONE;
}

/* A replay creates its other outputs anyway, so they need not be held. */
static void release_siblings(ebb_drop_annealer *a, uint32_t block, uint32_t time) {
    const ebb_drop_problem *problem = a->set.problem;
    EBB_EACH_OPERAND (output, &problem->flow, problem->blocks[block].creator)
        if (output->effect == EBB_CREATES && output->block != block)
            release(a, output->block, release_for(problem, output->block, time));
}

/* Releases a block. Of the sources that the program has freed by `time`, and which no replay reads
 * yet, those within `depth` ops are rebuilt too, and the rest are kept longer. */
static void release_chain(ebb_drop_annealer *a, uint32_t block, uint32_t after, uint32_t time,
                          unsigned depth) {
    const ebb_drop_problem *problem = a->set.problem;
    const ebb_cycle_block *own = &problem->cycle->blocks.at[block];
    release(a, block, after);
    release_siblings(a, block, time);
    for (uint32_t i = problem->blocks[block].first_write; i <= problem->blocks[block].last_write;
         i++) {
        if (problem->flow.effects[own->first_use + i] == EBB_READS)
            continue;
        EBB_EACH_OPERAND (source, &problem->flow, problem->cycle->uses.at[own->first_use + i]) {
            const ebb_block_recipe *recipe = &problem->blocks[source->block];
            a->set.work++;
            if (source->effect != EBB_READS || recipe->creator == EBB_NONE ||
                recipe->last_op >= time || a->set.blocks[source->block].last_read != EBB_NONE)
                continue;
            if (depth && a->undo.count < MAX_CHAIN && recipe->size_bytes > recipe->padding_bytes)
                release_chain(a, source->block, recipe->last_op, time, depth - 1);
            else
                release(a, source->block, EBB_NONE);
        }
    }
}

static unsigned random_depth(ebb_drop_annealer *a) {
    static const unsigned depths[] = {0, 0, 1, 1, 2, 3, 5, 8};
    return depths[random_below(a, EBB_LENGTH(depths))];
}

/* Mostly over its longest idle interval. */
static void drop(ebb_drop_annealer *a, uint32_t block) {
    const ebb_drop_problem *problem = a->set.problem;
    const ebb_cycle_block *own = &problem->cycle->blocks.at[block];
    const uint32_t *uses = &problem->cycle->uses.at[own->first_use];
    uint32_t index = random_below(a, 4 * (size_t)own->use_count);
    if (!ebb_can_drop_after_use(problem, block, index))
        for (index = 0; uses[index] != problem->blocks[block].longest_idle;)
            index++;
    release_chain(a, block, uses[index], uses[index + 1], random_depth(a));
}

/* Keeps all that the block's creator writes, so that it is not replayed. */
static void keep(ebb_drop_annealer *a, uint32_t block) {
    const ebb_drop_problem *problem = a->set.problem;
    EBB_EACH_OPERAND (output, &problem->flow, problem->blocks[block].creator)
        if (output->effect == EBB_CREATES)
            release(a, output->block, EBB_NONE);
}

/* Takes a few random steps from a rebuilt block to its sources. The one reached is rebuilt if it
 * was kept, or kept if it was rebuilt. Returns it, or EBB_NONE. */
static uint32_t toggle_source(ebb_drop_annealer *a, uint32_t block) {
    const ebb_drop_problem *problem = a->set.problem;
    const ebb_dataflow *flow = &problem->flow;
    uint32_t time;
    do {
        const ebb_cycle_block *own = &problem->cycle->blocks.at[block];
        const ebb_block_recipe *recipe = &problem->blocks[block];
        uint32_t use = own->first_use + recipe->first_write +
                       random_below(a, recipe->last_write - recipe->first_write + 1);
        uint32_t op = problem->cycle->uses.at[use], sources = 0;
        time = a->set.ops[op].time;
        EBB_EACH_OPERAND (source, flow, op)
            if (source->effect == EBB_READS && problem->blocks[source->block].creator != EBB_NONE &&
                !random_below(a, ++sources))
                block = source->block;
        if (!sources || time == EBB_NONE)
            return EBB_NONE;
    } while (a->set.blocks[block].dropped != EBB_NONE && random_below(a, 3));
    uint32_t after = release_for(problem, block, time);
    if (a->set.blocks[block].dropped != EBB_NONE)
        keep(a, block);
    else if (after != EBB_NONE)
        release_chain(a, block, after, time, random_depth(a));
    return block;
}

static void change_block(ebb_drop_annealer *a, uint32_t block) {
    unsigned choice = random_below(a, 8);
    if (a->set.blocks[block].dropped == EBB_NONE || !choice)
        drop(a, block);
    else if (choice < 4)
        keep(a, block);
    else
        toggle_source(a, block);
}

/* Changes one block, or two, so that one rebuild can take the place of another. */
static void make_move(ebb_drop_annealer *a) {
    const ebb_drop_problem *problem = a->set.problem;
    size_t count = problem->droppable.count;
    uint32_t first = random_below(a, count), choice = random_below(a, 4);
    a->undo.count = 0;
    change_block(a, problem->droppable.at[first]);
    if (choice == 0)
        change_block(a, problem->droppable.at[random_below(a, count)]);
    else if (choice == 1)
        change_block(a, problem->droppable.at[(first + 1 + random_below(a, NEIGHBOURS)) % count]);
    ebb_drop_set_update(&a->set);
}

static void undo_move(ebb_drop_annealer *a) {
    for (size_t i = a->undo.count; i-- > 0;)
        ebb_drop_set_release(&a->set, a->undo.at[i].block, a->undo.at[i].released);
    ebb_drop_set_update(&a->set);
}

static void accept_move(ebb_drop_annealer *a) {
    EBB_EACH (choice, a->undo) {
        if (!a->changed[choice->block])
            EBB_PUSH(a->since_best, *choice);
        a->changed[choice->block] = true;
    }
}

static void mark_as_best(ebb_drop_annealer *a) {
    EBB_EACH (choice, a->since_best)
        a->changed[choice->block] = false;
    a->since_best.count = 0;
}

static void restore_best(ebb_drop_annealer *a) {
    EBB_EACH (choice, a->since_best)
        ebb_drop_set_release(&a->set, choice->block, choice->released);
    ebb_drop_set_update(&a->set);
    mark_as_best(a);
}

/* Each replay is charged a nanosecond more, so that none is made for nothing. */
static drop_cost cost_of(ebb_drop_annealer *a, const ebb_drop_round *round) {
    double replay_ns = (double)a->set.replay_ns + (double)a->set.replay_count;
    drop_cost cost = {replay_ns, 0, 0};
    ebb_drop_set_excess(&a->set, a->excess_bytes);
    for (uint32_t period = 0; period < a->set.period_count; period++)
        if (a->excess_bytes[period] > 0) {
            cost.cost += a->prices[period] * (double)a->excess_bytes[period];
            cost.excess_bytes = EBB_MAX(cost.excess_bytes, a->excess_bytes[period]);
        }
    cost.score = replay_ns + round->excess_ns_per_byte * (double)cost.excess_bytes;
    return cost;
}

static void adjust_prices(ebb_drop_annealer *a, const ebb_drop_round *round) {
    ebb_drop_set_excess(&a->set, a->excess_bytes);
    for (uint32_t period = 0; period < a->set.period_count; period++) {
        double price = a->prices[period] * (a->excess_bytes[period] > 0 ? PRICE_RISE : PRICE_FALL);
        a->prices[period] = fmin(fmax(price, a->min_price), round->excess_ns_per_byte);
    }
}

/* Keeps each smaller block whose rebuild is no longer worth its time, the dearest first. */
static drop_cost prune(ebb_drop_annealer *a, const ebb_drop_round *round, int64_t below_bytes) {
    const ebb_drop_problem *problem = a->set.problem;
    drop_cost best = cost_of(a, round);
    for (size_t i = problem->droppable.count; i-- > 0;) {
        uint32_t block = problem->cheapest_first[i];
        if (a->set.blocks[block].dropped == EBB_NONE ||
            problem->blocks[block].size_bytes >= below_bytes)
            continue;
        a->undo.count = 0;
        keep(a, block);
        ebb_drop_set_update(&a->set);
        drop_cost next = cost_of(a, round);
        if (!a->set.conflicts && next.score < best.score) {
            best = next;
            accept_move(a);
        } else {
            undo_move(a);
        }
    }
    a->set.work += problem->droppable.count / 8;
    return best;
}

/* Annealing seldom replaces many small rebuilds by a large one, which gains nothing until they are
 * gone. So this tries each block that is still kept, the cheapest first, and prunes after it. */
static void exchange(ebb_drop_annealer *a, const ebb_drop_round *round) {
    const ebb_drop_problem *problem = a->set.problem;
    drop_cost best = prune(a, round, INT64_MAX);
    mark_as_best(a);
    uint64_t max_work = a->set.work + (uint64_t)(EXCHANGE_WORK * round->work_ns / NS_PER_WORK);
    for (size_t i = 0; i < problem->droppable.count && a->set.work < max_work; i++) {
        uint32_t block = problem->cheapest_first[i];
        if (a->set.blocks[block].dropped != EBB_NONE)
            continue;
        a->undo.count = 0;
        drop(a, block);
        ebb_drop_set_update(&a->set);
        accept_move(a);
        drop_cost next =
            a->set.conflicts ? best : prune(a, round, problem->blocks[block].size_bytes);
        if (next.score < best.score) {
            best = next;
            mark_as_best(a);
        } else {
            restore_best(a);
        }
    }
}

static void anneal(ebb_drop_annealer *a, const ebb_drop_round *round) {
    ebb_drop_set *set = &a->set;
    double best_score = cost_of(a, round).score, done_ns = 0;
    size_t max_moves = MOVES_PER_BLOCK * set->problem->droppable.count / EPOCHS + 1;
    for (int epoch = 0; epoch < EPOCHS && best_score > 0 && ebb_now_ns() < round->deadline_ns;
         epoch++) {
        adjust_prices(a, round);
        double cost = cost_of(a, round).cost, progress = (double)(epoch + 1) / EPOCHS;
        double temperature_ns = START_TEMPERATURE *
                                pow(END_TEMPERATURE / START_TEMPERATURE, progress) *
                                (double)set->replay_ns / (double)(set->replay_count + 1);
        for (size_t move = 0; move < max_moves && done_ns < progress * round->work_ns; move++) {
            uint64_t work = set->work;
            double max_cost = cost - temperature_ns * log(1 - ebb_random_unit(&a->random));
            make_move(a);
            drop_cost next = {INFINITY, INFINITY, 0};
            if (a->undo.count && !set->conflicts && (double)set->replay_ns <= max_cost)
                next = cost_of(a, round);
            if (next.cost <= max_cost || next.score < best_score) {
                accept_move(a);
                cost = next.cost;
            } else {
                undo_move(a);
            }
            if (next.score < best_score) {
                best_score = next.score;
                mark_as_best(a);
            }
            done_ns += NS_PER_MOVE + NS_PER_WORK * (double)(set->work - work);
        }
    }
    restore_best(a);
    exchange(a, round);
}

/* Leaves the segments that come nearest to the limits, less the rebuilds that they do not need. */
static void start_from_checkpoints(ebb_drop_annealer *a, const ebb_drop_round *round) {
    ebb_checkpoints checkpoints;
    ebb_checkpoints_init(&checkpoints, a->set.problem, round->limits_bytes);
    double share = 1, best_share = 1, best_score = INFINITY;
    while (share > fmax(MIN_SEGMENT_SHARE, best_share / PAST_BEST_RATIO) &&
           ebb_now_ns() < round->deadline_ns) {
        ebb_release_segments(&checkpoints, share, &a->set);
        double score = cost_of(a, round).score;
        best_share = score < best_score ? share : best_share;
        best_score = fmin(best_score, score);
        share *= SEGMENT_SHRINK;
    }
    ebb_release_segments(&checkpoints, best_share, &a->set);
    ebb_checkpoints_free(&checkpoints);
    prune(a, round, INT64_MAX);
    mark_as_best(a);
}

/* Anneals again from there, and keeps the better result. */
static void try_checkpoints(ebb_drop_annealer *a, const ebb_drop_round *round) {
    size_t count = a->set.problem->cycle->blocks.count;
    double score = cost_of(a, round).score;
    uint32_t *choices = EBB_NEW(uint32_t, count);
    for (uint32_t block = 0; block < count; block++)
        choices[block] = a->set.blocks[block].released;
    start_from_checkpoints(a, round);
    anneal(a, round);
    bool worse = cost_of(a, round).score >= score;
    for (uint32_t block = 0; worse && block < count; block++)
        if (a->set.blocks[block].released != choices[block])
            ebb_drop_set_release(&a->set, block, choices[block]);
    ebb_drop_set_update(&a->set);
    free(choices);
}

int64_t ebb_anneal_drops(ebb_drop_annealer *a, const ebb_drop_round *round) {
    ebb_drop_set_limit(&a->set, round->limits_bytes);
    anneal(a, round);
    if (round->must_fit && cost_of(a, round).excess_bytes)
        try_checkpoints(a, round);
    return cost_of(a, round).excess_bytes;
}
