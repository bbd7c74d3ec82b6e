#include "tool/cli/commands/run_min_on_plan.h"

#include <inttypes.h>

/* A plan that comes late is no success, so warm-up is at most half of the run, or this. */
enum { MIN_WARM_UP_LIMIT = 10 };

static uint64_t warm_up_steps(const ebb_run_stats *s) {
    uint64_t limit = EBB_MAX(ebb_run_stats_steps(s) / 2, MIN_WARM_UP_LIMIT);
    return EBB_MIN(EBB_MIN(s->warm_up_steps, s->steps_off_plan), limit);
}

static uint64_t counted_steps(const ebb_run_stats *s) {
    return ebb_run_stats_steps(s) - warm_up_steps(s);
}

static double share_on_plan(const ebb_run_stats *s) {
    return s->steps_on_plan ? (double)s->steps_on_plan / (double)counted_steps(s) : 0;
}

static void explain(const ebb_run_stats *s, bool among_several, ebb_error *why) {
    if (counted_steps(s))
        ebb_error_set(why,
                      "%" PRIu64 " of %" PRIu64 " steps ran on plan, not counting %" PRIu64
                      " of warm-up",
                      s->steps_on_plan, counted_steps(s), warm_up_steps(s));
    else
        ebb_error_set(why, "the program ended during warm-up");
    if (s->on_device)
        ebb_error_set(why, "on GPU %" PRId64 ", %s", s->gpu, why->message);
    if (s->rank.known && s->rank.count > 1)
        ebb_error_set(why, "on rank %" PRIu32 ", %s", s->rank.number, why->message);
    else if (among_several)
        ebb_error_set(why, "in process %" PRId32 ", %s", s->pid, why->message);
}

bool ebb_check_min_on_plan(const ebb_run_summary *all, bool on_device, double fraction,
                           ebb_error *why) {
    const ebb_run_stats *worst = NULL;
    EBB_EACH (s, *all)
        if (!s->on_device == !on_device && ebb_run_stats_steps(s) &&
            (!worst || share_on_plan(s) < share_on_plan(worst)))
            worst = s;
    if ((worst ? share_on_plan(worst) : 0) >= fraction - 1e-12)
        return true;
    if (worst)
        explain(worst, ebb_count_processes(all, on_device) > 1, why);
    else
        ebb_error_set(why, "the program finished no step under ebbtide");
    return false;
}
