/* Every block that is live at the peak op must be held then, in either memory, or be rebuilt later.
 * To rebuild it takes its writers' time, and their sources, which must be held or rebuilt in turn.
 * If holding a byte has a price, the cheapest choice is a minimum cut. So each price gives a line
 * that no plan is below, and any flow, even one short of the maximum, gives a true one. Of what is
 * held, no more can be swapped out than the link carries before the op, after it, or in a step. */
#include "tool/sim/rebuild_bounds.h"

#include "tool/sim/max_flow.h"
#include "tool/steps/dataflow.h"

#include <assert.h>
#include <math.h>

enum { PRICES = 64, MAX_FLOW_WORK = 4000000 };
#define PRICE_RANGE 1e5 /* from the lowest price to the highest */

typedef struct {
    uint32_t edge;
    double bytes;
} hold_edge;

/* Each block has two nodes, for being needed and for being rebuilt. Each op has one. */
typedef struct {
    const ebb_cycle *cycle;
    ebb_dataflow flow;
    uint32_t peak;
    ebb_flow_graph graph;
    EBB_VEC(hold_edge) holds;
    double fixed_bytes; /* the peak's load, less the blocks in the graph */
} cut_problem;

static uint32_t op_node(const cut_problem *c, uint32_t op) {
    return EBB_FLOW_FIRST_NODE + 2 * (uint32_t)c->cycle->blocks.count + op;
}

static void add_block(cut_problem *c, uint32_t index) {
    const ebb_cycle *cycle = c->cycle;
    const ebb_cycle_block *block = &cycle->blocks.at[index];
    const uint32_t *uses = &cycle->uses.at[block->first_use];
    const uint8_t *effects = &c->flow.effects[block->first_use];
    uint32_t earlier = 0, last_write = 0, span = cycle->ops.at[c->peak].span;
    uint32_t first_write = c->flow.creating_use[index];
    bool rebuildable = first_write != EBB_NONE && uses[first_write] < c->peak;
    for (; earlier < block->use_count && uses[earlier] < c->peak; earlier++)
        if (effects[earlier] != EBB_READS) {
            rebuildable &= earlier < first_write || c->flow.replayable[uses[earlier]];
            last_write = earlier;
        }
    bool live = block->death_tick > span;
    if (!earlier || (earlier < block->use_count && uses[earlier] == c->peak) ||
        (live && !rebuildable))
        return;
    uint32_t needed = EBB_FLOW_FIRST_NODE + 2 * index, rebuilt = needed + 1;
    EBB_PUSH(c->holds,
             {ebb_flow_add_edge(&c->graph, needed, rebuildable ? rebuilt : EBB_FLOW_SINK, 0),
              (double)block->size_bytes});
    if (live) {
        ebb_flow_add_edge(&c->graph, EBB_FLOW_SOURCE, needed, INFINITY);
        c->fixed_bytes -= (double)block->size_bytes;
    }
    for (uint32_t i = rebuildable ? first_write : 0; i < earlier; i++)
        if (effects[i] != EBB_READS)
            ebb_flow_add_edge(&c->graph, rebuilt, op_node(c, uses[i]), INFINITY);
        else if (i > last_write) /* an earlier reader needs less than all of its writers */
            ebb_flow_add_edge(&c->graph, op_node(c, uses[i]), needed, INFINITY);
}

/* The most that can be swapped out during the op, if nothing is added to the step, and how that
 * grows with what is added. A block that is idle across the step's end escapes a window's limit. */
static void find_link_limits(const ebb_cycle *cycle, const ebb_link *link, uint32_t op,
                             ebb_bound_line *limits) {
    double rates[2], *starts_ns = ebb_op_starts(cycle), step_ns = starts_ns[cycle->ops.count];
    for (int way = EBB_OUT; way <= EBB_IN; way++)
        rates[way] = (double)EBB_MAX(link->bytes_per_s[way], link->duplex_bytes_per_s[way]) / 1e9;
    double slower = fmin(rates[EBB_OUT], rates[EBB_IN]);
    limits[0] = (ebb_bound_line){rates[EBB_OUT] * starts_ns[op], rates[EBB_OUT]};
    limits[1] = (ebb_bound_line){rates[EBB_IN] * (step_ns - starts_ns[op + 1]), rates[EBB_IN]};
    limits[2] = (ebb_bound_line){slower * step_ns, slower};
    EBB_EACH (block, cycle->blocks) {
        if (ebb_lives_within_step(cycle, block) || block->unswappable)
            continue;
        const uint32_t *uses = cycle->uses.at + block->first_use;
        bool used = block->life == EBB_LIFE_PERSISTENT && block->use_count;
        double bytes = (double)block->size_bytes *
                       (block->life == EBB_LIFE_PERSISTENT ? 1 : cycle->buffer_copies);
        limits[0].bytes += used && uses[0] <= op ? 0 : bytes;
        limits[1].bytes += used && uses[block->use_count - 1] >= op ? 0 : bytes;
    }
    free(starts_ns);
}

/* No plan can take away what an op uses, or a block that it may not evict. */
static double widest_op_bytes(const ebb_cycle *cycle, const int64_t *loads, bool swaps) {
    uint32_t count = (uint32_t)cycle->ops.count;
    assert(count);
    int64_t *idle = EBB_NEW(int64_t, count), widest_bytes = 0;
    EBB_EACH (block, cycle->blocks) {
        if (block->unswappable || block->life == EBB_LIFE_LEAKED ||
            (!swaps && !ebb_lives_within_step(cycle, block)))
            continue;
        if (block->life == EBB_LIFE_PERSISTENT && !block->use_count) {
            idle[0] += (int64_t)block->size_bytes;
            continue;
        }
        for (uint32_t i = 0; i <= block->use_count; i++) {
            ebb_op_interval ops = i ? ebb_idle_after_use(cycle, block, i - 1)
                                    : ebb_idle_before_first_use(cycle, block);
            if (ops.after + 1 < ops.before)
                ebb_add_cyclic_range(idle, count, ops.after + 1, ops.before,
                                     (int64_t)block->size_bytes);
        }
    }
    for (int64_t op = 0, idle_bytes = 0; op < count; op++) {
        idle_bytes += idle[op];
        widest_bytes = EBB_MAX(widest_bytes, loads[op] - idle_bytes);
    }
    free(idle);
    return (double)widest_bytes;
}

void ebb_rebuild_bounds_find(const ebb_cycle *cycle, const ebb_link *link,
                             ebb_rebuild_bounds *bounds) {
    int64_t *loads = ebb_op_loads(cycle);
    cut_problem c = {cycle, .flow = ebb_dataflow_of(cycle)};
    for (uint32_t op = 0; op < cycle->ops.count; op++)
        c.peak = loads[op] > loads[c.peak] ? op : c.peak;
    c.fixed_bytes = (double)loads[c.peak];
    c.graph = ebb_flow_graph_new(op_node(&c, c.peak));
    for (uint32_t op = 0; op < c.peak; op++)
        ebb_flow_add_edge(&c.graph, op_node(&c, op), EBB_FLOW_SINK, (double)c.flow.replay_ns[op]);
    EBB_EACH (block, cycle->blocks)
        if (block->use_count && ebb_lives_within_step(cycle, block))
            add_block(&c, (uint32_t)(block - cycle->blocks.at));
    ebb_bound_line limits[3] = {0};
    if (link)
        find_link_limits(cycle, link, c.peak, limits);

    bounds->count = 0;
    bounds->lines[bounds->count++] = (ebb_bound_line){widest_op_bytes(cycle, loads, link), 0};
    /* In ns a byte, around the price at which the peak's load costs a step. */
    double lowest = (double)(cycle->step_ns + 1) / (double)(loads[c.peak] + 1) / 1000;
    double price = 0, cost_ns = 0;
    for (int i = 0; i < PRICES; i++) {
        double next = lowest * pow(PRICE_RANGE, (double)i / (PRICES - 1));
        EBB_EACH (hold, c.holds)
            c.graph.edges.at[hold->edge].room += (next - price) * hold->bytes;
        price = next;
        cost_ns += ebb_flow_augment(&c.graph, MAX_FLOW_WORK);
        for (size_t k = 0; k < (link ? EBB_LENGTH(limits) : 1); k++)
            bounds->lines[bounds->count++] =
                (ebb_bound_line){c.fixed_bytes + cost_ns / price - limits[k].bytes,
                                 1 / price + limits[k].bytes_per_ns};
    }
    ebb_flow_graph_free(&c.graph);
    ebb_dataflow_free(&c.flow);
    free(c.holds.at);
    free(loads);
}

uint64_t ebb_rebuild_footprint_bound(const ebb_rebuild_bounds *bounds, double added_ns) {
    double bytes = bounds->lines[0].bytes;
    for (size_t i = 1; i < bounds->count; i++)
        bytes = fmax(bytes, bounds->lines[i].bytes - added_ns * bounds->lines[i].bytes_per_ns);
    return (uint64_t)bytes;
}

double ebb_added_time_bound_ns(const ebb_rebuild_bounds *bounds, uint64_t budget_bytes) {
    double added_ns = 0;
    for (size_t i = 0; i < bounds->count; i++)
        if (bounds->lines[i].bytes > (double)budget_bytes)
            added_ns = fmax(added_ns, (bounds->lines[i].bytes - (double)budget_bytes) /
                                          bounds->lines[i].bytes_per_ns);
    return added_ns;
}
