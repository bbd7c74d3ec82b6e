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
    int64_t step_ns; /* -1 when unknown */
    bool ran_out;    /* of memory */
    size_t group;
    uint32_t gpu;       /* EBB_NONE unless its process has several */
    uint32_t gpu_count; /* of its process, read or not; at least 1 */
} ebb_member;

typedef struct {
    size_t leader; /* a member */
    ebb_study study;
    ebb_comparison comparison;
} ebb_group;

/* All zeros is empty, and stands for one process by itself. */
typedef struct {
    EBB_VEC(ebb_member) members;
    EBB_VEC(ebb_group) groups; /* once it is settled, the worst rank leads the first */
    ebb_source source;
    bool numbered; /* each process has a rank of its own */
    bool seated;   /* each member can find its plan: by that, or since there is one process */
    bool by_gpu;   /* some process has several GPUs */
    bool uneven;   /* some need a plan of their own, and could not find it */
    uint32_t local_count; /* the most ranks, or GPUs, on one host */
    uint32_t link_count;  /* those that share a link; 0 beforehand for all on the host */
} ebb_job;

/* Takes the trace, and leaves it empty whether or not this fails. */
ebb_status ebb_job_add(ebb_job *job, ebb_trace *trace, ebb_error *err);

/* Orders the members by rank, and hands over the trace of the worst: the first group's study and
 * comparison are the caller's to make. */
void ebb_job_settle(ebb_job *job, ebb_trace *worst);
void ebb_job_free(ebb_job *job);

static inline bool ebb_share_a_host(const ebb_member *a, const ebb_member *b) {
    return a == b || (a->rank.host[0] && strcmp(a->rank.host, b->rank.host) == 0);
}

/* The ranks on a member's host, itself included, each counted once for each of its GPUs. */
uint32_t ebb_count_beside(const ebb_job *job, const ebb_member *member);

/* Turns a host's link and host budget into one rank's, the first time that it is called. */
void ebb_job_share(ebb_job *job, const ebb_trace *worst, ebb_request *request);

/* As ebb_compare, and plans the other groups too. If one of those is further from fitting, its
 * leader is the worst rank, and `study` becomes its study. */
ebb_status ebb_job_compare(ebb_job *job, ebb_study *study, const ebb_request *request,
                           ebb_comparison *comparison, ebb_error *err);

static inline const ebb_member *ebb_worst_member(const ebb_job *job) {
    return job->members.count > 1 ? &job->members.at[job->groups.at->leader] : NULL;
}

#endif
