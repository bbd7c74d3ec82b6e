#include "protocol/run_stats.h"

#include "base/numbers.h"
#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>

enum { SETTLING_STEPS = 3 }; /* this many may run before a plan is attached */

#define PRINT(format, ...) ebb_log("%s" format, prefix, __VA_ARGS__)

static void print_other_memory(const ebb_run_stats *s, const char *prefix) {
    if (s->on_device)
        PRINT("outside the budget, %s was in use on the GPU; swapped blocks used %s of host memory",
              ebb_size_text(s->outside_bytes).text, ebb_size_text(s->host_bytes).text);
}

static void print_times(const ebb_run_stats *s, const char *prefix) {
    const ebb_step_times *times = &s->times;
    ebb_step_time median = ebb_median_step(times);
    PRINT("%s step on plan took %s (predicted %s%s), of which %s was swap stalls",
          times->count ? "the median" : "the first", ebb_duration_text(median.step_ns).text,
          ebb_duration_text(s->predicted_step_ns).text,
          times->lengths_vary ? " for the shortest" : "", ebb_duration_text(median.stall_ns).text);
    if (times->count)
        PRINT("the first step on plan took %s, and switching to the plan took %s",
              ebb_duration_text(times->first.step_ns).text,
              ebb_duration_text(times->attach_ns).text);
    if (times->check_ns)
        PRINT("checking the first steps' rebuilds against the originals took another %s",
              ebb_duration_text(times->check_ns).text);
}

static void print_bans(const ebb_run_stats *s, const char *prefix) {
    if (!s->banned_ops)
        return;
    PRINT("stopped replaying %" PRIu64 " kind%s of op, because %.*s", s->banned_ops,
          s->banned_ops > 1 ? "s" : "", (int)sizeof s->ban_reason, s->ban_reason);
    if (s->no_plan[0])
        PRINT("there was no new plan because %.*s", (int)sizeof s->no_plan, s->no_plan);
    else if (!s->plans)
        PRINT("%s", "there was no new plan because planning during the run was off");
}

static void print_stats(const ebb_run_stats *s, const char *prefix, bool quiet) {
    int reason_length = sizeof s->reason;
    bool used_plan = s->steps_on_plan || (s->allocations_on_plan && !s->reason[0]);
    bool cut_short = ebb_run_stats_ends_in_failure(s); /* so a better plan is not the remedy */
    if (s->predicted_bytes && !used_plan && !cut_short)
        PRINT("warning: no step ran on plan: %.*s", reason_length,
              s->reason[0] ? s->reason
              : s->plans   ? "the program ended just after its plan was made"
                           : "the program never finished a step that matched the plan");
    if (s->fault[0])
        PRINT("warning: the GPU reported %.*s", (int)sizeof s->fault, s->fault);
    if (quiet)
        return;
    if (!s->predicted_bytes) {
        PRINT("%" PRIu64 " steps with no plan; peak %s of a budget of %s; %s paged",
              s->steps_off_plan, ebb_size_text(s->peak_bytes).text,
              ebb_size_text(s->limit_bytes).text, ebb_size_text(s->paged_bytes).text);
        if (s->no_plan[0])
            PRINT("there was no plan because %.*s", (int)sizeof s->no_plan, s->no_plan);
        print_other_memory(s, prefix);
        return;
    }
    PRINT("%" PRIu64 " steps on plan, %" PRIu64 " off; %s swapped by the plan, %s paged",
          s->steps_on_plan, s->steps_off_plan, ebb_size_text(s->swapped_bytes).text,
          ebb_size_text(s->paged_bytes).text);
    if (s->recomputed_bytes)
        PRINT("%s was dropped and rebuilt", ebb_size_text(s->recomputed_bytes).text);
    print_bans(s, prefix);
    if (s->plans)
        PRINT("made %" PRIu64 " plan%s as it ran, in %s", s->plans, s->plans > 1 ? "s" : "",
              ebb_duration_text(s->planning_ns).text);
    PRINT("peak %s (predicted %s)", ebb_size_text(s->peak_bytes).text,
          ebb_size_text(s->predicted_bytes).text);
    print_other_memory(s, prefix);
    if (s->steps_on_plan)
        print_times(s, prefix);
    if (used_plan && s->reason[0] && s->attaches > EBB_MAX(s->plans, 1))
        PRINT("the run went on plan %" PRIu64 " times, and last left it because %.*s", s->attaches,
              reason_length, s->reason);
    if (!s->plans && !s->banned_ops && !cut_short &&
        s->steps_off_plan > s->steps_on_plan + SETTLING_STEPS)
        PRINT("%s", "most steps were off plan; a recording of more steps may give a better plan");
}

void ebb_run_stats_count_off_plan(ebb_run_stats *s, const char *reason) {
    uint64_t index = s->steps_off_plan++;
    if (index >= EBB_LISTED_STEPS)
        return;
    s->off_plan_steps[index] = s->steps_on_plan + index;
    snprintf(s->off_plan_reasons[index], sizeof *s->off_plan_reasons, "%s", reason ? reason : "");
}

void ebb_run_stats_print(const ebb_run_stats *s, bool quiet) {
    print_stats(s, "", quiet);
}

void ebb_run_stats_print_gpu(const ebb_run_stats *s, bool quiet) {
    char prefix[32];
    snprintf(prefix, sizeof prefix, "GPU %" PRId64 ": ", s->gpu);
    print_stats(s, prefix, quiet);
}

void ebb_run_stats_print_failure(const ebb_run_stats *s) {
    char rank[32] = "", gpu[32] = "";
    if (!s->failure.request_bytes)
        return;
    if (s->rank.known && s->rank.count > 1)
        snprintf(rank, sizeof rank, " on rank %" PRIu32, s->rank.number);
    if (s->on_device)
        snprintf(gpu, sizeof gpu, " on GPU %" PRId64, s->gpu);
    ebb_log("%s%s%s after %" PRIu64 " step%s: %s",
            ebb_run_stats_ends_in_failure(s) ? "out of memory"
                                             : "the program went on from an allocation that failed",
            rank, gpu, s->steps_at_failure, s->steps_at_failure == 1 ? "" : "s",
            ebb_budget_failure_text(&s->failure).message);
}
