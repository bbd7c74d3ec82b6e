/* A trace does not name modules. So the pass is cut wherever a single tensor carries all that later
 * ops need, as between residual branches. The pieces that hold a product are units. Units that
 * always come together, like attention and its MLP, are joined, and those that recur are layers. */
#include "tool/alternatives/layers.h"

enum {
    MAX_COUNTED_PRODUCTS = 8, /* beyond this, the number may depend on routing */
    MAX_JOINS = 16,
    LONG_GAP_PRODUCTS = 4,
};

typedef struct {
    uint32_t begin, core_end, end; /* the ops from core_end on hold no product */
    uint32_t products;
    uint64_t kind;
    bool lone_attention; /* not yet joined to anything */
} pass_unit;

typedef EBB_VEC(pass_unit) units;

typedef struct {
    const ebb_passes *passes;
    const ebb_pass *pass;
    uint32_t *products_before; /* by op of the forward pass, and then their count */
    ebb_block_range blocks;
    uint32_t *long_gaps; /* by block of that range: between its uses */
} forward_pass;

/* A residual waits once, for its branch. A mask or a position bias waits again for every layer. */
static void count_long_gaps(const forward_pass *f) {
    uint32_t *used_at = EBB_NEW(uint32_t, f->blocks.end - f->blocks.begin);
    for (uint32_t op = f->pass->forward; op < f->pass->backward; op++)
        EBB_EACH_EVENT (event, f->passes->trace, &f->passes->ops.at[op]) {
            if (!ebb_refers_to_block(event) || event->kind == EBB_EVENT_FREE ||
                event->subject < f->blocks.begin)
                continue;
            uint32_t block = event->subject - f->blocks.begin;
            uint32_t now = f->products_before[op - f->pass->forward];
            f->long_gaps[block] +=
                ebb_is_access(event) && now - used_at[block] >= LONG_GAP_PRODUCTS;
            used_at[block] = now;
        }
    free(used_at);
}

/* Returns a new array, by op of the pass: how many tensors are handed on to it and later ops. Those
 * that layers share do not count: any that outlives the step, waits more than once, or stays in use
 * over more than `max_products` products. */
static int32_t *count_crossings(const forward_pass *f, uint32_t max_products) {
    const ebb_passes *p = f->passes;
    uint32_t first = f->pass->forward, count = f->pass->backward - first;
    int32_t *crossings = EBB_NEW(int32_t, count + 1);
    for (uint32_t op = 0; op < count; op++) {
        EBB_EACH_EVENT (event, p->trace, &p->ops.at[first + op]) {
            if (event->kind != EBB_EVENT_ALLOC)
                continue;
            uint32_t last = p->uses[event->subject].last_forward - first;
            bool outlives =
                p->trace->blocks.at[event->subject].free_event > ebb_op_event(p, f->pass->limit);
            if (outlives || f->long_gaps[event->subject - f->blocks.begin] > 1 ||
                f->products_before[last] - f->products_before[op] > max_products)
                continue;
            crossings[op + 1]++;
            crossings[last + 1]--;
        }
        crossings[op + 1] += crossings[op];
    }
    return crossings;
}

static uint64_t kind_of(const ebb_passes *p, const pass_unit *u) {
    uint64_t first_names = 0, all_names = 0;
    for (uint32_t op = u->begin, counted = 0; op < u->core_end; op++) {
        if (!ebb_op_is(p, op, EBB_OP_PRODUCT))
            continue;
        uint64_t name = ebb_mix(p->ops.at[op].name + 1);
        first_names = counted++ < MAX_COUNTED_PRODUCTS ? ebb_mix(first_names + name) : first_names;
        all_names |= UINT64_C(1) << name % 64;
    }
    return first_names ^ ebb_mix(all_names);
}

static units cut_into_units(const forward_pass *f, uint32_t max_products) {
    int32_t *crossings = count_crossings(f, max_products);
    uint32_t first = f->pass->forward, count = f->pass->backward - first;
    units all = {0};
    for (uint32_t begin = 0, end = 1; end <= count; end++) {
        if (crossings[end] > 1)
            continue;
        pass_unit next = {first + begin, first + end, first + end,
                          .products = f->products_before[end] - f->products_before[begin]};
        next.kind = kind_of(f->passes, &next);
        next.lone_attention = ebb_has_op(f->passes, next.begin, next.end, EBB_OP_ATTENTION);
        if (next.products)
            EBB_PUSH(all, next);
        else if (all.count)
            all.at[all.count - 1].end = next.end;
        begin = end;
    }
    free(crossings);
    return all;
}

/* With no residual branch, every product is a unit, and only the op after it tells them apart. What
 * follows the last one is the loss. */
static void tell_apart_by_tail(const ebb_passes *p, units *all) {
    for (size_t i = 0; i + 1 < all->count; i++) {
        pass_unit *u = &all->at[i];
        if (u->end > u->core_end)
            u->kind = ebb_mix(u->kind + p->ops.at[u->core_end].name + 1);
    }
}

static uint32_t add_one(ebb_map *counts, uint64_t key) {
    uint32_t count = ebb_map_get(counts, key);
    count = count == EBB_NONE ? 1 : count + 1;
    ebb_map_put(counts, key, count);
    return count;
}

static uint64_t pair_kind(const pass_unit *first) {
    return ebb_mix(ebb_mix(first[0].kind) + first[1].kind);
}

/* Joins the commonest pair of kinds that each occur at most once without the other. With `loosely`,
 * that need hold for only one kind if the first is attention, which a decoder has twice a layer. */
static bool join_a_pair(units *all, bool loosely) {
    ebb_map counts = {0};
    for (size_t i = 0; i < all->count; i++) {
        add_one(&counts, all->at[i].kind);
        if (i)
            add_one(&counts, pair_kind(&all->at[i - 1]));
    }
    uint32_t most = 1;
    uint64_t joined = 0;
    for (size_t i = 0; i + 1 < all->count; i++) {
        const pass_unit *u = &all->at[i];
        uint32_t pairs = ebb_map_get(&counts, pair_kind(u));
        uint32_t first = ebb_map_get(&counts, u[0].kind), second = ebb_map_get(&counts, u[1].kind);
        uint32_t wanted =
            loosely && u->lone_attention ? EBB_MIN(first, second) : EBB_MAX(first, second);
        if (pairs > most && u[0].kind != u[1].kind && pairs + 1 >= wanted) {
            most = pairs;
            joined = pair_kind(u);
        }
    }
    ebb_map_free(&counts);
    if (most == 1)
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < all->count; i++) {
        pass_unit u = all->at[i];
        if (i + 1 < all->count && pair_kind(&all->at[i]) == joined) {
            const pass_unit *next = &all->at[++i];
            u = (pass_unit){u.begin, next->core_end, next->end, u.products + next->products,
                            joined,  false};
        }
        all->at[kept++] = u;
    }
    all->count = kept;
    return true;
}

static uint32_t common_tail(const ebb_passes *p, const pass_unit *a, const pass_unit *b) {
    uint32_t length = 0, most = EBB_MIN(a->end - a->core_end, b->end - b->core_end);
    while (length < most &&
           p->ops.at[a->core_end + length].name == p->ops.at[b->core_end + length].name)
        length++;
    return length;
}

/* The last layer is followed by the model's final norm or pooling, so after its core a layer keeps
 * only the ops that all of its kind have. Returns how many products the layers hold. */
static uint32_t list_recurring(const ebb_passes *p, const units *all, ebb_layers *layers) {
    ebb_map counts = {0}, firsts = {0}, tails = {0};
    uint32_t products = 0;
    EBB_EACH (u, *all) {
        if (add_one(&counts, u->kind) == 1)
            ebb_map_put(&firsts, u->kind, (uint32_t)(u - all->at));
        uint32_t tail = common_tail(p, u, &all->at[ebb_map_get(&firsts, u->kind)]);
        ebb_map_put(&tails, u->kind, EBB_MIN(tail, ebb_map_get(&tails, u->kind)));
    }
    EBB_EACH (u, *all)
        if (ebb_map_get(&counts, u->kind) > 1) {
            EBB_PUSH(*layers, {u->begin, u->core_end + ebb_map_get(&tails, u->kind)});
            products += u->products;
        }
    ebb_map_free(&counts);
    ebb_map_free(&firsts);
    ebb_map_free(&tails);
    return products;
}

/* A mask may serve the whole model, or only its encoder. So ever shorter-lived tensors are taken
 * to be shared, until layers make up most of the pass. */
ebb_layers ebb_layers_find(const ebb_passes *passes, const ebb_pass *pass, bool chain) {
    uint32_t count = pass->backward - pass->forward, most = 0;
    forward_pass f = {passes, pass, EBB_NEW(uint32_t, count + 1),
                      .blocks = ebb_blocks_of_ops(passes, pass->forward, pass->backward)};
    f.long_gaps = EBB_NEW(uint32_t, f.blocks.end - f.blocks.begin);
    for (uint32_t op = 0; op < count; op++)
        f.products_before[op + 1] =
            f.products_before[op] + ebb_op_is(passes, pass->forward + op, EBB_OP_PRODUCT);
    count_long_gaps(&f);
    uint32_t products = f.products_before[count];
    ebb_layers best = {0};
    for (uint32_t divisor = 2; divisor <= 8 && most < products - products / 3; divisor *= 2) {
        units all = cut_into_units(&f, products / divisor);
        if (chain)
            tell_apart_by_tail(passes, &all);
        for (int joins = 0;
             joins < MAX_JOINS && (join_a_pair(&all, false) || join_a_pair(&all, true));)
            joins++;
        ebb_layers layers = {0};
        uint32_t covered = list_recurring(passes, &all, &layers);
        free(covered > most ? best.at : layers.at);
        best = covered > most ? layers : best;
        most = EBB_MAX(most, covered);
        free(all.at);
    }
    free(f.products_before);
    free(f.long_gaps);
    return best;
}
