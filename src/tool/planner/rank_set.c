#include "tool/planner/rank_set.h"

#include "tool/planner/plan_reuse.h"

#include <inttypes.h>
#include <string.h>

static int by_rank(const void *left, const void *right) {
    const ebb_rank_member *a = left, *b = right;
    EBB_ORDER_BY(a->rank.number, b->rank.number);
    return EBB_COMPARE(a->gpu, b->gpu);
}

static bool is_worse(const ebb_rank_member *a, const ebb_rank_member *b) {
    if (a->out_of_memory != b->out_of_memory)
        return a->out_of_memory;
    if (a->peak_load_bytes != b->peak_load_bytes)
        return a->peak_load_bytes > b->peak_load_bytes;
    return by_rank(a, b) < 0;
}

static const ebb_rank_member *leader_of(const ebb_rank_set *job, size_t group) {
    return &job->members.at[job->groups.at[group].leader];
}

static void swap_groups(ebb_rank_set *job, size_t a, size_t b) {
    ebb_rank_group first = job->groups.at[a];
    job->groups.at[a] = job->groups.at[b];
    job->groups.at[b] = first;
    EBB_EACH (member, job->members)
        member->group = member->group == a ? b : member->group == b ? a : member->group;
}

/* The last group takes its number. */
static void dissolve(ebb_rank_set *job, size_t group, size_t into) {
    EBB_EACH (member, job->members)
        member->group = member->group == group ? into : member->group;
    ebb_analyzed_trace_free(&job->groups.at[group].analyzed);
    swap_groups(job, group, job->groups.count - 1);
    job->groups.count--;
}

/* Only a recording's plan can be run, so of other traces the worst is enough. */
static bool can_lead(const ebb_rank_set *job, size_t group, size_t other) {
    return !is_worse(leader_of(job, other), leader_of(job, group)) &&
           (!ebb_is_recording(job->source) ||
            ebb_can_reuse_plan(&job->groups.at[group].analyzed, &job->groups.at[other].analyzed));
}

static void merge_last_group(ebb_rank_set *job) {
    size_t fresh = job->groups.count - 1, leader = job->groups.at[fresh].leader;
    for (size_t group = 0; group < fresh; group++)
        if (can_lead(job, group, fresh))
            return dissolve(job, fresh, group);
    for (size_t group = fresh; group-- > 0;)
        if (can_lead(job, job->members.at[leader].group, group))
            dissolve(job, group, job->members.at[leader].group);
}

/* Processes of one file may have inherited one rank from what started them. */
static ebb_status check_newcomer(ebb_rank_set *job, const ebb_trace *trace, ebb_error *err) {
    const ebb_rank *rank = &trace->origin.rank;
    job->unique_ranks = rank->known && (job->unique_ranks || !job->members.count);
    job->identifiable = job->identifiable || !job->members.count;
    EBB_EACH (member, job->members) {
        bool beside = trace->gpu.others && member->pid == trace->origin.pid &&
                      member->gpu != trace->gpu.ordinal && strcmp(member->title, trace->title) == 0;
        job->identifiable &= beside;
        if (beside)
            continue;
        if (trace->origin.source != job->source)
            return ebb_fail(err, EBB_BAD_INPUT,
                            "%s and %s are different kinds of trace, so not ranks of one job",
                            member->title, trace->title);
        if (rank->known && member->rank.known && rank->count != member->rank.count)
            return ebb_fail(err, EBB_BAD_INPUT,
                            "%s and %s are of jobs with different numbers of ranks", member->title,
                            trace->title);
        if (!rank->known || !member->rank.known || rank->number != member->rank.number)
            continue;
        if (rank->count > 1 && strcmp(member->title, trace->title) != 0)
            return ebb_fail(err, EBB_BAD_INPUT,
                            "%s and %s both hold rank %" PRIu32 "; give the files of one job",
                            member->title, trace->title, rank->number);
        job->unique_ranks = false;
    }
    job->source = trace->origin.source;
    job->multi_gpu |= trace->gpu.others != 0;
    return EBB_OK;
}

ebb_status ebb_rank_set_add(ebb_rank_set *job, ebb_trace *trace, ebb_error *err) {
    ebb_status status = check_newcomer(job, trace, err);
    if (status != EBB_OK) {
        ebb_trace_free(trace);
        return status;
    }
    ebb_rank_group group = {job->members.count, .analyzed.trace = *trace};
    ebb_analyzed_trace_init(&group.analyzed);
    EBB_PUSH(job->members,
             {trace->origin.rank, trace->origin.pid, ebb_format("%s", trace->title),
              trace->peak_load_bytes, group.analyzed.steps.count,
              ebb_is_timed(trace) ? group.analyzed.steps.step_ns : -1,
              ebb_last_oom(&trace->history) != NULL, job->groups.count,
              trace->gpu.others ? trace->gpu.ordinal : EBB_NONE, trace->gpu.others + 1});
    EBB_PUSH(job->groups, group);
    *trace = (ebb_trace){0};
    merge_last_group(job);
    return EBB_OK;
}

static void order_members(ebb_rank_set *job) {
    ebb_rank_member *leaders = EBB_NEW(ebb_rank_member, job->groups.count);
    for (size_t group = 0; group < job->groups.count; group++)
        leaders[group] = *leader_of(job, group);
    EBB_SORT(job->members, by_rank);
    for (size_t i = 0; i < job->members.count; i++)
        if (by_rank(&job->members.at[i], &leaders[job->members.at[i].group]) == 0)
            job->groups.at[job->members.at[i].group].leader = i;
    free(leaders);
}

static bool has_steps(const ebb_rank_set *job, size_t group) {
    return job->groups.at[group].analyzed.steps.kind != EBB_STEPS_NONE;
}

void ebb_rank_set_finish(ebb_rank_set *job, ebb_trace *worst) {
    for (size_t group = 1; group < job->groups.count; group++)
        if (is_worse(leader_of(job, group), leader_of(job, 0)))
            swap_groups(job, 0, group);
    job->identifiable |= job->unique_ranks;
    job->needs_rank_numbers = !job->identifiable && job->groups.count > 1;
    /* A rank that died before its steps began tells less of them than the worst rank does. */
    for (size_t group = job->groups.count; group-- > 1;)
        if (!job->identifiable || (has_steps(job, 0) && !has_steps(job, group)))
            dissolve(job, group, 0);
    if (job->identifiable)
        order_members(job);
    ebb_analyzed_trace *study = &job->groups.at->analyzed;
    *worst = study->trace;
    worst->sibling_count = job->members.count > 1 ? 0 : worst->sibling_count;
    study->trace = (ebb_trace){0};
    ebb_analyzed_trace_free(study);
    *study = (ebb_analyzed_trace){0};
}

void ebb_rank_set_free(ebb_rank_set *job) {
    EBB_EACH (member, job->members)
        free(member->title);
    EBB_EACH (group, job->groups) {
        ebb_comparison_free(&group->comparison);
        ebb_analyzed_trace_free(&group->analyzed);
    }
    free(job->members.at);
    free(job->groups.at);
    *job = (ebb_rank_set){0};
}

/* The launcher's count is best: it takes in the ranks that were not recorded, and containers on
 * different hosts may have one name. */
uint32_t ebb_count_on_host(const ebb_rank_set *job, const ebb_rank_member *member) {
    uint64_t processes = 0, gpus = 0;
    EBB_EACH (other, job->members) {
        const ebb_rank_member *last = other == job->members.at ? NULL : other - 1;
        bool again = last && other->gpu != EBB_NONE && last->pid == other->pid &&
                     strcmp(last->title, other->title) == 0;
        if (!again && ebb_on_same_host(member, other)) {
            processes++;
            gpus += other->gpu_count;
        }
    }
    uint64_t ranks = member->rank.local_count ? member->rank.local_count : processes;
    return (uint32_t)(gpus * ranks / EBB_MAX(processes, 1));
}

static uint32_t count_local(const ebb_rank_set *job, const ebb_trace *worst) {
    if (!job->members.count)
        return EBB_MAX(worst->origin.rank.local_count, 1) * (worst->gpu.others + 1);
    uint32_t most = 1;
    EBB_EACH (member, job->members)
        most = EBB_MAX(most, ebb_count_on_host(job, member));
    return most;
}

/* Collectives keep the ranks in step, so all of them copy at the same moments. */
void ebb_rank_set_divide_host(ebb_rank_set *job, const ebb_trace *worst,
                              ebb_planner_config *request) {
    if (job->local_count)
        return;
    job->multi_gpu |= worst->gpu.others != 0;
    uint32_t local_count = count_local(job, worst);
    job->local_count = EBB_MAX(local_count, EBB_MAX(job->link_count, 1));
    job->link_count = job->link_count ? job->link_count : job->local_count;
    ebb_share_link(&request->link, job->link_count);
    request->host_budget_bytes /= request->host_budget_bytes == UINT64_MAX ? 1 : job->local_count;
}

/* The lowest budget that it could meet, or 0 if it meets the one given. */
static uint64_t unmet_bytes(const ebb_comparison *comparison) {
    const ebb_strategy_result *nearest =
        comparison->winner ? NULL : ebb_smallest_result(comparison);
    return nearest ? nearest->plan.footprint_bytes : 0;
}

static ebb_status compare_group(ebb_rank_group *group, const ebb_analyzed_trace *worst,
                                ebb_planner_config request, ebb_error *err) {
    request.winner_only = true;
    if (group->analyzed.swap_scanned != worst->swap_scanned) {
        ebb_analyzed_trace again = {group->analyzed.trace, .swap_scanned = worst->swap_scanned};
        group->analyzed.trace = (ebb_trace){0};
        ebb_analyzed_trace_free(&group->analyzed);
        group->analyzed = again;
        ebb_analyzed_trace_init(&group->analyzed);
    }
    return ebb_compare_strategies(&group->analyzed, &request, &group->comparison, err);
}

ebb_status ebb_rank_set_plan(ebb_rank_set *job, ebb_analyzed_trace *study,
                             const ebb_planner_config *request, ebb_comparison *comparison,
                             ebb_error *err) {
    if (job->groups.count < 2 || request->budget_count > 1)
        return ebb_compare_strategies(study, request, comparison, err);
    ebb_planner_config share = *request;
    share.time_limit_ns /= (int64_t)job->groups.count;
    EBB_TRY(ebb_compare_strategies(study, &share, comparison, err));
    if (!ebb_smallest_result(comparison)) /* only baselines were asked for */
        return EBB_OK;
    size_t worst = 0;
    for (size_t i = 1; i < job->groups.count; i++) {
        ebb_rank_group *group = &job->groups.at[i];
        EBB_TRY(compare_group(group, study, share, err));
        comparison->timed_out |= group->comparison.timed_out;
        if (unmet_bytes(&group->comparison) >
            unmet_bytes(worst ? &job->groups.at[worst].comparison : comparison))
            worst = i;
    }
    if (!worst)
        return EBB_OK;
    ebb_comparison_free(comparison); /* plans point into their studies, which now change places */
    ebb_comparison_free(&job->groups.at[worst].comparison);
    job->groups.at->analyzed = *study;
    swap_groups(job, 0, worst);
    *study = job->groups.at->analyzed;
    job->groups.at->analyzed = (ebb_analyzed_trace){0};
    EBB_TRY(compare_group(&job->groups.at[worst], study, share, err));
    return ebb_compare_strategies(study, &share, comparison, err);
}
