/* A checkpointed layer keeps its inputs, and frees the tensors that it would have saved. When the
 * backward pass first needs one, the layer runs again as far as the last op that saves one. */
#include "tool/alternatives/checkpointing.h"

#include "tool/alternatives/layers.h"

typedef struct {
    const ebb_passes *passes;
    const ebb_pass *pass;
    ebb_layer layer;
    ebb_block_range blocks; /* that the layer allocates */
    uint32_t trigger;       /* the event before which it runs again */
    ebb_lifetime *lifetimes;
} checkpoint;

static bool is_output(const checkpoint *c, uint32_t block) {
    return c->passes->uses[block].last_forward >= c->layer.end;
}

/* A block that outlives the step is held by the script, so checkpointing does not free it. */
static bool is_held_by_autograd(const checkpoint *c, uint32_t block, uint32_t until_event) {
    uint32_t freed = c->passes->trace->blocks.at[block].free_event;
    return block >= c->blocks.begin && !is_output(c, block) && freed > until_event &&
           freed < ebb_op_event(c->passes, c->pass->limit);
}

static bool is_saved(const checkpoint *c, uint32_t block) {
    return is_held_by_autograd(c, block, c->trigger);
}

static uint32_t find_trigger(const checkpoint *c) {
    const ebb_passes *p = c->passes;
    uint32_t op = EBB_NONE;
    for (uint32_t block = c->blocks.begin; block < c->blocks.end; block++)
        if (is_held_by_autograd(c, block, ebb_op_event(p, c->pass->backward)))
            op = EBB_MIN(op, p->uses[block].first_backward);
    return op == EBB_NONE ? EBB_NONE : ebb_op_event(p, op);
}

/* A product saves only its inputs, and does so before it computes. Under autocast an old recording
 * shows their casts as the product's own allocations, ahead of its result. */
static bool makes_saved_tensor(const checkpoint *c, uint32_t op) {
    const ebb_passes *p = c->passes;
    bool saves = false, product = ebb_op_is(p, op, EBB_OP_PRODUCT);
    EBB_EACH_EVENT (event, p->trace, &p->ops.at[op]) {
        if (event->kind != EBB_EVENT_ALLOC && event->kind != EBB_EVENT_WRITE)
            continue;
        bool saved = is_saved(c, event->subject) ||
                     (is_output(c, event->subject) && ebb_op_is(p, op, EBB_OP_SAVES_RESULT));
        if (product && p->uses[event->subject].last_forward > op)
            saves = saved;
        else if (!product)
            saves |= saved;
    }
    return saves;
}

static void keep_inputs(const checkpoint *c, ebb_moment until) {
    const ebb_passes *p = c->passes;
    for (uint32_t op = c->layer.begin; op < c->layer.end; op++)
        EBB_EACH_EVENT (event, p->trace, &p->ops.at[op])
            if (ebb_is_access(event) && event->subject < c->blocks.begin)
                c->lifetimes[event->subject].death =
                    EBB_MAX(c->lifetimes[event->subject].death, until);
}

/* Autocast caches a weight's cast until the forward pass ends. */
static ebb_moment end_of_forward_use(const checkpoint *c, uint32_t block) {
    const ebb_pass_uses *uses = &c->passes->uses[block];
    uint32_t op = uses->weight_cast ? c->pass->backward : uses->last_forward + 1;
    return ebb_before_event(ebb_op_event(c->passes, op), 0);
}

/* Adds the blocks of the second run, which ends before `end_op`, to `copies`. */
static void run_again(const checkpoint *c, uint32_t end_op, ebb_lifetimes *copies) {
    const ebb_passes *p = c->passes;
    uint32_t end_event = ebb_op_event(p, end_op);
    ebb_moment last_death = 0;
    for (uint32_t i = c->blocks.begin; i < c->blocks.end; i++) {
        const ebb_block *block = &p->trace->blocks.at[i];
        ebb_lifetime copy = c->lifetimes[i];
        copy.birth = ebb_before_event(c->trigger, block->alloc_event);
        if (is_saved(c, i)) {
            last_death = EBB_MAX(last_death, copy.death);
            c->lifetimes[i].death = end_of_forward_use(c, i);
        } else if (block->alloc_event < end_event) {
            copy.death = ebb_before_event(c->trigger, EBB_MIN(block->free_event, end_event));
        } else {
            continue;
        }
        EBB_PUSH(*copies, copy);
    }
    keep_inputs(c, last_death);
}

/* A layer that the script checkpoints already still holds a few scalars and small tensors. */
static bool saves_enough(const checkpoint *c) {
    enum { MIN_SHARE_DIVISOR = 50 };
    uint64_t saved_bytes = 0, all_bytes = 0;
    for (uint32_t i = c->blocks.begin; i < c->blocks.end; i++) {
        saved_bytes += is_saved(c, i) ? c->lifetimes[i].size_bytes : 0;
        all_bytes += c->lifetimes[i].size_bytes;
    }
    return saved_bytes > all_bytes / MIN_SHARE_DIVISOR;
}

/* Returns how many of the layers are worth checkpointing. */
static size_t checkpoint_layers(checkpoint c, bool chain, ebb_lifetimes *copies, double *added_ns) {
    ebb_layers layers = ebb_layers_find(c.passes, c.pass, chain);
    size_t recomputed = 0;
    EBB_EACH (layer, layers) {
        c.layer = *layer;
        c.blocks = ebb_blocks_of_ops(c.passes, layer->begin, layer->end);
        c.trigger = find_trigger(&c);
        if (c.trigger == EBB_NONE || !saves_enough(&c))
            continue;
        uint32_t end = layer->end;
        while (end > layer->begin && !makes_saved_tensor(&c, end - 1))
            end--;
        for (uint32_t op = layer->begin; op < end; op++)
            added_ns[op] += (double)c.passes->ops.at[op].duration_ns;
        run_again(&c, end, copies);
        recomputed++;
    }
    free(layers.at);
    return recomputed;
}

size_t ebb_simulate_checkpointing(const ebb_passes *passes, ebb_lifetimes *lifetimes,
                                  double *added_ns) {
    ebb_lifetimes copies = {0};
    size_t most = 0;
    EBB_EACH (pass, passes->list) {
        checkpoint c = {passes, pass, .lifetimes = lifetimes->at};
        size_t recomputed = checkpoint_layers(c, false, &copies, added_ns);
        if (!recomputed)
            recomputed = checkpoint_layers(c, true, &copies, added_ns);
        most = EBB_MAX(most, recomputed);
    }
    EBB_EACH (copy, copies)
        EBB_PUSH(*lifetimes, *copy);
    free(copies.at);
    return most;
}
