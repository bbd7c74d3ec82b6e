/* The ranks of a job. Those whose steps are the same, or only smaller, form a group, which one plan
 * serves. Only the trace of the rank that leads each group is kept. Where a process has several
 * GPUs, each is a member as a rank is. */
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
    int64_t step_ns;    /* -1 when unknown */
    bool out_of_memory; /* of memory */
    size_t group;
    uint32_t gpu;       /* EBB_NONE unless its process has several */
    uint32_t gpu_count; /* of its process, read or not; at least 1 */
} ebb_rank_member;

typedef struct {
    size_t leader; /* a member */
    ebb_analyzed_trace analyzed;
    ebb_comparison comparison;
} ebb_rank_group;

/* All zeros is empty, and stands for one process by itself. */
typedef struct {
    EBB_VEC(ebb_rank_member) members;
    EBB_VEC(ebb_rank_group) groups; /* once it is settled, the worst rank leads the first */
    ebb_source source;
    bool unique_ranks; /* each process has a rank of its own */
    bool identifiable; /* each member can find its plan: by that, or since there is one process */
    bool multi_gpu;    /* some process has several GPUs */
    bool needs_rank_numbers; /* some need a plan of their own, and could not find it */
    uint32_t local_count;    /* the most ranks, or GPUs, on one host */
    uint32_t link_count;     /* those that share a link; 0 beforehand for all on the host */
} ebb_rank_set;

/* Takes the trace, and leaves it empty whether or not this fails. */
ebb_status ebb_rank_set_add(ebb_rank_set *job, ebb_trace *trace, ebb_error *err);

/* Orders the members by rank, and hands over the trace of the worst: the first group's study and
 * comparison are the caller's to make. */
void ebb_rank_set_finish(ebb_rank_set *job, ebb_trace *worst);
void ebb_rank_set_free(ebb_rank_set *job);

static inline bool ebb_on_same_host(const ebb_rank_member *a, const ebb_rank_member *b) {
    return a == b || (a->rank.host[0] && strcmp(a->rank.host, b->rank.host) == 0);
}

/* The ranks on a member's host, itself included, each counted once for each of its GPUs. */
uint32_t ebb_count_on_host(const ebb_rank_set *job, const ebb_rank_member *member);

/* Turns a host's link and host budget into one rank's, the first time that it is called. */
void ebb_rank_set_divide_host(ebb_rank_set *job, const ebb_trace *worst,
                              ebb_planner_config *request);

/* As ebb_compare_strategies, and plans the other groups too. If one of those is further from
 * fitting, its leader is the worst rank, and `study` becomes its study. */
ebb_status ebb_rank_set_plan(ebb_rank_set *job, ebb_analyzed_trace *study,
                             const ebb_planner_config *request, ebb_comparison *comparison,
                             ebb_error *err);

static inline const ebb_rank_member *ebb_worst_member(const ebb_rank_set *job) {
    return job->members.count > 1 ? &job->members.at[job->groups.at->leader] : NULL;
}

#endif
