/* The ranks of a distributed job, grouped so that one plan serves each group. A rank joins a group
 * if its steps are the same as the leader's, or only smaller. Only the leaders' traces are kept.
 * Each GPU of a multi-GPU process is a member, as a rank is.
 *
 * The worst rank is one that ran out of memory, or else the one with the highest peak load. */
#ifndef EBB_TOOL_PLANNER_RANK_SET_H
#define EBB_TOOL_PLANNER_RANK_SET_H

#include "tool/planner/planner.h"

#include <string.h>

typedef struct {
    ebb_rank rank;
    int64_t pid;
    char *title;
    uint64_t peak_load_bytes;
    size_t step_count;
    int64_t step_ns; /* -1 when unknown */
    bool out_of_memory;
    size_t group;
    uint32_t gpu;       /* EBB_NONE unless its process has several */
    uint32_t gpu_count; /* of its process, including GPUs not read; at least 1 */
} ebb_rank_member;

typedef struct {
    size_t leader; /* an index into members */
    ebb_analyzed_trace analyzed;
    ebb_comparison comparison;
} ebb_rank_group;

/* All zeros is an empty set, which stands for a single process. */
typedef struct {
    EBB_VEC(ebb_rank_member) members;
    EBB_VEC(ebb_rank_group) groups; /* once finished, the worst rank leads the first */
    ebb_source source;
    bool unique_ranks;       /* each process has a distinct rank number */
    bool identifiable;       /* each member can find its plan: by rank, or there is one process */
    bool multi_gpu;          /* some process has several GPUs */
    bool needs_rank_numbers; /* some members need their own plan, but could not be identified */
    uint32_t local_count;    /* the most ranks, or GPUs, on one host */
    uint32_t link_count;     /* how many share a link; 0 means all on the host */
} ebb_rank_set;

/* Takes ownership of the trace, and leaves it empty even on failure. */
ebb_status ebb_rank_set_add(ebb_rank_set *set, ebb_trace *trace, ebb_error *err);

/* Sorts the members by rank, and moves the worst rank's trace to `worst`. The caller analyzes and
 * plans that trace; the first group keeps neither. */
void ebb_rank_set_finish(ebb_rank_set *set, ebb_trace *worst);
void ebb_rank_set_free(ebb_rank_set *set);

static inline bool ebb_on_same_host(const ebb_rank_member *a, const ebb_rank_member *b) {
    return a == b || (a->rank.host[0] && strcmp(a->rank.host, b->rank.host) == 0);
}

/* The ranks on a member's host, itself included, each counted once for each of its GPUs. */
uint32_t ebb_count_on_host(const ebb_rank_set *set, const ebb_rank_member *member);

/* Divides the host's link and host budget among its ranks. Later calls do nothing. */
void ebb_rank_set_divide_host(ebb_rank_set *set, const ebb_trace *worst,
                              ebb_planner_config *config);

/* As ebb_compare_strategies, and plans the other groups too. If one of them is further from
 * fitting, its leader becomes the worst rank, and `analyzed` is replaced by its trace. */
ebb_status ebb_rank_set_plan(ebb_rank_set *set, ebb_analyzed_trace *analyzed,
                             const ebb_planner_config *config, ebb_comparison *comparison,
                             ebb_error *err);

static inline const ebb_rank_member *ebb_worst_member(const ebb_rank_set *set) {
    return set->members.count > 1 ? &set->members.at[set->groups.at->leader] : NULL;
}

#endif
