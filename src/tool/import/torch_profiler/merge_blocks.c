/* A storage's id may come back after a free, so it names a block only from one fresh output to the
 * next. With memory events, that block is one that the output's call allocated. Without, it lives
 * from there to its last mention. A storage that no node made is a stranger. */
#include "tool/import/torch_profiler/call_stacks.h"
#include "tool/import/torch_profiler/merge.h"

#include "base/btree.h"

enum { STAYS_STREAMS = 1 << EBB_NO_SWAP_STREAMS, STAYS_UNNAMED = 1 << EBB_NO_SWAP_UNNAMED };
enum { MOST_CANDIDATES = 256 };

/* Beside each of the join's blocks. */
typedef struct {
    ebb_time_range life; /* as recorded; or, if it was not, from its first mention to its last */
    uint32_t maker;      /* the node whose output it was, or EBB_NONE */
    uint32_t stands_for; /* itself, or the recorded block that a stranger turned out to be */
    uint32_t updates;    /* that had ended before its birth */
    uint32_t last_op;    /* that named it */
    bool named, widened;
    bool updated_first; /* the optimizer was the first to name it */
} story;

typedef struct {
    ebb_merge *join;
    EBB_VEC(story) stories;
    size_t recorded; /* the first so many blocks are the profiler's, by birth */
    ebb_map by_storage;
    const ebb_kineto_call **calls; /* by node: its own, or else the latest before it */
    uint32_t slot, rank;           /* of what is being read */
    uint32_t updates;
    bool updating;
} binder;

static uint32_t add_block(binder *b, ebb_merged_block block, ebb_time_range life) {
    uint32_t index = (uint32_t)b->stories.count;
    EBB_PUSH(b->join->blocks, block);
    EBB_PUSH(b->stories,
             {life, EBB_NONE, index, .updates = b->updates, .updated_first = b->updating});
    return index;
}

static void add_recorded(binder *b) {
    const ebb_merge *join = b->join;
    const ebb_trace *profile = &join->profile;
    ebb_time_range window = join->matching->window;
    EBB_EACH (block, profile->blocks) {
        ebb_time_range life = {block->alloc_event < profile->history.initial_blocks
                                   ? -1
                                   : profile->events.at[block->alloc_event].time_ns,
                               block->free_event == EBB_NONE
                                   ? INT64_MAX
                                   : profile->events.at[block->free_event].time_ns};
        if (life.begin_ns >= window.end_ns || life.end_ns < window.begin_ns)
            continue;
        ebb_merge_position born =
            EBB_MERGE_POSITION(ebb_merge_slot_at(join, life.begin_ns), block->alloc_event + 1);
        ebb_merge_position died =
            EBB_MERGE_POSITION(ebb_merge_slot_at(join, life.end_ns), block->free_event + 1);
        add_block(b,
                  (ebb_merged_block){block->size_bytes, life.begin_ns < window.begin_ns ? 0 : born,
                                     life.end_ns >= window.end_ns ? EBB_MERGE_NEVER : died,
                                     block->site, .phase = block->phase},
                  life);
    }
    b->recorded = b->stories.count;
}

/* The smallest that was allocated in a period and outlived it, and then the first. The allocator
 * may round a request up to a power of two. */
static uint32_t find_allocated(const binder *b, ebb_time_range period, uint64_t extent_bytes) {
    size_t low = 0, high = b->recorded;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (b->stories.at[middle].life.begin_ns <= period.end_ns)
            low = middle + 1;
        else
            high = middle;
    }
    uint32_t best = EBB_NONE;
    uint64_t least_bytes = 2 * extent_bytes + EBB_GPU_ALIGNMENT;
    for (size_t i = low; i-- > 0 && low - i <= MOST_CANDIDATES &&
                         b->stories.at[i].life.begin_ns >= period.begin_ns;) {
        uint64_t size_bytes = b->join->blocks.at[i].size_bytes;
        if (!b->stories.at[i].named && b->stories.at[i].life.end_ns >= period.end_ns &&
            size_bytes >= extent_bytes && size_bytes <= least_bytes) {
            best = (uint32_t)i;
            least_bytes = size_bytes;
        }
    }
    return best;
}

/* Its storage's earlier block must have died by now. */
static uint32_t add_inferred(binder *b, const ebb_kineto_call *call, uint32_t earlier) {
    ebb_merge *join = b->join;
    if (earlier != EBB_NONE) {
        ebb_merged_block *old = &join->blocks.at[earlier];
        ebb_merge_position now = EBB_MERGE_POSITION(b->slot, ++b->rank);
        old->died = EBB_MAX(EBB_MIN(old->died, now), old->born + 1);
    }
    ebb_block asked =
        ebb_kineto_site_and_phase(join->kineto, call->thread, call->begin_ns, &join->profile);
    ebb_merge_position born = EBB_MERGE_POSITION(b->slot, b->rank += 2);
    return add_block(b, (ebb_merged_block){0, born, born + 1, asked.site, .phase = asked.phase},
                     (ebb_time_range){0});
}

/* The new block of a fresh output, or EBB_NONE if a node within has made it already. */
static uint32_t make_output(binder *b, uint32_t node, const ebb_execution_tensor *tensor,
                            uint32_t earlier) {
    const ebb_kineto_call *call = b->calls[node];
    const story *old = earlier == EBB_NONE ? NULL : &b->stories.at[earlier];
    bool within = old && old->maker != EBB_NONE && old->maker >= node;
    if (ebb_merge_has_lifetimes(b->join))
        return within && old->life.end_ns >= call->end_ns
                   ? EBB_NONE
                   : find_allocated(b, (ebb_time_range){call->begin_ns, call->end_ns},
                                    tensor->extent_bytes);
    return within || (old && !b->join->execution->nodes.at[node].has_schema)
               ? EBB_NONE
               : add_inferred(b, call, earlier);
}

/* Many operators allocate with no node to show for it, and pass the tensor to one within them. */
static uint32_t make_input(binder *b, uint32_t node, const ebb_execution_tensor *tensor,
                           uint32_t earlier) {
    const ebb_merge *join = b->join;
    uint32_t op = join->node_ops[node], parent = join->execution->nodes.at[node].parent;
    if (op == EBB_NONE || parent == EBB_NONE || join->node_ops[parent] != op ||
        !join->ops.at[op].declared)
        return EBB_NONE;
    const story *old = earlier == EBB_NONE ? NULL : &b->stories.at[earlier];
    ebb_time_range since = {join->ops.at[op].host.begin_ns, b->calls[node]->begin_ns};
    if (old && (earlier < b->recorded ? old->life.end_ns >= since.end_ns : old->last_op == op))
        return EBB_NONE;
    return ebb_merge_has_lifetimes(join) ? find_allocated(b, since, tensor->extent_bytes)
                                         : add_inferred(b, b->calls[node], earlier);
}

/* What the optimizer finds again in a later step is its state. A stranger that it writes is state
 * too, or else a weight. */
static void stretch_block(binder *b, uint32_t index, const ebb_execution_tensor *tensor,
                          int64_t time_ns) {
    ebb_merged_block *block = &b->join->blocks.at[index];
    story *s = &b->stories.at[index];
    s->life.end_ns = EBB_MAX(s->life.end_ns, time_ns);
    s->widened |= tensor->widened;
    if (!tensor->doubtful || !s->widened)
        block->size_bytes = EBB_MAX(block->size_bytes, tensor->extent_bytes);
    ebb_merge_position after = EBB_MERGE_POSITION(b->slot + b->slot % 2, ++b->rank);
    bool is_state = block->phase == EBB_PHASE_OPTIMIZER && b->updating && b->updates > s->updates;
    if (!block->born && !block->phase && b->updating && tensor->written)
        block->phase = s->updated_first ? EBB_PHASE_OPTIMIZER : EBB_PHASE_SETUP;
    block->died = is_state ? EBB_MERGE_NEVER : EBB_MAX(block->died, after);
}

static void mention(binder *b, uint32_t node, const ebb_execution_tensor *tensor) {
    ebb_merge *join = b->join;
    const ebb_execution_node *from = &join->execution->nodes.at[node];
    int64_t time_ns = b->calls[node]->begin_ns;
    uint32_t op = join->node_ops[node], block = ebb_map_get(&b->by_storage, tensor->storage);
    uint32_t made = tensor->fresh       ? make_output(b, node, tensor, block)
                    : tensor->is_output ? EBB_NONE
                                        : make_input(b, node, tensor, block);
    if (made != EBB_NONE)
        b->stories.at[block = made].maker = node;
    else if (block == EBB_NONE ||
             (block < b->recorded && b->stories.at[block].life.end_ns < time_ns))
        block = add_block(
            b, (ebb_merged_block){.died = EBB_MERGE_NEVER, .site = EBB_NONE},
            (ebb_time_range){tensor->is_output ? b->calls[node]->end_ns : time_ns, time_ns});
    ebb_map_put(&b->by_storage, tensor->storage, block);
    b->stories.at[block].named = true;
    b->stories.at[block].last_op = op;
    if (block >= b->recorded)
        stretch_block(b, block, tensor, time_ns);
    if (op != EBB_NONE && (!tensor->is_output || tensor->fresh)) {
        EBB_PUSH(join->uses, {op, block, tensor->written || tensor->fresh});
        join->blocks.at[block].stays |= join->ops.at[op].aside ? STAYS_STREAMS : 0;
    } else if (op == EBB_NONE && from->has_schema && join->matching->calls[node] == EBB_NONE &&
               !tensor->is_output && ebb_merge_node_does_work(join, from)) {
        join->blocks.at[block].stays |= STAYS_UNNAMED; /* it was used at some unknown time */
    }
}

static void read_side(binder *b, uint32_t node, bool outputs, uint32_t ops_begun) {
    const ebb_merge *join = b->join;
    const ebb_execution_node *from = &join->execution->nodes.at[node];
    b->slot = join->node_ops[node] == EBB_NONE ? 2 * ops_begun : 2 * join->node_ops[node] + 1;
    for (size_t i = 0; i < from->tensor_count; i++) {
        const ebb_execution_tensor *tensor = &join->execution->tensors.at[from->first_tensor + i];
        if (tensor->is_output == outputs && tensor->device == join->profile.gpu.ordinal)
            mention(b, node, tensor);
    }
}

static void follow_optimizer(binder *b, const ebb_kineto_call *call) {
    const ebb_kineto *k = b->join->kineto;
    const ebb_kineto_calls *annotations = &k->calls[EBB_KINETO_CALL_ANNOTATION];
    const ebb_kineto_call *around = ebb_kineto_call_at(annotations, call->thread, call->begin_ns);
    while (around && !ebb_has_prefix(ebb_name(&k->names, around->name), EBB_OPTIMIZER_STEP_PREFIX))
        around = around->parent == EBB_NONE ? NULL : &annotations->at[around->parent];
    b->updates += b->updating && !around;
    b->updating = around;
}

/* A node's inputs are read as it begins, and its outputs once the last node within it has ended. */
static void read_nodes(binder *b) {
    const ebb_merge *join = b->join;
    const ebb_op_matching *matching = join->matching;
    const ebb_execution_node *nodes = join->execution->nodes.at;
    for (uint32_t i = matching->begin, ops_begun = 0; i < matching->end; i++) {
        b->calls[i] = matching->calls[i] == EBB_NONE
                          ? b->calls[i - 1]
                          : &join->kineto->calls[EBB_KINETO_CALL_OP].at[matching->calls[i]];
        if (join->node_ops[i] == ops_begun) {
            ops_begun++;
            follow_optimizer(b, b->calls[i]);
        }
        read_side(b, i, false, ops_begun);
        for (uint32_t done = i; done != EBB_NONE && done >= matching->begin &&
                                EBB_MIN(nodes[done].last, matching->end - 1) == i;
             done = nodes[done].parent)
            read_side(b, done, true, ops_begun);
    }
}

/* Among blocks of (size, index) that no node made: one of its size that lived while it was named.
 * A large block may have up to a mebibyte that was not split off. */
static uint32_t find_unnamed(const binder *b, ebb_tree *unnamed, uint32_t stranger) {
    ebb_time_range named = b->stories.at[stranger].life;
    uint64_t size_bytes = b->join->blocks.at[stranger].size_bytes;
    uint64_t most_bytes = ebb_round_up(size_bytes, b->join->profile.origin.alignment_bytes) +
                          (size_bytes > EBB_MIB ? EBB_MIB : 0);
    ebb_pair at = {size_bytes, 0};
    for (size_t tries = 0;
         tries < MOST_CANDIDATES && ebb_tree_ceiling(unnamed, at, &at) && at.first <= most_bytes;
         at.second++) {
        int64_t died_ns = b->stories.at[at.second].life.end_ns;
        if (died_ns >= named.end_ns || died_ns < named.begin_ns)
            ebb_tree_remove(unnamed, at);
        if (died_ns >= named.end_ns)
            return (uint32_t)at.second;
        tries += died_ns >= named.begin_ns;
    }
    return EBB_NONE;
}

/* A stranger is a recorded block, or else a part of what only the profiler's totals show. */
static void place_strangers(binder *b) {
    ebb_merged_block *blocks = b->join->blocks.at;
    bool has_rest =
        b->recorded && b->stories.at->life.begin_ns < 0 && b->stories.at->life.end_ns == INT64_MAX;
    ebb_tree unnamed = {0};
    for (uint32_t i = (uint32_t)b->recorded, next = has_rest; i < b->stories.count; i++) {
        for (; next < b->recorded &&
               b->stories.at[next].life.begin_ns <= b->stories.at[i].life.begin_ns;
             next++)
            if (!b->stories.at[next].named)
                ebb_tree_insert(&unnamed, (ebb_pair){blocks[next].size_bytes, next});
        uint32_t found = find_unnamed(b, &unnamed, i);
        if (found != EBB_NONE) {
            b->stories.at[i].stands_for = found;
            b->stories.at[found].named = true;
            blocks[found].stays |= blocks[i].stays;
            blocks[i].size_bytes = 0;
        } else if (has_rest) {
            blocks[i].size_bytes =
                EBB_MIN(ebb_round_up(blocks[i].size_bytes, EBB_GPU_ALIGNMENT), blocks->size_bytes);
            blocks->size_bytes -= blocks[i].size_bytes;
        }
    }
    ebb_tree_free(&unnamed);
}

void ebb_merge_blocks(ebb_merge *join) {
    binder b = {join, .calls = EBB_NEW(const ebb_kineto_call *, join->execution->nodes.count)};
    EBB_RESERVE(b.stories, join->profile.blocks.count);
    if (ebb_merge_has_lifetimes(join))
        add_recorded(&b);
    read_nodes(&b);
    if (ebb_merge_has_lifetimes(join))
        place_strangers(&b);
    EBB_EACH (use, join->uses)
        use->block = b.stories.at[use->block].stands_for;
    for (size_t i = 0; i < b.recorded; i++)
        join->blocks.at[i].stays |= b.stories.at[i].named ? 0 : STAYS_UNNAMED;
    ebb_map_free(&b.by_storage);
    free(b.stories.at);
    free((void *)b.calls);
}
