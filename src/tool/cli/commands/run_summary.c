#include "tool/cli/commands/run_summary.h"

#include "base/numbers.h"
#include "base/shm_slots.h"

#include <string.h>

static int worst_first(const ebb_run_stats *a, const ebb_run_stats *b) {
    EBB_ORDER_BY(b->steps_off_plan, a->steps_off_plan);
    EBB_ORDER_BY(b->peak_bytes, a->peak_bytes);
    EBB_ORDER_BY(a->rank.number, b->rank.number);
    return EBB_COMPARE(a->gpu, b->gpu);
}

static int busiest_first(const void *left, const void *right) {
    const ebb_run_stats *a = left, *b = right;
    EBB_ORDER_BY(b->on_device, a->on_device);
    EBB_ORDER_BY(b->steps_on_plan + b->steps_off_plan, a->steps_on_plan + a->steps_off_plan);
    return EBB_COMPARE(ebb_run_stats_allocations(b), ebb_run_stats_allocations(a));
}

static int by_rank(const void *left, const void *right) {
    const ebb_run_stats *a = left, *b = right;
    return EBB_COMPARE(a->rank.number, b->rank.number);
}

static int by_gpu(const void *left, const void *right) {
    return EBB_COMPARE(((const ebb_run_stats *)left)->gpu, ((const ebb_run_stats *)right)->gpu);
}

#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

ebb_run_summary ebb_run_summary_read(int stats_fd) {
    ebb_run_summary all = {0};
    ebb_run_stats s;
    for (size_t i = 0; ebb_shm_slots_read(stats_fd, i, &s, sizeof s); i++) {
        if (!ebb_run_stats_allocations(&s) && !s.failure.request_bytes)
            continue;
        TERMINATE(s.fault);
        TERMINATE(s.reason);
        for (size_t step = 0; step < EBB_LISTED_STEPS; step++)
            TERMINATE(s.off_plan_reasons[step]);
        TERMINATE(s.ban_reason);
        TERMINATE(s.no_plan);
        TERMINATE(s.failure.op);
        TERMINATE(s.rank.host);
        TERMINATE(s.file);
        EBB_PUSH(all, s);
    }
    EBB_SORT(all, busiest_first);
    return all;
}

ebb_run_summary ebb_run_summary_for_file(const ebb_run_summary *all, size_t index) {
    ebb_run_summary same = {0};
    for (size_t i = 0; i < all->count; i++) {
        if (strcmp(all->at[i].file, all->at[index].file) != 0)
            continue;
        if (i < index)
            break;
        EBB_PUSH(same, all->at[i]);
    }
    return same;
}

/* The entries for the GPUs of the same process as `one`, by ordinal. */
static ebb_run_summary gpus_of_process(const ebb_run_summary *all, const ebb_run_stats *one) {
    ebb_run_summary gpus = {0};
    EBB_EACH (s, *all)
        if (s->pid == one->pid && s->on_device && one->on_device)
            EBB_PUSH(gpus, *s);
    EBB_SORT(gpus, by_gpu);
    return gpus;
}

ebb_run_stats ebb_worst_stats_of_process(const ebb_run_summary *all, const ebb_run_stats *one) {
    ebb_run_summary gpus = gpus_of_process(all, one);
    ebb_run_stats worst = gpus.count ? *ebb_worst_stats(&gpus) : *one;
    free(gpus.at);
    return worst;
}

uint64_t ebb_most_steps_on_a_gpu(const ebb_run_summary *all, const ebb_run_stats *one) {
    ebb_run_summary gpus = gpus_of_process(all, one);
    uint64_t most = 0;
    EBB_EACH (s, gpus)
        most = EBB_MAX(most, s->steps_on_plan);
    free(gpus.at);
    return most;
}

size_t ebb_count_processes(const ebb_run_summary *all, bool on_device) {
    size_t count = 0;
    EBB_EACH (s, *all) {
        bool first = !s->on_device == !on_device;
        for (const ebb_run_stats *other = all->at; first && other < s; other++)
            first = other->pid != s->pid || other->on_device != s->on_device;
        count += first;
    }
    return count;
}

/* Ranks of another world size are skipped: a process that starts ranks may itself be a task of an
 * outer launcher. */
ebb_run_summary ebb_run_summary_by_rank(const ebb_run_summary *all) {
    ebb_run_summary ranks = {0};
    EBB_EACH (s, *all) {
        bool wanted = s->rank.known && s->rank.count == all->at->rank.count &&
                      s->on_device == all->at->on_device;
        EBB_EACH (other, ranks)
            wanted &= other->rank.number != s->rank.number;
        if (wanted)
            EBB_PUSH(ranks, ebb_worst_stats_of_process(all, s));
    }
    EBB_SORT(ranks, by_rank);
    return ranks;
}

const ebb_run_stats *ebb_worst_stats(const ebb_run_summary *entries) {
    const ebb_run_stats *worst = NULL;
    EBB_EACH (s, *entries)
        worst = !worst || worst_first(s, worst) < 0 ? s : worst;
    return worst;
}

const ebb_run_stats *ebb_worst_failure(const ebb_run_summary *all) {
    const ebb_run_stats *worst = NULL;
    EBB_EACH (s, *all) {
        int ends =
            ebb_run_stats_ends_in_failure(s) - (worst && ebb_run_stats_ends_in_failure(worst));
        if (ends > 0 || (!ends && s->failure.need_bytes > (worst ? worst->failure.need_bytes : 0)))
            worst = s;
    }
    return worst;
}

static void put_failure(const ebb_run_stats *s, yajl_gen json) {
    if (!s) {
        ebb_json_text(json, "out_of_memory", NULL);
        return;
    }
    ebb_json_object(json, "out_of_memory");
    ebb_json_text(json, "op", s->failure.op[0] ? s->failure.op : NULL);
    ebb_json_number(json, "step", s->steps_at_failure);
    ebb_json_number(json, "request_bytes", s->failure.request_bytes);
    ebb_json_number(json, "need_bytes", s->failure.need_bytes);
    ebb_json_number(json, "suggested_budget_bytes", s->failure.suggested_bytes);
    yajl_gen_map_close(json);
}

static void put_figures(const ebb_run_stats *s, yajl_gen json) {
    int64_t steps = (int64_t)s->steps_on_plan;
    ebb_json_number(json, "device", s->on_device ? s->gpu : -1);
    ebb_json_number(json, "steps_on_plan", steps);
    ebb_json_number(json, "steps_off_plan", s->steps_off_plan);
    ebb_json_text(json, "off_plan_because", s->reason[0] ? s->reason : NULL);
    ebb_json_number(json, "moved_bytes", s->swapped_bytes + s->paged_bytes);
    ebb_json_number(json, "recomputed_bytes", s->recomputed_bytes);
    ebb_json_number(json, "peak_bytes", s->peak_bytes);
    ebb_json_number(json, "predicted_bytes", s->predicted_bytes ? (int64_t)s->predicted_bytes : -1);
    ebb_json_number(json, "step_ns", steps ? s->on_plan_ns / steps : -1);
    ebb_json_number(json, "stall_ns", steps ? s->stall_ns / steps : -1);
    ebb_step_time median = ebb_median_step(&s->times);
    ebb_json_number(json, "median_step_ns", steps ? median.step_ns : -1);
    ebb_json_number(json, "median_stall_ns", steps ? median.stall_ns : -1);
    ebb_json_number(json, "first_step_ns", steps ? s->times.first.step_ns : -1);
    ebb_json_number(json, "joining_ns", s->times.attach_ns);
}

static void put_details(const ebb_run_stats *s, yajl_gen json) {
    ebb_json_number(json, "paged_bytes", s->paged_bytes);
    ebb_json_number(json, "paged_ahead_bytes", s->paged_ahead_bytes);
    ebb_json_number(json, "plans_made", s->plans);
    ebb_json_number(json, "host_bytes", s->on_device ? (int64_t)s->host_bytes : -1);
    ebb_json_number(json, "outside_bytes", s->on_device ? (int64_t)s->outside_bytes : -1);
}

static void put_ranks(const ebb_run_summary *all, yajl_gen json) {
    ebb_run_summary ranks = ebb_run_summary_by_rank(all);
    ebb_json_number(json, "worst_rank",
                    ranks.count ? (int64_t)ebb_worst_stats(&ranks)->rank.number : -1);
    ebb_json_array(json, "ranks");
    EBB_EACH (s, ranks) {
        ebb_json_object(json, NULL);
        ebb_json_number(json, "rank", s->rank.number);
        ebb_json_text(json, "host", s->rank.host);
        ebb_json_number(json, "pid", s->pid);
        put_figures(s, json);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
    free(ranks.at);
}

static void put_gpus(const ebb_run_summary *all, const ebb_run_stats *chosen, yajl_gen json) {
    ebb_run_summary gpus = gpus_of_process(all, chosen);
    ebb_json_array(json, "devices");
    EBB_EACH (s, gpus) {
        ebb_json_object(json, NULL);
        put_figures(s, json);
        put_details(s, json);
        yajl_gen_map_close(json);
    }
    yajl_gen_array_close(json);
    free(gpus.at);
}

void ebb_run_summary_json(const ebb_run_summary *all, const ebb_run_stats *s, yajl_gen json) {
    put_figures(s, json);
    put_details(s, json);
    ebb_json_array(json, "off_plan_steps");
    for (uint64_t i = 0; i < EBB_MIN(s->steps_off_plan, EBB_LISTED_STEPS); i++)
        ebb_json_number(json, NULL, s->off_plan_steps[i]);
    yajl_gen_array_close(json);
    ebb_json_array(json, "off_plan_reasons");
    for (uint64_t i = 0; i < EBB_MIN(s->steps_off_plan, EBB_LISTED_STEPS); i++)
        ebb_json_text(json, NULL, s->off_plan_reasons[i][0] ? s->off_plan_reasons[i] : NULL);
    yajl_gen_array_close(json);
    ebb_json_number(json, "allocations_on_plan", s->allocations_on_plan);
    ebb_json_number(json, "allocations_off_plan", s->allocations_off_plan);
    ebb_json_number(json, "warm_up_steps", EBB_MIN(s->warm_up_steps, s->steps_off_plan));
    ebb_json_number(json, "joins", s->attaches);
    ebb_json_number(json, "predicted_step_ns", s->predicted_bytes ? s->predicted_step_ns : -1);
    ebb_json_number(json, "planning_ns", s->planning_ns);
    ebb_json_number(json, "banned_ops", s->banned_ops);
    ebb_json_text(json, "banned_because", s->banned_ops ? s->ban_reason : NULL);
    ebb_json_text(json, "no_plan_because", s->no_plan[0] ? s->no_plan : NULL);
    ebb_json_number(json, "stale_hits", s->on_device ? (int64_t)s->stale_hits : -1);
    ebb_json_text(json, "fault", s->fault[0] ? s->fault : NULL);
    put_failure(ebb_worst_failure(all), json);
    put_gpus(all, s, json);
    put_ranks(all, json);
}

void ebb_run_summary_print(const ebb_run_summary *all, const ebb_run_stats *chosen, bool quiet) {
    ebb_run_summary gpus = gpus_of_process(all, chosen);
    if (gpus.count < 2)
        ebb_run_stats_print(chosen, quiet);
    for (size_t i = 0; gpus.count > 1 && i < gpus.count; i++)
        ebb_run_stats_print_gpu(&gpus.at[i], quiet);
    free(gpus.at);
}
