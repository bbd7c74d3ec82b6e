#include "tool/sim/max_flow.h"

#include "base/numbers.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    ebb_flow_graph *graph;
    uint32_t *levels, *untried; /* by node: its distance from the source, and its next edge */
    uint32_t *list;             /* a queue of nodes, or a path of edges */
    uint64_t work;
} flow_search;

ebb_flow_graph ebb_flow_graph_new(uint32_t node_count) {
    ebb_flow_graph graph = {node_count, .first_edges = EBB_NEW(uint32_t, node_count)};
    memset(graph.first_edges, 0xff, node_count * sizeof *graph.first_edges); /* EBB_NONE */
    EBB_RESERVE(graph.edges, 1);
    return graph;
}

void ebb_flow_graph_free(ebb_flow_graph *graph) {
    free(graph->first_edges);
    free(graph->edges.at);
}

uint32_t ebb_flow_add_edge(ebb_flow_graph *graph, uint32_t from, uint32_t to, double capacity) {
    uint32_t index = (uint32_t)graph->edges.count;
    EBB_PUSH(graph->edges, {to, graph->first_edges[from], capacity});
    EBB_PUSH(graph->edges, {from, graph->first_edges[to], 0});
    graph->first_edges[from] = index;
    graph->first_edges[to] = index + 1;
    return index;
}

/* Returns whether the sink can be reached. */
static bool find_levels(flow_search *s) {
    const ebb_flow_graph *graph = s->graph;
    const ebb_flow_edge *edges = graph->edges.at;
    memset(s->levels, 0xff, graph->node_count * sizeof *s->levels);
    s->levels[EBB_FLOW_SOURCE] = 0;
    s->list[0] = EBB_FLOW_SOURCE;
    for (uint32_t head = 0, tail = 1; head < tail; head++)
        for (uint32_t e = graph->first_edges[s->list[head]]; e != EBB_NONE; e = edges[e].next)
            if (edges[e].room > 0 && s->levels[edges[e].to] == EBB_NONE) {
                s->levels[edges[e].to] = s->levels[s->list[head]] + 1;
                s->list[tail++] = edges[e].to;
            }
    memcpy(s->untried, graph->first_edges, graph->node_count * sizeof *s->untried);
    s->work += graph->edges.count + graph->node_count;
    return s->levels[EBB_FLOW_SINK] != EBB_NONE;
}

/* Fills one shortest path. Returns 0 if none is left. */
static double fill_path(flow_search *s) {
    ebb_flow_edge *edges = s->graph->edges.at;
    uint32_t length = 0;
    for (uint32_t node = EBB_FLOW_SOURCE; node != EBB_FLOW_SINK; s->work++) {
        uint32_t e = s->untried[node];
        if (e == EBB_NONE && !length)
            return 0;
        if (e == EBB_NONE) {
            node = edges[s->list[--length] ^ 1].to;
            s->untried[node] = edges[s->untried[node]].next;
        } else if (edges[e].room > 0 && s->levels[edges[e].to] == s->levels[node] + 1) {
            s->list[length++] = e;
            node = edges[e].to;
        } else {
            s->untried[node] = edges[e].next;
        }
    }
    double amount = INFINITY;
    for (uint32_t i = 0; i < length; i++)
        amount = fmin(amount, edges[s->list[i]].room);
    for (uint32_t i = 0; i < length; i++) {
        edges[s->list[i]].room -= amount;
        edges[s->list[i] ^ 1].room += amount;
    }
    return amount;
}

double ebb_flow_augment(ebb_flow_graph *graph, uint64_t max_work) {
    flow_search s = {graph, EBB_NEW(uint32_t, graph->node_count),
                     EBB_NEW(uint32_t, graph->node_count),
                     .list = EBB_NEW(uint32_t, graph->node_count)};
    double total = 0;
    while (s.work < max_work && find_levels(&s))
        for (double amount; s.work < max_work && (amount = fill_path(&s)) > 0;)
            total += amount;
    free(s.levels);
    free(s.untried);
    free(s.list);
    return total;
}
