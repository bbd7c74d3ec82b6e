/* A segment tree over time. Each node keeps two sets of merged address ranges: those taken for the
 * whole of its time, and those taken for any of it. Time is first compressed to moments.
 *
 * Where very many items are present, their ranges lie interleaved over a path of nodes and a walk
 * must hop among them. So the busiest moment of a slow walk gets the union of its path, which
 * later walks leap over. It may fall behind: it only ever repeats what the nodes say. */
#include "place/occupancy.h"

#include "place/ranges.h"

enum { MAX_UNIONS = 256 }; /* each may be as large as the trace */

typedef struct {
    ebb_ranges *always, *ever; /* a leaf needs no `always`, and keeps its path's union there */
    uint32_t busiest;          /* the leaf below it with the most items present */
} node;

typedef struct {
    const ebb_range *next, *end;
} cursor;

typedef struct {
    uint32_t items, hops; /* made by walks since the union was last formed */
} moment;

struct ebb_occupancy {
    const ebb_packing *packing;
    ebb_span *spans; /* in moments */
    node *nodes;     /* the root is 1 */
    uint32_t leaves; /* a power of two */
    moment *moments;
    const ebb_item *item;
    uint32_t busiest; /* of the item's leaves */
    uint32_t unions;
    uint64_t floor_bytes; /* where the walk goes on */
    EBB_VEC(cursor) cursors;
};

static uint32_t busier(const ebb_occupancy *o, uint32_t leaf, uint32_t other) {
    return o->moments[other - o->leaves].items > o->moments[leaf - o->leaves].items ? other : leaf;
}

static void find_busiest(ebb_occupancy *o) {
    o->moments = EBB_NEW(moment, (size_t)o->leaves + 1);
    for (size_t i = 0; i < o->packing->spans.count; i++) {
        o->moments[o->spans[i].from].items++;
        o->moments[o->spans[i].to].items--;
    }
    for (uint32_t i = 0; i < o->leaves; i++) {
        o->moments[i + 1].items += o->moments[i].items;
        o->nodes[o->leaves + i].busiest = o->leaves + i;
    }
    for (size_t i = o->leaves - 1; i; i--)
        o->nodes[i].busiest = busier(o, o->nodes[2 * i].busiest, o->nodes[2 * i + 1].busiest);
}

ebb_occupancy *ebb_occupancy_new(const ebb_packing *packing) {
    uint32_t count;
    ebb_occupancy *o = EBB_NEW(ebb_occupancy, 1);
    *o = (ebb_occupancy){packing, ebb_packing_moments(packing, &count), .leaves = 1};
    while (o->leaves < count)
        o->leaves *= 2;
    o->nodes = EBB_NEW(node, 2 * (size_t)o->leaves);
    find_busiest(o);
    return o;
}

void ebb_occupancy_free(ebb_occupancy *o) {
    for (size_t i = 0; i < 2 * (size_t)o->leaves; i++) {
        free(o->nodes[i].always);
        free(o->nodes[i].ever);
    }
    free(o->nodes);
    free(o->moments);
    free(o->spans);
    free(o->cursors.at);
    free(o);
}

static void take_node(ebb_occupancy *o, uint32_t index, ebb_range taken) {
    if (index < o->leaves)
        ebb_ranges_add(&o->nodes[index].always, taken);
    /* A node's `ever` includes its children's, so the climb ends where nothing is new. */
    while (index && ebb_ranges_add(&o->nodes[index].ever, taken))
        index /= 2;
}

void ebb_occupancy_take(ebb_occupancy *o, const ebb_item *item, uint64_t offset_bytes) {
    ebb_range taken = {offset_bytes, offset_bytes + item->size_bytes};
    for (uint32_t i = 0; item->size_bytes && i < item->span_count; i++) {
        ebb_span span = o->spans[item->first_span + i];
        for (uint32_t a = span.from + o->leaves, b = span.to + o->leaves; a < b; a /= 2, b /= 2) {
            if (a % 2)
                take_node(o, a++, taken);
            if (b % 2)
                take_node(o, --b, taken);
        }
    }
}

static void watch(ebb_occupancy *o, const ebb_ranges *set) {
    if (set)
        EBB_PUSH(o->cursors, {set->at, set->at + set->count});
}

static void watch_within(ebb_occupancy *o, uint32_t index) {
    watch(o, o->nodes[index].ever);
    o->busiest = busier(o, o->busiest, o->nodes[index].busiest);
}

static void watch_busiest(ebb_occupancy *o) {
    moment *m = &o->moments[o->busiest - o->leaves];
    node *leaf = &o->nodes[o->busiest];
    if (m->hops > m->items / 4 + 64 && o->unions < MAX_UNIONS + (leaf->always != NULL)) {
        m->hops = 0;
        o->unions += !leaf->always && o->busiest > 1;
        for (uint32_t index = o->busiest / 2; index; index /= 2)
            ebb_ranges_unite(&leaf->always, o->nodes[index].always);
    }
    watch(o, leaf->always);
}

void ebb_occupancy_look(ebb_occupancy *o, const ebb_item *item) {
    o->item = item;
    o->floor_bytes = o->cursors.count = 0;
    if (!item->span_count)
        return;
    o->busiest = o->spans[item->first_span].from + o->leaves;
    for (uint32_t i = 0; i < item->span_count; i++) {
        ebb_span span = o->spans[item->first_span + i];
        uint32_t from = span.from + o->leaves, to = span.to + o->leaves;
        for (uint32_t a = from, b = to; a < b; a /= 2, b /= 2) {
            if (a % 2)
                watch_within(o, a++);
            if (b % 2)
                watch_within(o, --b);
        }
        for (uint32_t a = from / 2, b = (to - 1) / 2; a; a /= 2, b /= 2) {
            watch(o, o->nodes[a].always);
            if (b != a)
                watch(o, o->nodes[b].always);
        }
    }
    watch_busiest(o);
}

uint64_t ebb_occupancy_next(ebb_occupancy *o, uint64_t *top) {
    uint64_t size_bytes = o->item->size_bytes, unit = o->item->alignment_bytes;
    uint64_t bottom = ebb_round_up(o->floor_bytes, unit);
    uint32_t passes = 0;
    for (bool moved = true; moved; passes++) {
        moved = false;
        *top = UINT64_MAX;
        for (size_t i = 0; i < o->cursors.count;) {
            cursor *c = &o->cursors.at[i];
            if (c->next->high <= bottom)
                c->next = ebb_range_above(c->next + 1, c->end, bottom);
            for (; c->next < c->end && c->next->low < bottom + size_bytes; c->next++)
                if (c->next->high > bottom) {
                    bottom = (c->next->high + unit - 1) & ~(unit - 1);
                    moved = true;
                }
            if (c->next == c->end) {
                *c = o->cursors.at[--o->cursors.count];
                continue;
            }
            *top = EBB_MIN(*top, c->next->low);
            i++;
        }
    }
    if (passes > 16)
        o->moments[o->busiest - o->leaves].hops += passes;
    o->floor_bytes = *top;
    return bottom;
}
