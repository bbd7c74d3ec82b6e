/* Maximum flow in a directed graph, by Dinic's algorithm. */
#ifndef EBB_TOOL_SIM_MAX_FLOW_H
#define EBB_TOOL_SIM_MAX_FLOW_H

#include "base/alloc.h"

#include <stdint.h>

enum { EBB_FLOW_SOURCE, EBB_FLOW_SINK, EBB_FLOW_FIRST_NODE };

typedef struct {
    uint32_t to, next; /* `next` leaves the same node */
    double room;       /* may be raised between calls to ebb_flow_augment */
} ebb_flow_edge;

typedef struct {
    uint32_t node_count;
    uint32_t *first_edges;
    EBB_VEC(ebb_flow_edge) edges; /* each at an even index, and then its reverse */
} ebb_flow_graph;

ebb_flow_graph ebb_flow_graph_new(uint32_t node_count);
void ebb_flow_graph_free(ebb_flow_graph *graph);

/* The capacity may be infinite, but not along a whole path. Returns the edge's index. */
uint32_t ebb_flow_add_edge(ebb_flow_graph *graph, uint32_t from, uint32_t to, double capacity);

/* Sends more flow and returns how much. It stops short of the maximum after visiting about
 * `max_work` edges. */
double ebb_flow_augment(ebb_flow_graph *graph, uint64_t max_work);

#endif
