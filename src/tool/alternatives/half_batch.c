/* One trace does not say what grows with the batch. Everything that a pass allocates is taken to,
 * except casts of weights, gradients of weights, and whatever lasts for the whole run. */
#include "tool/alternatives/half_batch.h"

enum { ADD_TRAFFIC = 3 }; /* adding to a gradient reads two tensors and writes one */

typedef struct {
    const ebb_passes *passes;
    const ebb_pass *pass;
    uint32_t first_op;      /* what comes before it is set-up, or the last step */
    ebb_block_range blocks; /* allocated from there to the end of the pass */
    bool *fixed;            /* by block of that range: it does not shrink */
    ebb_map weight_sizes;
    uint32_t next_end; /* the event at which the next pass ends */
} halved_pass;

/* The op that makes the earliest input of the products, such as the batch or its embedding. */
static uint32_t find_first_op(const ebb_passes *p, const ebb_pass *pass) {
    uint32_t product = pass->forward;
    while (!ebb_op_is(p, product, EBB_OP_PRODUCT))
        product++;
    ebb_block_range early = ebb_blocks_of_ops(p, pass->forward, product);
    for (uint32_t i = early.begin; i < early.end; i++) {
        const ebb_block *block = &p->trace->blocks.at[i];
        if (p->uses[i].last_forward >= product && block->free_event < ebb_op_event(p, pass->limit))
            return ebb_spans_before(&p->ops, block->alloc_event + 1) - 1;
    }
    return product;
}

/* A weight or the like. An imported trace shows those as allocations of its first op. */
static bool is_lasting(const halved_pass *h, uint32_t block) {
    uint32_t until =
        block < h->blocks.begin ? ebb_op_event(h->passes, h->pass->limit) : h->next_end;
    return h->passes->trace->blocks.at[block].free_event >= until;
}

static bool is_weight(const halved_pass *h, uint32_t block) {
    return h->passes->uses[block].weight_cast || is_lasting(h, block);
}

static bool is_gradient(const halved_pass *h, uint32_t index) {
    const ebb_block *block = &h->passes->trace->blocks.at[index];
    return block->alloc_event >= ebb_op_event(h->passes, h->pass->backward) &&
           block->free_event >= ebb_op_event(h->passes, h->pass->end) &&
           ebb_map_get(&h->weight_sizes, block->size_bytes) != EBB_NONE;
}

/* A product of the backward pass whose result is as large as some weight gives a gradient. */
static void find_fixed_blocks(halved_pass *h) {
    const ebb_passes *p = h->passes;
    for (uint32_t op = h->first_op; op < h->pass->end; op++)
        EBB_EACH_EVENT (event, p->trace, &p->ops.at[op]) {
            if (!ebb_refers_to_block(event))
                continue;
            uint32_t block = event->subject;
            uint64_t size_bytes = p->trace->blocks.at[block].size_bytes;
            bool product = ebb_op_is(p, op, EBB_OP_PRODUCT), backward = op >= h->pass->backward;
            if (!backward && is_weight(h, block))
                ebb_map_put(&h->weight_sizes, size_bytes, 0);
            if (event->kind == EBB_EVENT_ALLOC)
                h->fixed[block - h->blocks.begin] =
                    is_weight(h, block) || is_gradient(h, block) ||
                    (product && backward && ebb_map_get(&h->weight_sizes, size_bytes) != EBB_NONE);
        }
}

/* The first half runs just before the recorded pass, which becomes the second half. */
static void halve_lifetimes(const halved_pass *h, ebb_lifetimes *lifetimes) {
    const ebb_passes *p = h->passes;
    uint32_t first = ebb_op_event(p, h->first_op), end = ebb_op_event(p, h->pass->end);
    for (uint32_t i = h->blocks.begin; i < h->blocks.end; i++) {
        const ebb_block *block = &p->trace->blocks.at[i];
        ebb_lifetime *second = &lifetimes->at[i];
        if (!h->fixed[i - h->blocks.begin])
            second->size_bytes = ebb_divide_up(second->size_bytes, 2);
        ebb_lifetime copy = *second;
        copy.birth = ebb_before_event(first, block->alloc_event);
        if (is_gradient(h, i)) { /* the second is added to the first, and freed */
            uint32_t next_op = ebb_spans_before(&p->ops, block->alloc_event + 1);
            second->death = ebb_before_event(ebb_op_event(p, next_op), 0);
        } else if (is_lasting(h, i)) {
            second->birth = copy.birth;
            continue;
        } else {
            copy.death = ebb_before_event(first, EBB_MIN(block->free_event, end));
        }
        EBB_PUSH(*lifetimes, copy);
    }
}

typedef struct {
    double bytes, fixed_bytes, gradient_bytes;
} traffic;

/* A view reads nothing, though an old recording says that it does. */
static traffic traffic_of(const halved_pass *h, uint32_t op, uint32_t *counted_in) {
    const ebb_passes *p = h->passes;
    traffic t = {0};
    bool writes = false;
    EBB_EACH_EVENT (event, p->trace, &p->ops.at[op]) {
        uint32_t block = event->subject;
        writes |= event->kind == EBB_EVENT_ALLOC || event->kind == EBB_EVENT_WRITE;
        if (!ebb_refers_to_block(event) || event->kind == EBB_EVENT_FREE ||
            counted_in[block] == op + 1)
            continue;
        counted_in[block] = op + 1;
        if (event->kind == EBB_EVENT_ALLOC && is_lasting(h, block))
            continue;
        double bytes = (double)p->trace->blocks.at[block].size_bytes;
        bool fixed =
            block < h->blocks.begin ? is_weight(h, block) : h->fixed[block - h->blocks.begin];
        t.bytes += bytes;
        t.fixed_bytes += fixed ? bytes : 0;
        t.gradient_bytes += event->kind == EBB_EVENT_ALLOC && is_gradient(h, block) ? bytes : 0;
    }
    return writes ? t : (traffic){0};
}

/* The second half reads the weights and writes the gradients again, at the rate that the pass's
 * elementwise ops achieve. */
static void add_times(const halved_pass *h, uint32_t *counted_in, double *added_ns) {
    double bytes = 0, taken_ns = 0;
    for (uint32_t op = h->first_op; op < h->pass->end; op++) {
        traffic t = traffic_of(h, op, counted_in);
        added_ns[op] = t.fixed_bytes + ADD_TRAFFIC * t.gradient_bytes;
        if (t.bytes > 0 && !ebb_op_is(h->passes, op, EBB_OP_PRODUCT)) {
            bytes += t.bytes;
            taken_ns += (double)h->passes->ops.at[op].duration_ns;
        }
    }
    for (uint32_t op = h->first_op; op < h->pass->end; op++)
        added_ns[op] *= bytes > 0 ? taken_ns / bytes : 0;
}

void ebb_simulate_half_batch(const ebb_passes *passes, ebb_lifetimes *lifetimes, double *added_ns) {
    uint32_t *counted_in = EBB_NEW(uint32_t, passes->trace->blocks.count); /* an op, plus 1 */
    EBB_EACH (pass, passes->list) {
        bool last = pass + 1 == passes->list.at + passes->list.count;
        halved_pass h = {passes, pass, find_first_op(passes, pass),
                         .next_end = last ? EBB_NONE : ebb_op_event(passes, pass[1].end)};
        h.blocks = ebb_blocks_of_ops(passes, h.first_op, pass->end);
        h.fixed = EBB_NEW(bool, h.blocks.end - h.blocks.begin);
        find_fixed_blocks(&h);
        halve_lifetimes(&h, lifetimes);
        add_times(&h, counted_in, added_ns);
        free(h.fixed);
        ebb_map_free(&h.weight_sizes);
    }
    free(counted_in);
}
