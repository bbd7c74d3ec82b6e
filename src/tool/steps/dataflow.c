#include "tool/steps/dataflow.h"

#include "base/radix_sort.h"
#include "tool/steps/op_names.h"
#include "tool/steps/replay_cost.h"

typedef struct {
    uint32_t block, use; /* `use` is EBB_NONE for a temporary that the trace never accesses */
} block_use;

typedef struct {
    const ebb_cycle *cycle;
    ebb_dataflow flow;
    EBB_VEC(block_use) uses;
    EBB_VEC(ebb_keyed) order; /* of the uses, by op */
} inference;

static void list_use(inference *in, uint32_t op, uint32_t block, uint32_t use) {
    EBB_PUSH(in->order, {op, (uint32_t)in->uses.count});
    EBB_PUSH(in->uses, {block, use});
}

/* A library's workspace, such as cuBLAS's, stays in memory, and no op has it as an argument. It
 * carries nothing from one op to the next. */
static bool is_workspace(const ebb_cycle *cycle, const ebb_cycle_block *block) {
    bool workspace = block->life == EBB_LIFE_PERSISTENT && block->unswappable &&
                     (block->scanned || cycle->has_recipes);
    for (uint32_t i = 0; workspace && i < block->use_count; i++)
        workspace = !cycle->use_flags.at[block->first_use + i];
    return workspace;
}

static void list_uses(inference *in, uint32_t index) {
    const ebb_cycle *cycle = in->cycle;
    const ebb_cycle_block *block = &cycle->blocks.at[index];
    uint32_t count = (uint32_t)cycle->ops.count;
    for (uint32_t use = block->first_use; use < block->first_use + block->use_count; use++) {
        uint32_t op = cycle->uses.at[use];
        if (op < count)
            list_use(in, op, index, use);
        else
            in->flow.replayable[op % count] = false;
    }
    /* With recipes, a block that no op names or allocates is no op's. */
    if (block->use_count || block->life != EBB_LIFE_TRANSIENT || cycle->has_recipes)
        return;
    uint32_t op = ebb_ops_before(cycle, block->birth_tick);
    if (op < count && ebb_ops_before(cycle, block->death_tick) == op + 1)
        list_use(in, op, index, EBB_NONE);
}

static uint8_t flags_of(const inference *in, const block_use *use) {
    return use->use == EBB_NONE ? 0 : in->cycle->use_flags.at[use->use];
}

static bool is_written(const inference *in, const block_use *use) {
    return flags_of(in, use) & ~EBB_USE_READ;
}

static void add_operand(inference *in, const block_use *use, ebb_effect effect, bool temporary) {
    EBB_PUSH(in->flow.operands, {use->block, (uint8_t)effect, temporary});
    if (use->use == EBB_NONE)
        return;
    in->flow.effects[use->use] = (uint8_t)effect;
    if (effect == EBB_CREATES && !temporary)
        in->flow.creating_use[use->block] = use->use - in->cycle->blocks.at[use->block].first_use;
}

/* A recording shows an op's allocations inside it, and may list them as reads. Other traces list
 * them just before it, as writes. */
static bool creates(const inference *in, const ebb_cycle_op *op, ebb_op_traits traits,
                    const block_use *use) {
    const ebb_cycle_block *block = &in->cycle->blocks.at[use->block];
    if (use->use == EBB_NONE)
        return true;
    if (block->life == EBB_LIFE_PERSISTENT || use->use != block->first_use)
        return false;
    if (block->birth_tick > op->begin)
        return block->birth_tick <= op->end;
    return block->birth_tick >= op->span && !ebb_is_recording(in->cycle->source) &&
           !traits.in_place && flags_of(in, use) == EBB_USE_WRITTEN;
}

/* Whether the writes that the trace shows, with the op's allocations, are all that it makes. */
static bool shows_all_writes(const ebb_cycle *cycle, const ebb_cycle_op *op, ebb_op_traits traits,
                             bool shows_a_write, bool shows_an_update) {
    if (op->opaque)
        return false;
    if (traits.in_place) /* a list op or an optimizer may declare only some of its writes */
        return traits.allowed && shows_an_update;
    /* In a recording, any name from outside ATen is a kernel's, a collective's or the program's. */
    return traits.from_aten || (cycle->source == EBB_SOURCE_ACCESSES && shows_a_write);
}

static void infer_op(inference *in, uint32_t index, ebb_op_traits traits, const ebb_keyed *first,
                     const ebb_keyed *end) {
    const ebb_cycle *cycle = in->cycle;
    const ebb_cycle_op *op = &cycle->ops.at[index];
    bool shows_a_write = false, shows_an_update = false;
    uint64_t largest_bytes = 0;
    for (const ebb_keyed *at = first; at < end; at++) {
        const block_use *use = &in->uses.at[at->index];
        shows_a_write |= is_written(in, use);
        if (creates(in, op, traits, use))
            continue;
        shows_an_update |= is_written(in, use);
        largest_bytes = EBB_MAX(largest_bytes, cycle->blocks.at[use->block].size_bytes);
    }
    bool known = shows_all_writes(cycle, op, traits, shows_a_write, shows_an_update), safe = true;
    size_t inputs = 0, updates = 0, outputs = 0;
    for (const ebb_keyed *at = first; at < end; at++) {
        const block_use *use = &in->uses.at[at->index];
        const ebb_cycle_block *block = &cycle->blocks.at[use->block];
        /* The trace does not say which arguments are the statistics: any but the activation. */
        bool statistic = traits.statistics &&
                         (block->size_bytes < largest_bytes || block->life == EBB_LIFE_PERSISTENT);
        ebb_effect effect = creates(in, op, traits, use)    ? EBB_CREATES
                            : known && statistic            ? EBB_SIDE_EFFECT
                            : !known || is_written(in, use) ? EBB_UPDATES
                                                            : EBB_READS;
        inputs += effect != EBB_CREATES;
        updates += effect == EBB_UPDATES;
        outputs += effect == EBB_CREATES && block->use_count > 1;
        safe &= !block->unswappable && !block->scanned; /* those may be used unseen */
        add_operand(in, use, effect, false);
    }
    in->flow.replayable[index] &= traits.allowed && known && safe && inputs &&
                                  (!updates || (updates == 1 && !outputs)) &&
                                  !op->copied_bytes[EBB_OUT] && !op->copied_bytes[EBB_IN];
}

/* A trace does not mark compiled regions. The ATen ops inside one share blocks with its kernels. */
static void exclude_compiled_regions(inference *in, const ebb_op_traits *traits) {
    const ebb_cycle *cycle = in->cycle;
    size_t count = cycle->ops.count;
    EBB_EACH (block, cycle->blocks) {
        bool compiled = false;
        for (uint32_t i = 0; i < block->use_count; i++)
            compiled |=
                traits[cycle->ops.at[cycle->uses.at[block->first_use + i] % count].name].compiled;
        for (uint32_t i = 0; compiled && i < block->use_count; i++)
            in->flow.replayable[cycle->uses.at[block->first_use + i] % count] = false;
    }
}

/* Only an op with a recipe promises that a write covers the whole block. A use that no op declares
 * may be a write. */
static ebb_effect declared_effect(const ebb_cycle_op *op, uint8_t flags) {
    if (op->opaque)
        return EBB_UPDATES;
    if (flags == EBB_USE_READ)
        return EBB_READS;
    if (op->replayable && flags == EBB_USE_WRITTEN)
        return EBB_CREATES;
    return flags == EBB_USE_SIDE_EFFECT ? EBB_SKIPPED_WRITE : EBB_UPDATES;
}

/* Follows the rules that include/ebbtide/ebbtide.h gives for an op that offers a recipe. */
static void read_op(inference *in, uint32_t index, const ebb_keyed *first, const ebb_keyed *end) {
    const ebb_cycle_op *op = &in->cycle->ops.at[index];
    bool safe =
        op->replayable && !op->opaque && !op->copied_bytes[EBB_OUT] && !op->copied_bytes[EBB_IN];
    size_t results = 0, updates = 0;
    for (const ebb_keyed *at = first; at < end; at++) {
        const block_use *use = &in->uses.at[at->index];
        const ebb_cycle_block *block = &in->cycle->blocks.at[use->block];
        bool allocates = block->life != EBB_LIFE_PERSISTENT && block->birth_tick > op->begin &&
                         block->birth_tick <= op->end;
        uint8_t flags = flags_of(in, use);
        if (allocates) /* its kernels use it before the op names it */
            flags &= (uint8_t)~EBB_USE_UNDECLARED;
        bool temporary = allocates && flags != EBB_USE_WRITTEN;
        ebb_effect effect = allocates ? EBB_CREATES : declared_effect(op, flags);
        results += effect == EBB_CREATES && !temporary;
        updates += effect == EBB_UPDATES;
        safe &= !(temporary && flags) &&
                (effect != EBB_UPDATES || flags == (EBB_USE_READ | EBB_USE_WRITTEN));
        safe &= allocates || block->death_tick > op->end;
        if (effect == EBB_CREATES) /* a replay's outputs are known by their planned addresses */
            safe &= block->life == EBB_LIFE_TRANSIENT;
        if (effect != EBB_SKIPPED_WRITE && !temporary)
            safe &= !ebb_is_used_unseen(block) && !block->scanned;
        add_operand(in, use, effect, temporary);
    }
    in->flow.replayable[index] &= safe && (results ? !updates : updates == 1);
}

/* So each block has one recipe. The program's last use of older contents has passed by then. */
static void exclude_overwritten_writers(inference *in) {
    const ebb_cycle *cycle = in->cycle;
    EBB_EACH (block, cycle->blocks) {
        uint32_t creating = in->flow.creating_use[block - cycle->blocks.at];
        for (uint32_t i = 0; creating != EBB_NONE && i < creating; i++)
            if (in->flow.effects[block->first_use + i] != EBB_READS)
                in->flow.replayable[cycle->uses.at[block->first_use + i]] = false;
    }
}

ebb_dataflow ebb_dataflow_of(const ebb_cycle *cycle) {
    uint32_t count = (uint32_t)cycle->ops.count;
    inference in = {cycle, .flow = {.first_operand = EBB_NEW(uint32_t, count + 1),
                                    .effects = EBB_NEW(uint8_t, cycle->uses.count),
                                    .replayable = EBB_NEW(bool, count),
                                    .creating_use = EBB_NEW(uint32_t, cycle->blocks.count),
                                    .replay_ns = EBB_NEW(int64_t, count)}};
    EBB_RESERVE(in.flow.operands, 1);
    EBB_RESERVE(in.order, 1);
    for (uint32_t op = 0; op < count; op++)
        in.flow.replayable[op] = true;
    for (uint32_t block = 0; block < cycle->blocks.count; block++)
        in.flow.creating_use[block] = EBB_NONE;
    for (uint32_t block = 0; count && block < cycle->blocks.count; block++)
        if (!is_workspace(cycle, &cycle->blocks.at[block]))
            list_uses(&in, block);
    ebb_sort_keyed(in.order.at, in.order.count);
    ebb_op_traits *traits = EBB_NEW(ebb_op_traits, cycle->names.starts.count);
    bool *looked_up = EBB_NEW(bool, cycle->names.starts.count);
    const ebb_keyed *end = in.order.at;
    for (uint32_t op = 0; op < count; op++) {
        uint32_t name = cycle->ops.at[op].name;
        if (!looked_up[name])
            traits[name] = ebb_op_traits_of(ebb_name(&cycle->names, name));
        looked_up[name] = true;
        const ebb_keyed *first = end;
        while (end < in.order.at + in.order.count && end->key == op)
            end++;
        if (cycle->has_recipes)
            read_op(&in, op, first, end);
        else
            infer_op(&in, op, traits[name], first, end);
        in.flow.first_operand[op + 1] = (uint32_t)in.flow.operands.count;
        in.flow.replay_ns[op] = ebb_replay_cost_ns(cycle, &in.flow, op);
    }
    if (cycle->has_recipes)
        exclude_overwritten_writers(&in);
    else if (count)
        exclude_compiled_regions(&in, traits);
    free(traits);
    free(looked_up);
    free(in.uses.at);
    free(in.order.at);
    return in.flow;
}

void ebb_dataflow_free(ebb_dataflow *flow) {
    free(flow->operands.at);
    free(flow->first_operand);
    free(flow->effects);
    free(flow->replayable);
    free(flow->creating_use);
    free(flow->replay_ns);
}
