#include "tool/cli/commands/plan_helper_autoplan.h"

#include "base/swap_file.h"
#include "tool/cli/common/planning.h"
#include "tool/import/spool/importer.h"
#include "tool/plan/compile.h"

enum { PEAK_PER_DRIFT = 20, VARYING_STEPS = 8 };

static ebb_status read_recording(int fd, const ebb_autoplan_request *request, ebb_trace *trace,
                                 ebb_error *err) {
    ebb_trace_filter filter = {.memory = request->device < 0 ? EBB_FILTER_CPU : EBB_FILTER_GPU,
                               .ordinal = EBB_MAX(request->device, 0)};
    ebb_traces found = {0};
    ebb_trace_writer writer;
    ebb_trace_writer_open(&writer, NULL);
    writer.db.name = "the memory recording";
    ebb_import_memory_recording(fd, request->last_order, &writer);
    ebb_traces_load(&writer.db, filter, &found);
    *trace = found.at[0];
    free(found.at);
    trace->origin.page_bytes = request->page_bytes;
    trace->origin.page_is_fixed = true;
    trace->gpu.others = request->other_gpus;
    return ebb_db_close(&writer.db, err);
}

/* With one optimizer per layer, marks fall within a step, where memory use is rising or falling. If
 * sizes vary, a batch that outlives its step changes the bytes but not the number of blocks. */
static bool ends_as_it_began(const ebb_trace *trace, const ebb_steps *steps) {
    ebb_event_range step = steps->steady.at[steps->reference];
    int64_t change_bytes = 0, change = 0;
    for (const ebb_event *event = &trace->events.at[step.begin];
         event < &trace->events.at[step.end]; event++) {
        change_bytes += ebb_load_change(trace, event);
        change += (event->kind == EBB_EVENT_ALLOC) - (event->kind == EBB_EVENT_FREE);
    }
    return (uint64_t)llabs(change_bytes) <= trace->peak_load_bytes / PEAK_PER_DRIFT ||
           (steps->sizes_vary && !change) || steps->routed;
}

/* Marks may also fall where memory use is flat. But a whole step usually touches most of the
 * memory. */
static bool may_be_part_of_a_step(const ebb_trace *trace, ebb_event_range step) {
    bool *used = EBB_NEW(bool, trace->blocks.count);
    uint64_t used_bytes = 0;
    for (size_t i = step.begin; i < step.end; i++) {
        const ebb_event *event = &trace->events.at[i];
        if (ebb_refers_to_block(event) && !used[event->subject]) {
            used[event->subject] = true;
            used_bytes += trace->blocks.at[event->subject].size_bytes;
        }
    }
    free(used);
    return 2 * used_bytes < trace->peak_load_bytes;
}

/* Half of a steady step gives its times. But only a whole step, of any kind, is sure to show a
 * launch that bypassed the interposer, after which nothing may be evicted. */
static size_t events_to_time(const ebb_steps *steps) {
    ebb_event_range first = steps->steady.at[0];
    size_t count = first.end - first.begin;
    return EBB_MAX(first.begin + count / 2, EBB_MIN(first.end, 2 * count));
}

static const char *why_more_steps_are_needed(const ebb_autoplan_request *request,
                                             const ebb_trace *trace, const ebb_steps *steps) {
    if (steps->kind != EBB_STEPS_MARKED && steps->kind != EBB_STEPS_REPEATED)
        return "no step was seen to repeat";
    ebb_event_range reference = steps->steady.at[steps->reference];
    if ((steps->routed || steps->sizes_vary) && steps->count < VARYING_STEPS &&
        !request->final_attempt)
        return "the steps differ in size, and too few had been recorded";
    bool few = steps->irregular || (steps->steady.count < 2 && !steps->routed);
    if (steps->kind == EBB_STEPS_MARKED && few && !request->final_attempt)
        return "no two of the recorded steps were alike";
    if (steps->kind == EBB_STEPS_MARKED && !ends_as_it_began(trace, steps))
        return "no step ended with the memory that it began with";
    if (steps->kind == EBB_STEPS_MARKED && !request->covers_whole_step &&
        may_be_part_of_a_step(trace, reference))
        return "the recorded ops used too little of the memory to be a whole step";
    if (request->device >= 0 && !ebb_trace_missing_data(trace) && !request->final_attempt &&
        trace->gpu.timed_events < events_to_time(steps))
        return "CUPTI had not yet delivered the kernel times of a step";
    return NULL;
}

static bool shares_pages(const ebb_autoplan_request *request, uint64_t size_bytes) {
    for (uint32_t i = 0; i < request->packed_count; i++)
        if (request->packed_sizes[i] == size_bytes)
            return true;
    return !ebb_gets_whole_pages(size_bytes, request->page_bytes);
}

/* A persistent block that shares its pages cannot be swapped at its existing address. */
static void forbid_swapping_packed_blocks(const ebb_autoplan_request *request, ebb_trace *trace,
                                          const ebb_steps *steps) {
    size_t last_step = steps->steady.at[steps->steady.count - 1].begin;
    EBB_EACH (block, trace->blocks)
        if (block->free_event == EBB_NONE && block->alloc_event < last_step &&
            shares_pages(request, block->size_bytes))
            block->no_swap_reasons |= 1 << EBB_NO_SWAP_SHARES_PAGES;
}

static ebb_status plan_within(ebb_planning *p, uint64_t budget_bytes, ebb_error *err) {
    p->budget[0].bytes = budget_bytes;
    p->budget_parts = 1;
    p->budgets_bytes.count = 0;
    EBB_TRY(ebb_planning_compare(p, err));
    return p->comparison.winner ? EBB_OK : ebb_planning_fail_no_fit(p, err);
}

static ebb_status plan_again_within(ebb_planning *p, uint64_t budget_bytes, ebb_error *err) {
    ebb_trace trace = p->analyzed.trace;
    p->analyzed.trace = (ebb_trace){0};
    ebb_comparison_free(&p->comparison);
    ebb_analyzed_trace_free(&p->analyzed);
    p->analyzed = (ebb_analyzed_trace){.trace = trace};
    return plan_within(p, budget_bytes, err);
}

static ebb_status choose_evictions(const ebb_autoplan_request *request, ebb_planning *p,
                                   ebb_error *err) {
    const char *swap = getenv("EBBTIDE_SWAP"), *recompute = getenv("EBBTIDE_RECOMPUTE");
    EBB_TRY(ebb_check_eviction_variables(err));
    if (request->replaces_saved) {
        swap = request->swap_none ? "none" : NULL;
        recompute = request->swap_none ? "search" : NULL;
    }
    p->config.swap = swap && *swap ? swap : NULL;
    p->recompute_given = recompute && *recompute;
    p->config.runnable_only = true;
    return p->recompute_given ? ebb_parse_none_or_search(recompute, &p->config.recompute, err)
                              : EBB_OK;
}

/* If no plan leaves room for the slack, the slack is paged, which is still better than no plan. */
static ebb_status make_plan(const ebb_autoplan_request *request, ebb_planning *p, ebb_error *err) {
    EBB_TRY(choose_evictions(request, p, err));
    if (request->device < 0)
        EBB_TRY(ebb_measure_disk_bandwidth(&p->config.link, err));
    p->config.winner_only = true;
    p->config.host_budget_bytes = UINT64_MAX;
    p->config.time_limit_ns = request->time_limit_ns;
    uint64_t slack_bytes = EBB_MIN(request->slack_bytes, request->budget_bytes / 2);
    ebb_status status = plan_within(p, request->budget_bytes - slack_bytes, err);
    /* A saved plan may have had no swaps only because it needed none. */
    if (status == EBB_NO_FIT && request->swap_none) {
        p->config.swap = NULL;
        p->recompute_given = false;
        status = plan_again_within(p, request->budget_bytes - slack_bytes, err);
    }
    if (status == EBB_NO_FIT && slack_bytes)
        status = plan_again_within(p, request->budget_bytes, err);
    if (status == EBB_NO_FIT && p->analyzed.scanned_bytes)
        ebb_error_set(err, "%s; that option needs 'ebbtide record', 'plan' and 'run --validate'",
                      err->message);
    return status;
}

/* The runtime counts marks from the start of the program, and the plan from the start of the
 * recording. */
static void shift_marks(ebb_compiled_plan *compiled, uint64_t marks) {
    EBB_EACH_COMPILED_PART (each, compiled) {
        ebb_compiled_plan *part = (ebb_compiled_plan *)each;
        part->mark_phase = (uint32_t)((part->mark_phase + marks) % part->marks_per_cycle);
        part->first_mark += part->first_mark ? marks : 0;
    }
}

static ebb_status compile(const ebb_autoplan_request *request, const ebb_plan *plan,
                          ebb_compiled_plan **compiled, ebb_error *err) {
    EBB_TRY(ebb_plan_compile(plan, compiled, err));
    ebb_status status = ebb_compiled_plan_check_budget(*compiled, request->budget_bytes, err);
    if (status == EBB_OK) {
        shift_marks(*compiled, request->marks_before);
    } else {
        free(*compiled);
        *compiled = NULL;
    }
    return status;
}

static ebb_planner_result serve_request(int fd, ebb_planner_message *message, ebb_planning *p,
                                        ebb_compiled_plan **compiled) {
    const ebb_autoplan_request *request = &message->request;
    ebb_trace *trace = &p->analyzed.trace;
    if (read_recording(fd, request, trace, &message->error) != EBB_OK)
        return EBB_PLANNER_FAILED;
    ebb_steps steps;
    ebb_steps_find(trace, &steps);
    ebb_parts parts;
    ebb_parts_find(trace, &steps, &parts);
    const char *why = ebb_has_workers(&parts)
                          ? why_more_steps_are_needed(request, &parts.list.at->subtrace.trace,
                                                      &parts.list.at->steps)
                          : why_more_steps_are_needed(request, trace, &steps);
    ebb_parts_free(&parts);
    if (!why)
        forbid_swapping_packed_blocks(request, trace, &steps);
    message->step_count = steps.count;
    ebb_steps_free(&steps);
    if (why) {
        ebb_error_set(&message->error, "%s", why);
        return EBB_PLANNER_NEEDS_MORE_STEPS;
    }
    message->recording_read = true;
    bool planned =
        make_plan(request, p, &message->error) == EBB_OK &&
        compile(request, &p->comparison.winner->plan, compiled, &message->error) == EBB_OK;
    return planned ? EBB_PLANNER_SUCCEEDED : EBB_PLANNER_FAILED;
}

ebb_planner_result ebb_plan_memory_recording(int recording_fd, ebb_planner_message *message,
                                             ebb_compiled_plan **compiled) {
    ebb_planning planning = {0};
    ebb_planner_result result = serve_request(recording_fd, message, &planning, compiled);
    ebb_planning_free(&planning);
    return result;
}
