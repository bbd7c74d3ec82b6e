/* Maps an execution trace's storages to blocks. A storage id is reused after a free, so it names
 * one block only from one new output to the next. With memory events, that block is one that the
 * producing call allocated. Without them, it lives from that call to the last node that names it. A
 * storage that no node produced is an orphan. */
#include "base/binary_search.h"
#include "tool/import/torch_profiler/call_stacks.h"
#include "tool/import/torch_profiler/merge.h"

#include "base/btree.h"

enum { NO_SWAP_STREAMS = 1 << EBB_NO_SWAP_STREAMS, NO_SWAP_UNNAMED = 1 << EBB_NO_SWAP_UNNAMED };
enum { MAX_CANDIDATES = 256 };

/* Working state for each merged block. */
typedef struct {
    ebb_time_range
        lifetime;      /* as recorded, or else from the first node that names it to the last */
    uint32_t producer; /* the node whose output it was, or EBB_NONE */
    uint32_t resolved; /* itself, or the recorded block that an orphan was matched to */
    uint32_t optimizer_steps; /* completed before its allocation */
    uint32_t last_op;         /* the last op that named it */
    bool named, widened;
    bool first_seen_in_optimizer;
} block_info;

typedef struct {
    ebb_merge *merge;
    EBB_VEC(block_info) infos;
    size_t recorded; /* this many blocks come first, from the profiler, by allocation time */
    ebb_map by_storage;
    const ebb_kineto_call **calls; /* by node: its own call, or else the latest before it */
    uint32_t slot, sequence;       /* the current position */
    uint32_t optimizer_steps;
    bool in_optimizer;
} block_finder;

static uint32_t add_block(block_finder *b, ebb_merged_block block, ebb_time_range lifetime) {
    uint32_t index = (uint32_t)b->infos.count;
    EBB_PUSH(b->merge->blocks, block);
    EBB_PUSH(b->infos, {lifetime, EBB_NONE, index, .optimizer_steps = b->optimizer_steps,
                        .first_seen_in_optimizer = b->in_optimizer});
    return index;
}

static void add_recorded(block_finder *b) {
    const ebb_merge *merge = b->merge;
    const ebb_trace *profile = &merge->profile;
    ebb_time_range window = merge->matching->window;
    EBB_EACH (block, profile->blocks) {
        ebb_time_range lifetime = {block->alloc_event < profile->history.initial_blocks
                                       ? -1
                                       : profile->events.at[block->alloc_event].time_ns,
                                   block->free_event == EBB_NONE
                                       ? INT64_MAX
                                       : profile->events.at[block->free_event].time_ns};
        if (lifetime.begin_ns >= window.end_ns || lifetime.end_ns < window.begin_ns)
            continue;
        ebb_merge_position alloc_at =
            EBB_MERGE_POSITION(ebb_merge_slot_at(merge, lifetime.begin_ns), block->alloc_event + 1);
        ebb_merge_position free_at =
            EBB_MERGE_POSITION(ebb_merge_slot_at(merge, lifetime.end_ns), block->free_event + 1);
        add_block(b,
                  (ebb_merged_block){block->size_bytes,
                                     lifetime.begin_ns < window.begin_ns ? 0 : alloc_at,
                                     lifetime.end_ns >= window.end_ns ? EBB_MERGE_NEVER : free_at,
                                     block->site, .phase = block->phase},
                  lifetime);
    }
    b->recorded = b->infos.count;
}

/* The smallest block, then the earliest, that was allocated during the period and outlived it. The
 * allocator may round a request up to a power of two. */
static uint32_t find_allocated(const block_finder *b, ebb_time_range period,
                               uint64_t extent_bytes) {
    size_t low =
        EBB_PARTITION_POINT(i, b->recorded, b->infos.at[i].lifetime.begin_ns <= period.end_ns);
    uint32_t best = EBB_NONE;
    uint64_t best_bytes = 2 * extent_bytes + EBB_GPU_ALIGNMENT;
    for (size_t i = low; i-- > 0 && low - i <= MAX_CANDIDATES &&
                         b->infos.at[i].lifetime.begin_ns >= period.begin_ns;) {
        uint64_t size_bytes = b->merge->blocks.at[i].size_bytes;
        if (!b->infos.at[i].named && b->infos.at[i].lifetime.end_ns >= period.end_ns &&
            size_bytes >= extent_bytes && size_bytes <= best_bytes) {
            best = (uint32_t)i;
            best_bytes = size_bytes;
        }
    }
    return best;
}

/* Adds a block with no memory event. The previous block of the same storage must be free by now. */
static uint32_t add_inferred(block_finder *b, const ebb_kineto_call *call, uint32_t earlier) {
    ebb_merge *merge = b->merge;
    if (earlier != EBB_NONE) {
        ebb_merged_block *old = &merge->blocks.at[earlier];
        ebb_merge_position now = EBB_MERGE_POSITION(b->slot, ++b->sequence);
        old->free_at = EBB_MAX(EBB_MIN(old->free_at, now), old->alloc_at + 1);
    }
    ebb_block origin =
        ebb_kineto_site_and_phase(merge->kineto, call->thread, call->begin_ns, &merge->profile);
    ebb_merge_position alloc_at = EBB_MERGE_POSITION(b->slot, b->sequence += 2);
    return add_block(
        b, (ebb_merged_block){0, alloc_at, alloc_at + 1, origin.site, .phase = origin.phase},
        (ebb_time_range){0});
}

/* The block of an output with new storage, or EBB_NONE if a nested node already produced it. */
static uint32_t make_output(block_finder *b, uint32_t node, const ebb_execution_tensor *tensor,
                            uint32_t earlier) {
    const ebb_kineto_call *call = b->calls[node];
    const block_info *old = earlier == EBB_NONE ? NULL : &b->infos.at[earlier];
    bool within = old && old->producer != EBB_NONE && old->producer >= node;
    if (ebb_merge_has_lifetimes(b->merge))
        return within && old->lifetime.end_ns >= call->end_ns
                   ? EBB_NONE
                   : find_allocated(b, (ebb_time_range){call->begin_ns, call->end_ns},
                                    tensor->extent_bytes);
    return within || (old && !b->merge->execution->nodes.at[node].has_schema)
               ? EBB_NONE
               : add_inferred(b, call, earlier);
}

/* Many operators allocate a tensor without a node for it, and pass it to a nested operator. */
static uint32_t make_input(block_finder *b, uint32_t node, const ebb_execution_tensor *tensor,
                           uint32_t earlier) {
    const ebb_merge *merge = b->merge;
    uint32_t op = merge->node_ops[node], parent = merge->execution->nodes.at[node].parent;
    if (op == EBB_NONE || parent == EBB_NONE || merge->node_ops[parent] != op ||
        !merge->ops.at[op].has_schema)
        return EBB_NONE;
    const block_info *old = earlier == EBB_NONE ? NULL : &b->infos.at[earlier];
    ebb_time_range since = {merge->ops.at[op].host.begin_ns, b->calls[node]->begin_ns};
    if (old && (earlier < b->recorded ? old->lifetime.end_ns >= since.end_ns : old->last_op == op))
        return EBB_NONE;
    return ebb_merge_has_lifetimes(merge) ? find_allocated(b, since, tensor->extent_bytes)
                                          : add_inferred(b, b->calls[node], earlier);
}

/* A block that the optimizer allocates and uses again in a later step is optimizer state. An orphan
 * that it writes is state or a weight. */
static void extend_block(block_finder *b, uint32_t index, const ebb_execution_tensor *tensor,
                         int64_t time_ns) {
    ebb_merged_block *block = &b->merge->blocks.at[index];
    block_info *s = &b->infos.at[index];
    s->lifetime.end_ns = EBB_MAX(s->lifetime.end_ns, time_ns);
    s->widened |= tensor->widened;
    if (!tensor->extent_uncertain || !s->widened)
        block->size_bytes = EBB_MAX(block->size_bytes, tensor->extent_bytes);
    ebb_merge_position after = EBB_MERGE_POSITION(b->slot + b->slot % 2, ++b->sequence);
    bool is_state = block->phase == EBB_PHASE_OPTIMIZER && b->in_optimizer &&
                    b->optimizer_steps > s->optimizer_steps;
    if (!block->alloc_at && !block->phase && b->in_optimizer && tensor->written)
        block->phase = s->first_seen_in_optimizer ? EBB_PHASE_OPTIMIZER : EBB_PHASE_SETUP;
    block->free_at = is_state ? EBB_MERGE_NEVER : EBB_MAX(block->free_at, after);
}

static void read_tensor(block_finder *b, uint32_t node, const ebb_execution_tensor *tensor) {
    ebb_merge *merge = b->merge;
    const ebb_execution_node *from = &merge->execution->nodes.at[node];
    int64_t time_ns = b->calls[node]->begin_ns;
    uint32_t op = merge->node_ops[node], block = ebb_map_get(&b->by_storage, tensor->storage);
    uint32_t made = tensor->is_new_storage ? make_output(b, node, tensor, block)
                    : tensor->is_output    ? EBB_NONE
                                           : make_input(b, node, tensor, block);
    if (made != EBB_NONE)
        b->infos.at[block = made].producer = node;
    else if (block == EBB_NONE ||
             (block < b->recorded && b->infos.at[block].lifetime.end_ns < time_ns))
        block = add_block(
            b, (ebb_merged_block){.free_at = EBB_MERGE_NEVER, .site = EBB_NONE},
            (ebb_time_range){tensor->is_output ? b->calls[node]->end_ns : time_ns, time_ns});
    ebb_map_put(&b->by_storage, tensor->storage, block);
    b->infos.at[block].named = true;
    b->infos.at[block].last_op = op;
    if (block >= b->recorded)
        extend_block(b, block, tensor, time_ns);
    if (op != EBB_NONE && (!tensor->is_output || tensor->is_new_storage)) {
        EBB_PUSH(merge->uses, {op, block, tensor->written || tensor->is_new_storage});
        merge->blocks.at[block].no_swap_reasons |=
            merge->ops.at[op].uses_side_stream ? NO_SWAP_STREAMS : 0;
    } else if (op == EBB_NONE && from->has_schema && merge->matching->calls[node] == EBB_NONE &&
               !tensor->is_output && ebb_merge_node_does_work(merge, from)) {
        merge->blocks.at[block].no_swap_reasons |=
            NO_SWAP_UNNAMED; /* it was used at some unknown time */
    }
}

static void read_inputs_or_outputs(block_finder *b, uint32_t node, bool outputs,
                                   uint32_t ops_begun) {
    const ebb_merge *merge = b->merge;
    const ebb_execution_node *from = &merge->execution->nodes.at[node];
    b->slot = merge->node_ops[node] == EBB_NONE ? 2 * ops_begun : 2 * merge->node_ops[node] + 1;
    for (size_t i = 0; i < from->tensor_count; i++) {
        const ebb_execution_tensor *tensor = &merge->execution->tensors.at[from->first_tensor + i];
        if (tensor->is_output == outputs && tensor->device == merge->profile.gpu.ordinal)
            read_tensor(b, node, tensor);
    }
}

static void track_optimizer_steps(block_finder *b, const ebb_kineto_call *call) {
    const ebb_kineto *k = b->merge->kineto;
    const ebb_kineto_calls *annotations = &k->calls[EBB_KINETO_CALL_ANNOTATION];
    const ebb_kineto_call *enclosing =
        ebb_kineto_call_at(annotations, call->thread, call->begin_ns);
    while (enclosing &&
           !ebb_has_prefix(ebb_name(&k->names, enclosing->name), EBB_OPTIMIZER_STEP_PREFIX))
        enclosing = enclosing->parent == EBB_NONE ? NULL : &annotations->at[enclosing->parent];
    b->optimizer_steps += b->in_optimizer && !enclosing;
    b->in_optimizer = enclosing;
}

/* A node's inputs are read as it begins, and its outputs once the last node within it has ended. */
static void read_nodes(block_finder *b) {
    const ebb_merge *merge = b->merge;
    const ebb_op_matching *matching = merge->matching;
    const ebb_execution_node *nodes = merge->execution->nodes.at;
    for (uint32_t i = matching->begin, ops_begun = 0; i < matching->end; i++) {
        b->calls[i] = matching->calls[i] == EBB_NONE
                          ? b->calls[i - 1]
                          : &merge->kineto->calls[EBB_KINETO_CALL_OP].at[matching->calls[i]];
        if (merge->node_ops[i] == ops_begun) {
            ops_begun++;
            track_optimizer_steps(b, b->calls[i]);
        }
        read_inputs_or_outputs(b, i, false, ops_begun);
        for (uint32_t done = i; done != EBB_NONE && done >= matching->begin &&
                                EBB_MIN(nodes[done].last, matching->end - 1) == i;
             done = nodes[done].parent)
            read_inputs_or_outputs(b, done, true, ops_begun);
    }
}

/* Searches the (size, index) pairs of recorded blocks that no node produced, for one of the
 * orphan's size that was live whenever the orphan was named. A large block may include up to 1 MiB
 * that the allocator did not split off. */
static uint32_t find_unnamed(const block_finder *b, ebb_tree *unnamed, uint32_t orphan) {
    ebb_time_range named = b->infos.at[orphan].lifetime;
    uint64_t size_bytes = b->merge->blocks.at[orphan].size_bytes;
    uint64_t max_bytes = ebb_round_up(size_bytes, b->merge->profile.origin.alignment_bytes) +
                         (size_bytes > EBB_MIB ? EBB_MIB : 0);
    ebb_pair at = {size_bytes, 0};
    for (size_t tries = 0;
         tries < MAX_CANDIDATES && ebb_tree_ceiling(unnamed, at, &at) && at.first <= max_bytes;
         at.second++) {
        int64_t freed_ns = b->infos.at[at.second].lifetime.end_ns;
        if (freed_ns >= named.end_ns || freed_ns < named.begin_ns)
            ebb_tree_remove(unnamed, at);
        if (freed_ns >= named.end_ns)
            return (uint32_t)at.second;
        tries += freed_ns >= named.begin_ns;
    }
    return EBB_NONE;
}

/* An orphan is either a recorded block or part of the remainder that only the profiler's totals
 * show. */
static void resolve_orphans(block_finder *b) {
    ebb_merged_block *blocks = b->merge->blocks.at;
    bool has_remainder = b->recorded && b->infos.at->lifetime.begin_ns < 0 &&
                         b->infos.at->lifetime.end_ns == INT64_MAX;
    ebb_tree unnamed = {0};
    for (uint32_t i = (uint32_t)b->recorded, next = has_remainder; i < b->infos.count; i++) {
        for (; next < b->recorded &&
               b->infos.at[next].lifetime.begin_ns <= b->infos.at[i].lifetime.begin_ns;
             next++)
            if (!b->infos.at[next].named)
                ebb_tree_insert(&unnamed, (ebb_pair){blocks[next].size_bytes, next});
        uint32_t found = find_unnamed(b, &unnamed, i);
        if (found != EBB_NONE) {
            b->infos.at[i].resolved = found;
            b->infos.at[found].named = true;
            blocks[found].no_swap_reasons |= blocks[i].no_swap_reasons;
            blocks[i].size_bytes = 0;
        } else if (has_remainder) {
            blocks[i].size_bytes =
                EBB_MIN(ebb_round_up(blocks[i].size_bytes, EBB_GPU_ALIGNMENT), blocks->size_bytes);
            blocks->size_bytes -= blocks[i].size_bytes;
        }
    }
    ebb_tree_free(&unnamed);
}

void ebb_merge_blocks(ebb_merge *merge) {
    block_finder b = {merge,
                      .calls = EBB_NEW(const ebb_kineto_call *, merge->execution->nodes.count)};
    EBB_RESERVE(b.infos, merge->profile.blocks.count);
    if (ebb_merge_has_lifetimes(merge))
        add_recorded(&b);
    read_nodes(&b);
    if (ebb_merge_has_lifetimes(merge))
        resolve_orphans(&b);
    EBB_EACH (use, merge->uses)
        use->block = b.infos.at[use->block].resolved;
    for (size_t i = 0; i < b.recorded; i++)
        merge->blocks.at[i].no_swap_reasons |= b.infos.at[i].named ? 0 : NO_SWAP_UNNAMED;
    ebb_map_free(&b.by_storage);
    free(b.infos.at);
    free((void *)b.calls);
}
