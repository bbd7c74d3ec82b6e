#include "tool/report/ranks.h"

#include "tool/report/output/csv_and_json.h"

#include <inttypes.h>
#include <string.h>

static bool shares_a_file(const ebb_rank_set *job, const ebb_rank_member *member) {
    EBB_EACH (other, job->members)
        if (other->pid != member->pid && strcmp(other->title, member->title) == 0)
            return true;
    return false;
}

static const char *members_word(const ebb_rank_set *job) {
    return job->multi_gpu ? "GPUs" : "ranks";
}

static char *process_name(const ebb_rank_set *job, const ebb_rank_member *member) {
    if (job->unique_ranks)
        return ebb_format("rank %" PRIu32, member->rank.number);
    return shares_a_file(job, member) ? ebb_format("process %" PRId64, member->pid)
                                      : ebb_format("%s", member->title);
}

char *ebb_rank_member_name(const ebb_rank_set *job, const ebb_rank_member *member) {
    if (member->gpu == EBB_NONE)
        return process_name(job, member);
    if (job->identifiable && !job->unique_ranks)
        return ebb_format("GPU %" PRIu32, member->gpu);
    char *process = process_name(job, member);
    char *name = ebb_format("GPU %" PRIu32 " of %s", member->gpu, process);
    free(process);
    return name;
}

char *ebb_worst_rank_name(const ebb_rank_set *job) {
    return ebb_worst_member(job) ? ebb_rank_member_name(job, ebb_worst_member(job)) : NULL;
}

static ebb_cell gpu_cell(const ebb_rank_member *member, bool known) {
    return ebb_optional_cell(known && member->gpu != EBB_NONE ? (int64_t)member->gpu : -1);
}

static const ebb_plan *plan_of(const ebb_rank_set *job, const ebb_comparison *comparison,
                               size_t group) {
    comparison = group ? &job->groups.at[group].comparison : comparison;
    return comparison && comparison->winner ? &comparison->winner->plan : NULL;
}

/* A rank that was not recorded follows the worst rank's plan. -1 if some rank has none. */
static int64_t most_host_bytes(const ebb_rank_set *job, const ebb_comparison *comparison) {
    const ebb_plan *first = plan_of(job, comparison, 0);
    uint64_t most_bytes =
        first && job->members.count < 2 ? job->local_count * first->host_bytes : 0;
    EBB_EACH (member, job->members) {
        uint64_t bytes = 0;
        uint32_t count = 0;
        EBB_EACH (other, job->members) {
            const ebb_plan *plan = plan_of(job, comparison, other->group);
            if (!plan || !first)
                return -1;
            if (ebb_on_same_host(member, other)) {
                bytes += plan->host_bytes;
                count++;
            }
        }
        uint32_t local_count = ebb_count_on_host(job, member);
        bytes = local_count < count ? bytes / count * local_count
                                    : bytes + (local_count - count) * first->host_bytes;
        most_bytes = EBB_MAX(most_bytes, bytes);
    }
    return first ? (int64_t)most_bytes : -1;
}

static void add_table(const ebb_rank_set *job, const ebb_comparison *comparison,
                      ebb_table_list *tables) {
    static const ebb_column columns[] = {
        {"rank", "rank", EBB_CELL_COUNT},
        {"device", "GPU", EBB_CELL_COUNT},
        {"file", "file", EBB_CELL_PATH},
        {"host", "host", EBB_CELL_TEXT},
        {"pid", "pid", EBB_CELL_COUNT},
        {"steps", "steps", EBB_CELL_COUNT},
        {"step_ns", "recorded step", EBB_CELL_NS},
        {"peak_load_bytes", "peak load", EBB_CELL_BYTES},
        {"plan_of_rank", "plan of", EBB_CELL_COUNT},
        {"plan_of_device", "plan of GPU", EBB_CELL_COUNT},
        {"footprint_bytes", "footprint", EBB_CELL_BYTES},
        {"stall_ns", "stalls", EBB_CELL_NS},
        {"recompute_ns", "recompute", EBB_CELL_NS},
    };
    ebb_table *table = EBB_ADD_TABLE(tables, "ranks", job->multi_gpu ? "GPUs" : "Ranks", columns);
    EBB_EACH (m, job->members) {
        const ebb_plan *plan = plan_of(job, comparison, m->group);
        const ebb_rank_member *leader = &job->members.at[job->groups.at[m->group].leader];
        plan = ebb_is_recording(job->source) || m == leader ? plan : NULL;
        EBB_ADD_ROW(
            table, ebb_optional_cell(job->unique_ranks ? (int64_t)m->rank.number : -1),
            gpu_cell(m, true), EBB_TEXT_CELL(m->title),
            EBB_TEXT_CELL(m->rank.host[0] ? m->rank.host : NULL),
            ebb_optional_cell(m->pid ? m->pid : -1), EBB_NUMBER_CELL(m->step_count),
            ebb_optional_cell(m->step_ns), EBB_NUMBER_CELL(m->peak_load_bytes),
            ebb_optional_cell(plan && job->unique_ranks ? (int64_t)leader->rank.number : -1),
            gpu_cell(leader, plan), ebb_optional_cell(plan ? (int64_t)plan->footprint_bytes : -1),
            ebb_optional_cell(plan ? plan->stall_ns : -1),
            ebb_optional_cell(plan && plan->rebuilds ? ebb_recompute_ns(plan) : -1));
    }
    table->marked_row = job->groups.at->leader + 1;
}

static void add_worst(const ebb_rank_set *job, ebb_lines *verdict) {
    const ebb_rank_member *worst = ebb_worst_member(job);
    uint64_t least_bytes = UINT64_MAX, most_bytes = 0;
    EBB_EACH (member, job->members) {
        least_bytes = EBB_MIN(least_bytes, member->peak_load_bytes);
        most_bytes = EBB_MAX(most_bytes, member->peak_load_bytes);
    }
    ebb_text peak = ebb_size_text(worst->peak_load_bytes);
    char *name = ebb_worst_rank_name(job), *why;
    if (worst->out_of_memory)
        why = ebb_format("it ran out of memory");
    else if (worst->peak_load_bytes < most_bytes)
        why = ebb_format("it is furthest from fitting");
    else if (least_bytes == most_bytes)
        why = ebb_format("all have a peak load of %s", peak.text);
    else
        why = ebb_format("its peak load is %s, and the lowest is %s", peak.text,
                         ebb_size_text(least_bytes).text);
    ebb_add_line(verdict, "These figures are for %s, the worst of %zu %s: %s.", name,
                 job->members.count, members_word(job), why);
    free(why);
    free(name);
}

static void add_sharing(const ebb_rank_set *job, const ebb_comparison *comparison,
                        ebb_lines *notes) {
    const ebb_strategy_result *nearest = comparison->winner;
    nearest = nearest ? nearest : ebb_smallest_result(comparison);
    int64_t host_bytes = most_host_bytes(job, comparison);
    if (job->link_count > 1 && nearest && nearest->plan.swaps.count)
        ebb_add_line(notes,
                     "%" PRIu32 " %s are assumed to share the link, so the bandwidth shown is one "
                     "%s's share; use --link-ranks 1 if each has its own.",
                     job->link_count, members_word(job), job->multi_gpu ? "GPU" : "rank");
    if (job->local_count > 1 && host_bytes > 0)
        ebb_add_line(notes, "together, the %" PRIu32 " %s of a host offload up to %s at a time.",
                     job->local_count, members_word(job), ebb_size_text((uint64_t)host_bytes).text);
}

/* Needs numbered ranks, which are sorted. */
static size_t count_ranks(const ebb_rank_set *job) {
    size_t count = 0;
    EBB_EACH (member, job->members)
        count += member == job->members.at || member->rank.number != member[-1].rank.number;
    return count;
}

void ebb_add_ranks_section(const ebb_rank_set *job, const ebb_comparison *comparison,
                           ebb_document *document) {
    if (job && comparison)
        add_sharing(job, comparison, &document->notes);
    if (!job || !ebb_worst_member(job))
        return;
    add_worst(job, &document->verdict);
    add_table(job, comparison, &document->tables);
    if (job->needs_rank_numbers && comparison)
        ebb_add_line(&document->notes,
                     "the processes' steps differ, and no launcher numbered them, so all get the "
                     "worst one's plan; set RANK for each, and each gets its own.");
    if (job->unique_ranks && count_ranks(job) < job->members.at->rank.count)
        ebb_add_line(&document->notes, "the job had %" PRIu32 " ranks%s.",
                     job->members.at->rank.count,
                     comparison ? "; those that were not recorded get the worst rank's plan" : "");
}

void ebb_ranks_json(const ebb_rank_set *job, const ebb_comparison *comparison, yajl_gen json) {
    const ebb_rank_member *worst = job ? ebb_worst_member(job) : NULL;
    ebb_json_number(json, "worst_rank",
                    worst && job->unique_ranks ? (int64_t)worst->rank.number : -1);
    if (!worst && (!job || job->local_count < 2)) {
        ebb_json_text(json, "job", NULL);
        return;
    }
    ebb_table_list tables = {0};
    char *name = worst ? ebb_worst_rank_name(job) : NULL;
    ebb_json_object(json, "job");
    ebb_json_text(json, "worst", name);
    ebb_json_number(json, "worst_device",
                    worst && worst->gpu != EBB_NONE ? (int64_t)worst->gpu : -1);
    ebb_json_number(json, "local_ranks", comparison ? (int64_t)job->local_count : -1);
    ebb_json_number(json, "link_ranks", comparison ? (int64_t)job->link_count : -1);
    ebb_json_number(json, "host_bytes", most_host_bytes(job, comparison));
    ebb_json_array(json, "ranks");
    if (worst) {
        add_table(job, comparison, &tables);
        ebb_table_json(tables.at, json);
    }
    yajl_gen_array_close(json);
    yajl_gen_map_close(json);
    ebb_table_list_free(&tables);
    free(name);
}
