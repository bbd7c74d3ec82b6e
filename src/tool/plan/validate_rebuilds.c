/* Runs the plan's step on symbols. The contents of a block are named by the last op that wrote
 * them, and every op, replayed or not, must find what it found in the program's own step. The
 * search works backwards from the blocks that are needed, so the two do not share mistakes. */
#include "tool/plan/validate_rebuilds.h"

#include "base/binary_search.h"
#include "base/radix_sort.h"
#include "tool/steps/dataflow.h"

#include <string.h>

#define INITIAL (EBB_NONE - 1) /* contents that no op of this step has written */
#define GARBAGE EBB_NONE

typedef struct {
    const ebb_plan *plan;
    const ebb_rebuilds *rebuilds;
    const ebb_cycle *original, *cycle;
    ebb_dataflow flow;
    uint32_t *expected;       /* by operand: the contents that its op found */
    uint32_t *final;          /* by original block: its contents at its end */
    uint32_t *contents;       /* by block */
    uint32_t *current;        /* by original block: the block that now has its address */
    uint32_t *position;       /* by original op: its number in the plan's step */
    bool *replayed;           /* by original op */
    EBB_VEC(ebb_keyed) users; /* key: the op in the high half, then the original block */
    ebb_error *err;
} interpreter;

static ebb_status bad_block(const interpreter *in, uint32_t block, const char *what) {
    return ebb_fail(in->err, EBB_BAD_INPUT, "block %s %s",
                    ebb_name(&in->cycle->names, in->cycle->blocks.at[block].label), what);
}

static ebb_status bad_op(const interpreter *in, uint32_t op, const char *what, uint32_t block) {
    const ebb_names *names = &in->cycle->names;
    return ebb_fail(in->err, EBB_BAD_INPUT, "op %u (%s%s) %s%s%s", op,
                    in->rebuilds->op_origins.at[op].replay ? "a replay of " : "",
                    ebb_name(names, in->cycle->ops.at[op].name), what,
                    block == EBB_NONE ? "" : " block ",
                    block == EBB_NONE ? "" : ebb_name(names, in->cycle->blocks.at[block].label));
}

static ebb_status check_ops(interpreter *in) {
    uint32_t next = 0;
    int64_t step_ns = 0;
    for (uint32_t op = 0; op < in->cycle->ops.count; op++) {
        ebb_op_origin origin = in->rebuilds->op_origins.at[op];
        if (origin.replay ? origin.op >= next
                          : origin.op != next || next == in->original->ops.count)
            return bad_op(in, op, "is out of order", EBB_NONE);
        if (origin.replay && !in->flow.replayable[origin.op])
            return bad_op(in, op, "cannot be replayed", EBB_NONE);
        if (origin.replay && in->replayed[origin.op] && in->original->has_recipes)
            return bad_op(in, op, "is that op's second replay", EBB_NONE);
        in->replayed[origin.op] |= origin.replay;
        int64_t duration_ns = in->cycle->ops.at[op].duration_ns,
                own_ns = in->original->ops.at[origin.op].duration_ns;
        bool has_overhead = origin.replay && in->original->has_recipes;
        if ((has_overhead ? duration_ns < own_ns : duration_ns != own_ns) ||
            duration_ns > INT64_MAX - step_ns)
            return bad_op(in, op, "has the wrong duration", EBB_NONE);
        step_ns += duration_ns;
        if (!origin.replay)
            in->position[next++] = op;
    }
    if (next != in->original->ops.count || step_ns != in->cycle->step_ns)
        return ebb_fail(in->err, EBB_BAD_INPUT, "its step leaves out an op, or an op's time");
    return EBB_OK;
}

/* Where a tick of the program's step falls in the plan's: as far into the same op's span. */
static uint64_t planned_tick(const interpreter *in, uint32_t tick) {
    const ebb_cycle *original = in->original;
    uint32_t within = tick % original->tick_count, op = ebb_ops_before(original, within);
    op += op < original->ops.count && original->ops.at[op].span <= within;
    if (op)
        within += in->cycle->ops.at[in->position[op - 1]].span - original->ops.at[op - 1].span;
    return (uint64_t)(tick / original->tick_count) * in->cycle->tick_count + within;
}

static const ebb_place *first_place(const ebb_plan *plan, uint32_t block) {
    size_t low = EBB_PARTITION_POINT(i, plan->places.count, plan->places.at[i].block < block);
    return &plan->places.at[low];
}

static bool have_same_extents(const ebb_plan *plan, uint32_t block, uint32_t other) {
    const ebb_place *a = first_place(plan, block), *b = first_place(plan, other);
    for (uint32_t copy = 0; copy < plan->cycle->buffer_copies; copy++, a++, b++)
        if (a->extent_count != b->extent_count ||
            (a->extent_count &&
             memcmp(&plan->extents.at[a->first_extent], &plan->extents.at[b->first_extent],
                    a->extent_count * sizeof *plan->extents.at) != 0))
            return false;
    return true;
}

/* A block of the program must be there from its allocation to its free, except while dropped. */
static ebb_status check_lifetime(const interpreter *in, uint32_t index) {
    const ebb_cycle_block *own = &in->original->blocks.at[index], *blocks = in->cycle->blocks.at;
    uint32_t last = index;
    for (uint32_t next; (next = blocks[last].rebuilt_as); last = next) {
        if (own->unswappable || own->scanned || (own->escaped && in->original->has_recipes) ||
            !ebb_lives_within_step(in->original, own))
            return bad_block(in, index, "cannot be dropped");
        if (next <= last || next < in->original->blocks.count || next >= in->cycle->blocks.count ||
            !blocks[next].rebuilt || in->rebuilds->block_origins.at[next] != index ||
            blocks[next].birth_tick < blocks[last].death_tick)
            return bad_block(in, index, "is dropped and not rebuilt");
        if (!have_same_extents(in->plan, index, next))
            return bad_block(in, index, "is rebuilt at another address");
    }
    if (blocks[index].life != own->life || blocks[index].unswappable != own->unswappable ||
        blocks[index].birth_tick > planned_tick(in, own->birth_tick) ||
        blocks[last].death_tick <= planned_tick(in, own->death_tick - 1))
        return bad_block(in, index, "does not last from its allocation to its free");
    return EBB_OK;
}

static ebb_status check_block(interpreter *in, uint32_t index) {
    const ebb_cycle *cycle = in->cycle;
    const ebb_cycle_block *block = &cycle->blocks.at[index];
    uint32_t origin = in->rebuilds->block_origins.at[index];
    bool added = index >= in->original->blocks.count;
    if ((added ? origin >= in->original->blocks.count || !ebb_lives_within_step(cycle, block)
               : origin != index) ||
        block->size_bytes != in->original->blocks.at[origin].size_bytes)
        return bad_block(in, index, "does not match a block of the program");
    in->contents[index] = added ? GARBAGE : INITIAL;
    for (uint32_t i = 0; i < block->use_count; i++) {
        uint32_t op = cycle->uses.at[block->first_use + i];
        if (op < cycle->ops.count)
            EBB_PUSH(in->users, {(uint64_t)op << 32 | origin, index});
    }
    if (added)
        return EBB_OK;
    /* Uses in later steps are not run below, but swaps are checked against them. */
    const ebb_cycle_block *own = &in->original->blocks.at[index];
    uint32_t count = (uint32_t)in->original->ops.count;
    for (uint32_t i = 1; i <= own->use_count; i++) {
        uint32_t op = in->original->uses.at[own->first_use + own->use_count - i];
        if (op >= count &&
            (i > block->use_count || cycle->uses.at[block->first_use + block->use_count - i] !=
                                         op / count * cycle->ops.count + in->position[op % count]))
            return bad_block(in, index, "lacks a use in the next step");
    }
    in->current[index] = index;
    return check_lifetime(in, index);
}

static void run_original_step(interpreter *in) {
    for (uint32_t block = 0; block < in->original->blocks.count; block++)
        in->final[block] = INITIAL;
    for (uint32_t op = 0; op < in->original->ops.count; op++)
        EBB_EACH_OPERAND (operand, &in->flow, op) {
            in->expected[operand - in->flow.operands.at] = in->final[operand->block];
            if (operand->effect != EBB_READS)
                in->final[operand->block] = op;
        }
}

/* The nth block that the op is given in place of an original block, or EBB_NONE. */
static uint32_t given_block(const interpreter *in, uint32_t op, uint32_t origin, size_t nth) {
    uint64_t key = (uint64_t)op << 32 | origin;
    size_t low = EBB_PARTITION_POINT(i, in->users.count, in->users.at[i].key < key);
    low += nth;
    return low < in->users.count && in->users.at[low].key == key ? in->users.at[low].index
                                                                 : EBB_NONE;
}

static bool is_live_throughout(const interpreter *in, uint32_t block, uint32_t op) {
    return block != EBB_NONE &&
           in->cycle->blocks.at[block].birth_tick <= in->cycle->ops.at[op].begin &&
           in->cycle->blocks.at[block].death_tick > in->cycle->ops.at[op].end;
}

/* The program knows a block only by its address. */
static ebb_status run_own_operand(interpreter *in, uint32_t op, const ebb_operand *operand) {
    const ebb_cycle_block *blocks = in->cycle->blocks.at;
    uint32_t *block = &in->current[operand->block], end = in->cycle->ops.at[op].end;
    while (blocks[*block].rebuilt_as && blocks[blocks[*block].rebuilt_as].birth_tick <= end)
        *block = blocks[*block].rebuilt_as;
    if (blocks[*block].rebuilt_as && blocks[*block].death_tick <= end)
        return bad_op(in, op, "uses the dropped", operand->block);
    if (in->original->blocks.at[operand->block].use_count &&
        given_block(in, op, operand->block, 0) != *block)
        return bad_op(in, op, "is not listed as using", *block);
    if (in->contents[*block] != in->expected[operand - in->flow.operands.at])
        return bad_op(in, op, "finds the wrong contents in", *block);
    if (operand->effect != EBB_READS)
        in->contents[*block] = in->rebuilds->op_origins.at[op].op;
    return EBB_OK;
}

static ebb_status run_replayed_operand(interpreter *in, uint32_t op, const ebb_operand *operand) {
    uint32_t own = in->rebuilds->op_origins.at[op].op;
    uint32_t block = given_block(in, op, operand->block, 0);
    uint32_t expected = in->expected[operand - in->flow.operands.at];
    if (operand->effect == EBB_SKIPPED_WRITE)
        return EBB_OK;
    if (!is_live_throughout(in, block, op))
        return bad_op(in, op,
                      ebb_is_source(operand->effect) ? "lacks its source," : "has no room for",
                      operand->block);
    if (operand->effect == EBB_SIDE_EFFECT) {
        uint32_t copy = given_block(in, op, operand->block, 1);
        if (!is_live_throughout(in, copy, op) || !ebb_is_scratch(in->rebuilds, copy))
            return bad_op(in, op, "would update the statistics in", block);
        in->contents[copy] = GARBAGE;
        expected = own;
    }
    if (operand->effect != EBB_CREATES && in->contents[block] != expected)
        return bad_op(in, op, "finds the wrong contents in", block);
    if (ebb_is_source(operand->effect))
        return EBB_OK;
    if (block < in->original->blocks.count)
        return bad_op(in, op, "overwrites the program's", block);
    /* Other code may have written an escaped block since. */
    bool escaped = in->original->has_recipes && in->original->blocks.at[operand->block].escaped;
    in->contents[block] = operand->temporary || escaped ? GARBAGE : own;
    return EBB_OK;
}

/* The runtime gives a replay exactly the blocks that the plan lists. */
static ebb_status check_no_other_uses(const interpreter *in, uint32_t op) {
    size_t count = 0,
           first = EBB_PARTITION_POINT(i, in->users.count, in->users.at[i].key >> 32 < op);
    EBB_EACH_OPERAND (operand, &in->flow, in->rebuilds->op_origins.at[op].op)
        count += (operand->effect != EBB_SKIPPED_WRITE) + (operand->effect == EBB_SIDE_EFFECT);
    if (first + count < in->users.count && in->users.at[first + count].key >> 32 == op)
        return bad_op(in, op, "is listed with more blocks than it uses", EBB_NONE);
    return EBB_OK;
}

static ebb_status run_planned_step(interpreter *in) {
    for (uint32_t op = 0; op < in->cycle->ops.count; op++) {
        ebb_op_origin origin = in->rebuilds->op_origins.at[op];
        EBB_EACH_OPERAND (operand, &in->flow, origin.op)
            EBB_TRY((origin.replay ? run_replayed_operand : run_own_operand)(in, op, operand));
        if (origin.replay)
            EBB_TRY(check_no_other_uses(in, op));
    }
    for (uint32_t block = 0; block < in->original->blocks.count; block++) {
        uint32_t last = block;
        while (in->cycle->blocks.at[last].rebuilt_as)
            last = in->cycle->blocks.at[last].rebuilt_as;
        if (in->contents[last] != in->final[block])
            return bad_block(in, block, "is dropped and not rebuilt");
    }
    return EBB_OK;
}

static ebb_status check(interpreter *in) {
    EBB_TRY(check_ops(in));
    for (uint32_t block = 0; block < in->cycle->blocks.count; block++)
        EBB_TRY(check_block(in, block));
    ebb_sort_keyed(in->users.at, in->users.count); /* stable, so scratch comes second */
    run_original_step(in);
    return run_planned_step(in);
}

ebb_status ebb_validate_rebuilds(const ebb_plan *plan, ebb_error *err) {
    const ebb_rebuilds *rebuilds = plan->rebuilds;
    const ebb_cycle *original = rebuilds->original, *cycle = plan->cycle;
    if (cycle != &rebuilds->cycle || rebuilds->op_origins.count != cycle->ops.count ||
        rebuilds->block_origins.count != cycle->blocks.count ||
        cycle->blocks.count < original->blocks.count ||
        cycle->buffer_copies != original->buffer_copies)
        return ebb_fail(err, EBB_BAD_INPUT, "its rebuilds are for another step");
    EBB_TRY(ebb_cycle_check(cycle, err));
    interpreter in = {plan,
                      rebuilds,
                      original,
                      cycle,
                      ebb_dataflow_of(original),
                      .final = EBB_NEW(uint32_t, original->blocks.count),
                      .contents = EBB_NEW(uint32_t, cycle->blocks.count),
                      .current = EBB_NEW(uint32_t, original->blocks.count),
                      .position = EBB_NEW(uint32_t, original->ops.count),
                      .replayed = EBB_NEW(bool, original->ops.count),
                      .err = err};
    in.expected = EBB_NEW(uint32_t, in.flow.operands.count);
    ebb_status status = check(&in);
    ebb_dataflow_free(&in.flow);
    free(in.expected);
    free(in.final);
    free(in.contents);
    free(in.current);
    free(in.position);
    free(in.replayed);
    free(in.users.at);
    return status;
}
