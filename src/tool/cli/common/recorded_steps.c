#include "tool/cli/common/recorded_steps.h"

#include "base/view_operators.h"
#include "protocol/dry_run.h"
#include "tool/cli/common/install_dir.h"
#include "tool/plan/compile.h"

#include <dlfcn.h>

/* Paging on a GPU also remaps, which takes up to as long again as the copies. */
enum { GPU_PAGING_FACTOR = 2 };

typedef EBB_VEC(ebb_dry_event) dry_events;

/* An old recording has views among its ops, which a running program no longer reports. */
static dry_events list_events(const ebb_trace *trace) {
    dry_events events = {0};
    size_t open_views = 0;
    EBB_EACH (event, trace->events) {
        ebb_dry_event added = {0, event->subject, event->thread, event->kind,
                               event->flags & (EBB_EVENT_REPLAYABLE | EBB_EVENT_SIDE_EFFECT)};
        const char *name =
            event->kind == EBB_EVENT_OP ? ebb_name(&trace->names, event->subject) : NULL;
        open_views += name && (open_views || ebb_is_view_operator(name));
        if (name)
            added.value = ebb_hash_text(name, EBB_NAME_BYTES);
        else if (event->kind == EBB_EVENT_ALLOC)
            added.value = trace->blocks.at[event->subject].size_bytes;
        if (!open_views || event->kind <= EBB_EVENT_FREE)
            EBB_PUSH(events, added);
        open_views -= open_views && event->kind == EBB_EVENT_OP_END;
    }
    return events;
}

static double paging_ns(const ebb_plan *plan, uint64_t bytes) {
    const uint64_t *rates = plan->link.bytes_per_s;
    double ns = (double)bytes / 2 * (1e9 / (double)rates[EBB_OUT] + 1e9 / (double)rates[EBB_IN]);
    return plan->cycle->source == EBB_SOURCE_CUDA ? GPU_PAGING_FACTOR * ns : ns;
}

/* A step off plan is taken to be no faster than one on it. */
static ebb_recorded_steps summarize(const ebb_plan *plan, ebb_dry_result result) {
    double marks = (double)EBB_MAX(plan->cycle->marks.count, 1);
    double planned_ns =
        (double)(result.steps - result.steps_on_plan) * (double)ebb_added_ns(plan) / marks;
    double extra_ns = paging_ns(plan, result.paged_on_plan_bytes) +
                      EBB_MAX(paging_ns(plan, result.paged_off_plan_bytes) - planned_ns, 0);
    return (ebb_recorded_steps){result.steps, result.steps_on_plan,
                                (int64_t)(extra_ns * marks / (double)EBB_MAX(result.steps, 1))};
}

ebb_status ebb_try_recorded_steps(const ebb_trace *trace, const ebb_plan *plan,
                                  ebb_recorded_steps *steps, ebb_error *err) {
    const ebb_cycle *cycle = plan->cycle;
    *steps = (ebb_recorded_steps){0};
    if (!ebb_is_recording(cycle->source) || ebb_is_estimate(plan) || cycle->usage.workers ||
        trace->pauses.list.count || cycle->kind == EBB_STEPS_NONE)
        return EBB_OK;
    char *path = ebb_library_path();
    void *library = dlopen(path, RTLD_NOW);
    free(path);
    ebb_dry_run_call *dry_run = library ? dlsym(library, "ebb_dry_run") : NULL;
    if (!dry_run)
        return ebb_fail(err, EBB_IO, "cannot load ebbtide's library: %s", dlerror());
    ebb_compiled_plan *compiled;
    EBB_TRY(ebb_plan_compile(plan, &compiled, err));
    dry_events events = list_events(trace);
    ebb_dry_result result;
    dry_run(compiled, events.at, events.count, &result);
    *steps = summarize(plan, result);
    free(events.at);
    free(compiled);
    return EBB_OK;
}
