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

static const ebb_rank_member *leader_of(const ebb_rank_set *set, size_t group) {
    return &set->members.at[set->groups.at[group].leader];
}

static void swap_groups(ebb_rank_set *set, size_t a, size_t b) {
    ebb_rank_group first = set->groups.at[a];
    set->groups.at[a] = set->groups.at[b];
    set->groups.at[b] = first;
    EBB_EACH (member, set->members)
        member->group = member->group == a ? b : member->group == b ? a : member->group;
}

/* Merges one group into another. The last group takes over the freed index. */
static void merge_group(ebb_rank_set *set, size_t group, size_t into) {
    EBB_EACH (member, set->members)
        member->group = member->group == group ? into : member->group;
    ebb_analyzed_trace_free(&set->groups.at[group].analyzed);
    swap_groups(set, group, set->groups.count - 1);
    set->groups.count--;
}

/* Only a recording's plan can be run, so for other traces planning the worst rank is enough. */
static bool can_lead(const ebb_rank_set *set, size_t group, size_t other) {
    return !is_worse(leader_of(set, other), leader_of(set, group)) &&
           (!ebb_is_recording(set->source) ||
            ebb_can_reuse_plan(&set->groups.at[group].analyzed, &set->groups.at[other].analyzed));
}

static void merge_last_group(ebb_rank_set *set) {
    size_t fresh = set->groups.count - 1, leader = set->groups.at[fresh].leader;
    for (size_t group = 0; group < fresh; group++)
        if (can_lead(set, group, fresh))
            return merge_group(set, fresh, group);
    for (size_t group = fresh; group-- > 0;)
        if (can_lead(set, set->members.at[leader].group, group))
            merge_group(set, group, set->members.at[leader].group);
}

/* Processes in one file may all have inherited the same rank from their parent. */
static ebb_status check_new_member(ebb_rank_set *set, const ebb_trace *trace, ebb_error *err) {
    const ebb_rank *rank = &trace->origin.rank;
    set->unique_ranks = rank->known && (set->unique_ranks || !set->members.count);
    set->identifiable = set->identifiable || !set->members.count;
    EBB_EACH (member, set->members) {
        bool same_process = trace->gpu.others && member->pid == trace->origin.pid &&
                            member->gpu != trace->gpu.ordinal &&
                            strcmp(member->title, trace->title) == 0;
        set->identifiable &= same_process;
        if (same_process)
            continue;
        if (trace->origin.source != set->source)
            return ebb_fail(err, EBB_BAD_INPUT,
                            "%s and %s are different kinds of trace; give the files of one job",
                            member->title, trace->title);
        if (rank->known && member->rank.known && rank->count != member->rank.count)
            return ebb_fail(err, EBB_BAD_INPUT,
                            "%s and %s have different world sizes; give the files of one job",
                            member->title, trace->title);
        if (!rank->known || !member->rank.known || rank->number != member->rank.number)
            continue;
        if (rank->count > 1 && strcmp(member->title, trace->title) != 0)
            return ebb_fail(err, EBB_BAD_INPUT,
                            "%s and %s both hold rank %" PRIu32 "; give the files of one job",
                            member->title, trace->title, rank->number);
        set->unique_ranks = false;
    }
    set->source = trace->origin.source;
    set->multi_gpu |= trace->gpu.others != 0;
    return EBB_OK;
}

ebb_status ebb_rank_set_add(ebb_rank_set *set, ebb_trace *trace, ebb_error *err) {
    ebb_status status = check_new_member(set, trace, err);
    if (status != EBB_OK) {
        ebb_trace_free(trace);
        return status;
    }
    ebb_rank_group group = {set->members.count, .analyzed.trace = *trace};
    ebb_analyzed_trace_init(&group.analyzed);
    EBB_PUSH(set->members,
             {trace->origin.rank, trace->origin.pid, ebb_format("%s", trace->title),
              trace->peak_load_bytes, group.analyzed.steps.count,
              ebb_is_timed(trace) ? group.analyzed.steps.step_ns : -1,
              ebb_last_oom(&trace->history) || ebb_trace_ends_in_failure(trace), set->groups.count,
              trace->gpu.others ? trace->gpu.ordinal : EBB_NONE, trace->gpu.others + 1});
    EBB_PUSH(set->groups, group);
    *trace = (ebb_trace){0};
    merge_last_group(set);
    return EBB_OK;
}

static void sort_members(ebb_rank_set *set) {
    ebb_rank_member *leaders = EBB_NEW(ebb_rank_member, set->groups.count);
    for (size_t group = 0; group < set->groups.count; group++)
        leaders[group] = *leader_of(set, group);
    EBB_SORT(set->members, by_rank);
    for (size_t i = 0; i < set->members.count; i++)
        if (by_rank(&set->members.at[i], &leaders[set->members.at[i].group]) == 0)
            set->groups.at[set->members.at[i].group].leader = i;
    free(leaders);
}

static bool has_steps(const ebb_rank_set *set, size_t group) {
    return set->groups.at[group].analyzed.steps.kind != EBB_STEPS_NONE;
}

void ebb_rank_set_finish(ebb_rank_set *set, ebb_trace *worst) {
    for (size_t group = 1; group < set->groups.count; group++)
        if (is_worse(leader_of(set, group), leader_of(set, 0)))
            swap_groups(set, 0, group);
    set->identifiable |= set->unique_ranks;
    set->needs_rank_numbers = !set->identifiable && set->groups.count > 1;
    /* A rank that died before its first step is better served by the worst rank's plan. */
    for (size_t group = set->groups.count; group-- > 1;)
        if (!set->identifiable || (has_steps(set, 0) && !has_steps(set, group)))
            merge_group(set, group, 0);
    if (set->identifiable)
        sort_members(set);
    ebb_analyzed_trace *analyzed = &set->groups.at->analyzed;
    *worst = analyzed->trace;
    worst->sibling_count = set->members.count > 1 ? 0 : worst->sibling_count;
    analyzed->trace = (ebb_trace){0};
    ebb_analyzed_trace_free(analyzed);
    *analyzed = (ebb_analyzed_trace){0};
}

void ebb_rank_set_free(ebb_rank_set *set) {
    EBB_EACH (member, set->members)
        free(member->title);
    EBB_EACH (group, set->groups) {
        ebb_comparison_free(&group->comparison);
        ebb_analyzed_trace_free(&group->analyzed);
    }
    free(set->members.at);
    free(set->groups.at);
    *set = (ebb_rank_set){0};
}

/* The launcher's count is preferred: it includes ranks that were not recorded, and containers on
 * different hosts may share a host name. */
uint32_t ebb_count_on_host(const ebb_rank_set *set, const ebb_rank_member *member) {
    uint64_t processes = 0, gpus = 0;
    EBB_EACH (other, set->members) {
        const ebb_rank_member *last = other == set->members.at ? NULL : other - 1;
        bool repeated = last && other->gpu != EBB_NONE && last->pid == other->pid &&
                        strcmp(last->title, other->title) == 0;
        if (!repeated && ebb_on_same_host(member, other)) {
            processes++;
            gpus += other->gpu_count;
        }
    }
    uint64_t ranks = member->rank.local_count ? member->rank.local_count : processes;
    return (uint32_t)(gpus * ranks / EBB_MAX(processes, 1));
}

static uint32_t count_local(const ebb_rank_set *set, const ebb_trace *worst) {
    if (!set->members.count)
        return EBB_MAX(worst->origin.rank.local_count, 1) * (worst->gpu.others + 1);
    uint32_t most = 1;
    EBB_EACH (member, set->members)
        most = EBB_MAX(most, ebb_count_on_host(set, member));
    return most;
}

/* Collectives keep the ranks synchronised, so they all copy at the same time. */
void ebb_rank_set_divide_host(ebb_rank_set *set, const ebb_trace *worst,
                              ebb_planner_config *config) {
    if (set->local_count)
        return;
    set->multi_gpu |= worst->gpu.others != 0;
    uint32_t local_count = count_local(set, worst);
    set->local_count = EBB_MAX(local_count, EBB_MAX(set->link_count, 1));
    set->link_count = set->link_count ? set->link_count : set->local_count;
    ebb_share_link(&config->link, set->link_count);
    config->host_budget_bytes /= config->host_budget_bytes == UINT64_MAX ? 1 : set->local_count;
}

/* The lowest budget that it could meet, or 0 if it meets the one given. */
static uint64_t unmet_bytes(const ebb_comparison *comparison) {
    const ebb_strategy_result *nearest =
        comparison->winner ? NULL : ebb_smallest_result(comparison);
    return nearest ? nearest->plan.footprint_bytes : 0;
}

/* For blocks whose sizes vary, a region of their own and room to grow save remapping, but cost
 * memory. If nothing fits, they get ordinary slots, and go to the heap when they outgrow those.
 * The limit sets a search's work, so each has a fixed part of it, and not what the clock leaves. */
static ebb_status plan_rank(ebb_analyzed_trace *analyzed, const ebb_planner_config *config,
                            ebb_comparison *comparison, ebb_error *err) {
    bool has_fallback = false;
    EBB_EACH (block, analyzed->cycle.blocks)
        has_fallback |= block->size_varies;
    ebb_planner_config share = *config;
    share.time_limit_ns -= has_fallback ? config->time_limit_ns / 4 : 0;
    EBB_TRY(ebb_compare_strategies(analyzed, &share, comparison, err));
    if (!has_fallback || comparison->winner)
        return EBB_OK;
    EBB_EACH (block, analyzed->cycle.blocks)
        block->size_varies = false;
    ebb_comparison_free(comparison);
    share.time_limit_ns = config->time_limit_ns - share.time_limit_ns;
    return ebb_compare_strategies(analyzed, &share, comparison, err);
}

static ebb_status compare_group(ebb_rank_group *group, const ebb_analyzed_trace *worst,
                                ebb_planner_config config, ebb_error *err) {
    config.winner_only = true;
    if (group->analyzed.swap_scanned != worst->swap_scanned) {
        ebb_analyzed_trace repeated = {group->analyzed.trace, .swap_scanned = worst->swap_scanned};
        group->analyzed.trace = (ebb_trace){0};
        ebb_analyzed_trace_free(&group->analyzed);
        group->analyzed = repeated;
        ebb_analyzed_trace_init(&group->analyzed);
    }
    return plan_rank(&group->analyzed, &config, &group->comparison, err);
}

ebb_status ebb_rank_set_plan(ebb_rank_set *set, ebb_analyzed_trace *analyzed,
                             const ebb_planner_config *config, ebb_comparison *comparison,
                             ebb_error *err) {
    if (set->groups.count < 2 || config->budget_count > 1)
        return plan_rank(analyzed, config, comparison, err);
    ebb_planner_config share = *config;
    share.time_limit_ns /= (int64_t)set->groups.count;
    EBB_TRY(plan_rank(analyzed, &share, comparison, err));
    if (!ebb_smallest_result(comparison)) /* only baselines were asked for */
        return EBB_OK;
    size_t worst = 0;
    for (size_t i = 1; i < set->groups.count; i++) {
        ebb_rank_group *group = &set->groups.at[i];
        EBB_TRY(compare_group(group, analyzed, share, err));
        comparison->timed_out |= group->comparison.timed_out;
        if (unmet_bytes(&group->comparison) >
            unmet_bytes(worst ? &set->groups.at[worst].comparison : comparison))
            worst = i;
    }
    if (!worst)
        return EBB_OK;
    ebb_comparison_free(comparison); /* plans point into the traces, which are swapped below */
    ebb_comparison_free(&set->groups.at[worst].comparison);
    set->groups.at->analyzed = *analyzed;
    swap_groups(set, 0, worst);
    *analyzed = set->groups.at->analyzed;
    set->groups.at->analyzed = (ebb_analyzed_trace){0};
    EBB_TRY(compare_group(&set->groups.at[worst], analyzed, share, err));
    return plan_rank(analyzed, &share, comparison, err);
}
