/* A segment tree over time. Each node keeps two sets of merged offset ranges: those taken for the
 * whole of its time, and those taken for any of it. Time is first compressed to moments, and a leaf
 * is a run of moments in which few spans begin or end. A leaf lists those spans' ranges one by one.
 *
 * When very many items are present, their ranges are interleaved across the nodes of a path, and a
 * scan must alternate between them. So the busiest leaf of a slow scan caches the union of its
 * path, which lets later scans skip ahead. The cache may be out of date, since it only repeats what
 * the nodes hold. */
#include "tool/place/occupancy.h"

#include "tool/place/range_set.h"

enum { LEAF_ENDS = 64, MAX_UNIONS = 256 /* each may be as large as the trace */ };

/* A node is in use if some span covers it but not its parent. No other needs its sets. */
typedef struct {
    ebb_range_set *always, *ever;
    uint32_t up;      /* its nearest ancestor in use, or 0 */
    uint32_t busiest; /* the leaf below it with the most items present */
    bool in_use;
} occupancy_node;

typedef struct {
    ebb_offset_range range;
    ebb_span span;
} partial_span;

typedef struct {
    uint32_t from;                  /* its first moment */
    uint32_t items, parts;          /* spans that meet it, and those of them that do not cover it */
    uint32_t scan_passes;           /* since the union was last computed */
    EBB_VEC(partial_span) partials; /* of the parts, by address */
    ebb_range_set *path;            /* the union */
} leaf;

typedef struct {
    const ebb_offset_range *next, *end;
} occupancy_cursor;

struct ebb_occupancy {
    const ebb_packing *packing;
    ebb_span *spans;   /* in moments */
    uint32_t *leaf_at; /* by moment */
    leaf *leaves;
    size_t max_partials;   /* of any leaf */
    occupancy_node *nodes; /* the root is 1 */
    uint32_t width;        /* a power of two: the node of leaf 0 */
    const ebb_pack_item *item;
    uint32_t busiest; /* of the item's leaves */
    uint32_t unions;
    uint64_t floor_bytes; /* where the scan continues */
    EBB_VEC(occupancy_cursor) cursors;
    EBB_VEC(ebb_offset_range) overlapping; /* ranges of partials that overlap the item */
};

/* How a span lies on the leaves. */
typedef struct {
    uint32_t first, last;
    ebb_span whole;                /* those that it covers, perhaps none */
    uint32_t parts[2], part_count; /* the others */
} cover;

static inline cover cover_of(const ebb_occupancy *o, ebb_span span) {
    cover c = {.first = o->leaf_at[span.from], .last = o->leaf_at[span.to - 1]};
    bool late = o->leaves[c.first].from < span.from, early = span.to < o->leaves[c.last + 1].from;
    c.whole = (ebb_span){c.first + late, c.last + !early};
    if (late)
        c.parts[c.part_count++] = c.first;
    if (early && !(late && c.first == c.last))
        c.parts[c.part_count++] = c.last;
    return c;
}

/* Visits the fewest nodes that make up a run of leaves. */
static inline void each_node(ebb_occupancy *o, ebb_span whole,
                             void (*visit)(ebb_occupancy *, uint32_t, ebb_offset_range),
                             ebb_offset_range range) {
    for (uint32_t a = whole.from + o->width, b = whole.to + o->width; a < b; a /= 2, b /= 2) {
        if (a % 2)
            visit(o, a++, range);
        if (b % 2)
            visit(o, --b, range);
    }
}

static void make_leaves(ebb_occupancy *o, uint32_t moments) {
    uint32_t *ends = o->leaf_at = EBB_NEW(uint32_t, (size_t)moments + 1), count = 0;
    for (size_t i = 0; i < o->packing->spans.count; i++) {
        ends[o->spans[i].from]++;
        ends[o->spans[i].to]++;
    }
    for (uint32_t moment = 0, inside = 0; moment < moments; moment++) {
        inside += ends[moment];
        if (!moment || inside > LEAF_ENDS) {
            count++;
            inside = 0;
        }
        o->leaf_at[moment] = count - 1;
    }
    while (o->width < count)
        o->width *= 2;
    o->leaves = EBB_NEW(leaf, (size_t)o->width + 1);
    o->leaves[count].from = moments;
    for (uint32_t moment = moments; moment--;)
        o->leaves[o->leaf_at[moment]].from = moment;
}

static uint32_t busier(const ebb_occupancy *o, uint32_t one, uint32_t other) {
    return o->leaves[other].items > o->leaves[one].items ? other : one;
}

static void use_node(ebb_occupancy *o, uint32_t index, ebb_offset_range unused) {
    (void)unused;
    o->nodes[index].in_use = true;
}

static void init_nodes(ebb_occupancy *o) {
    for (size_t i = 0; i < o->packing->spans.count; i++) {
        cover c = cover_of(o, o->spans[i]);
        o->leaves[c.first].items++;
        o->leaves[c.last + 1].items--;
        for (uint32_t k = 0; k < c.part_count; k++)
            o->leaves[c.parts[k]].parts++;
        each_node(o, c.whole, use_node, (ebb_offset_range){0});
    }
    for (uint32_t i = 0; i < o->width; i++) {
        o->leaves[i + 1].items += o->leaves[i].items;
        o->nodes[o->width + i].busiest = i;
    }
    for (size_t i = o->width - 1; i; i--)
        o->nodes[i].busiest = busier(o, o->nodes[2 * i].busiest, o->nodes[2 * i + 1].busiest);
    for (uint32_t i = 2; i < 2 * o->width; i++)
        o->nodes[i].up = o->nodes[i / 2].in_use ? i / 2 : o->nodes[i / 2].up;
}

ebb_occupancy *ebb_occupancy_new(const ebb_packing *packing) {
    uint32_t moments;
    ebb_occupancy *o = EBB_NEW(ebb_occupancy, 1);
    *o = (ebb_occupancy){packing, ebb_packing_moments(packing, &moments), .width = 1};
    make_leaves(o, moments);
    o->nodes = EBB_NEW(occupancy_node, 2 * (size_t)o->width);
    init_nodes(o);
    return o;
}

void ebb_occupancy_free(ebb_occupancy *o) {
    for (size_t i = 0; i < 2 * (size_t)o->width; i++) {
        free(o->nodes[i].always);
        free(o->nodes[i].ever);
    }
    for (size_t i = 0; i < o->width; i++) {
        free(o->leaves[i].partials.at);
        free(o->leaves[i].path);
    }
    free(o->nodes);
    free(o->leaves);
    free(o->leaf_at);
    free(o->spans);
    free(o->cursors.at);
    free(o->overlapping.at);
    free(o);
}

/* A node's `ever` includes its descendants', so the climb ends where nothing is new. */
static void add_to_ancestors(ebb_occupancy *o, uint32_t index, ebb_offset_range taken) {
    while (index && ebb_range_set_add(&o->nodes[index].ever, taken))
        index = o->nodes[index].up;
}

static void take_node(ebb_occupancy *o, uint32_t index, ebb_offset_range taken) {
    if (index < o->width || o->leaves[index - o->width].parts)
        ebb_range_set_add(&o->nodes[index].always, taken);
    add_to_ancestors(o, index, taken);
}

static void take_part(ebb_occupancy *o, uint32_t index, partial_span added) {
    leaf *l = &o->leaves[index];
    EBB_RESERVE(l->partials,
                EBB_MAX(l->partials.count + 1, l->parts)); /* stitching takes several */
    partial_span *at = l->partials.at + l->partials.count++;
    o->max_partials = EBB_MAX(o->max_partials, l->partials.count);
    for (; at > l->partials.at && at[-1].range.low > added.range.low; at--)
        *at = at[-1];
    *at = added;
    const occupancy_node *n = &o->nodes[o->width + index];
    add_to_ancestors(o, n->in_use ? o->width + index : n->up, added.range);
}

void ebb_occupancy_take(ebb_occupancy *o, const ebb_pack_item *item, uint64_t offset_bytes) {
    ebb_offset_range taken = {offset_bytes, offset_bytes + item->size_bytes};
    for (uint32_t i = 0; item->size_bytes && i < item->span_count; i++) {
        ebb_span span = o->spans[item->first_span + i];
        cover c = cover_of(o, span);
        for (uint32_t k = 0; k < c.part_count; k++)
            take_part(o, c.parts[k], (partial_span){taken, span});
        each_node(o, c.whole, take_node, taken);
    }
}

static void add_cursor(ebb_occupancy *o, const ebb_range_set *set) {
    if (set)
        EBB_PUSH(o->cursors, {set->at, set->at + set->count});
}

static void scan_subtree(ebb_occupancy *o, uint32_t index, ebb_offset_range unused) {
    (void)unused;
    add_cursor(o, o->nodes[index].ever);
    o->busiest = busier(o, o->busiest, o->nodes[index].busiest);
}

static void scan_partials(ebb_occupancy *o, uint32_t index, ebb_span span) {
    const partial_span *partials = o->leaves[index].partials.at;
    ebb_offset_range *overlapping = o->overlapping.at + o->overlapping.count;
    size_t count = 0, last = 0;
    for (size_t i = 0; i < o->leaves[index].partials.count; i++) {
        overlapping[count] = partials[i].range;
        count += (partials[i].span.from < span.to) & (span.from < partials[i].span.to);
    }
    for (size_t i = 1; i < count; i++)
        if (overlapping[i].low > overlapping[last].high)
            overlapping[++last] = overlapping[i];
        else
            overlapping[last].high = EBB_MAX(overlapping[last].high, overlapping[i].high);
    if (count) {
        EBB_PUSH(o->cursors, {overlapping, overlapping + last + 1});
        o->overlapping.count += last + 1;
    }
    add_cursor(o, o->nodes[o->width + index].always);
    o->busiest = busier(o, o->busiest, index);
}

static void scan_ancestors(ebb_occupancy *o, uint32_t first, uint32_t last) {
    for (uint32_t a = o->nodes[o->width + first].up, b = o->nodes[o->width + last].up; a || b;) {
        uint32_t lower = EBB_MAX(a, b);
        add_cursor(o, o->nodes[lower].always);
        a = a == lower ? o->nodes[lower].up : a;
        b = b == lower ? o->nodes[lower].up : b;
    }
}

static void scan_busiest_union(ebb_occupancy *o) {
    leaf *l = &o->leaves[o->busiest];
    if (l->scan_passes > l->items / 4 + 64 && o->unions < MAX_UNIONS + (l->path != NULL)) {
        l->scan_passes = 0;
        o->unions += !l->path;
        for (uint32_t index = o->width + o->busiest; index; index = o->nodes[index].up)
            ebb_range_set_union(&l->path, o->nodes[index].always);
    }
    add_cursor(o, l->path);
}

void ebb_occupancy_begin_scan(ebb_occupancy *o, const ebb_pack_item *item) {
    o->item = item;
    o->floor_bytes = o->cursors.count = o->overlapping.count = 0;
    if (!item->span_count)
        return;
    EBB_RESERVE(o->overlapping, 2 * o->max_partials * item->span_count); /* cursors point into it */
    o->busiest = o->leaf_at[o->spans[item->first_span].from];
    for (uint32_t i = 0; i < item->span_count; i++) {
        ebb_span span = o->spans[item->first_span + i];
        cover c = cover_of(o, span);
        for (uint32_t k = 0; k < c.part_count; k++)
            scan_partials(o, c.parts[k], span);
        each_node(o, c.whole, scan_subtree, (ebb_offset_range){0});
        scan_ancestors(o, c.first, c.last);
    }
    scan_busiest_union(o);
}

uint64_t ebb_occupancy_next_gap(ebb_occupancy *o, uint64_t *top) {
    uint64_t size_bytes = o->item->size_bytes, unit = o->item->alignment_bytes;
    uint64_t bottom = ebb_round_up(o->floor_bytes, unit);
    uint32_t passes = 0;
    for (bool moved = true; moved; passes++) {
        moved = false;
        *top = UINT64_MAX;
        for (size_t i = 0; i < o->cursors.count;) {
            occupancy_cursor *c = &o->cursors.at[i];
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
        o->leaves[o->busiest].scan_passes += passes;
    o->floor_bytes = *top;
    return bottom;
}
