/* The library has no planner, so it runs this to get a script for what it has just watched. */
#include "protocol/planner_ipc.h"

#include "base/swap_file.h"
#include "tool/cli/common/plan_options.h"
#include "tool/import/spool/importer.h"
#include "tool/plan/compile.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PEAK_PER_DRIFT = 20 };

static ebb_status read_take(const ebb_autoplan_request *q, ebb_trace *trace, ebb_error *err) {
    ebb_trace_filter pick = {.memory = q->device < 0 ? EBB_FILTER_CPU : EBB_FILTER_GPU,
                             .ordinal = EBB_MAX(q->device, 0)};
    ebb_traces found = {0};
    ebb_trace_writer writer;
    ebb_trace_writer_open(&writer, NULL);
    writer.db.name = "what was watched";
    ebb_import_memory_recording(STDIN_FILENO, q->last_order, &writer);
    ebb_traces_load(&writer.db, pick, &found);
    *trace = found.at[0];
    free(found.at);
    trace->origin.page_bytes = q->page_bytes;
    trace->origin.page_is_fixed = true;
    trace->gpu.others = q->other_gpus;
    return ebb_db_close(&writer.db, err);
}

/* With an optimizer for each layer, marks come within a step, where the load rises or falls. */
static bool ends_as_it_began(const ebb_trace *trace, ebb_event_range stretch) {
    int64_t change_bytes = 0;
    for (size_t i = stretch.begin; i < stretch.end; i++)
        change_bytes += ebb_load_change(trace, &trace->events.at[i]);
    return (uint64_t)llabs(change_bytes) <= trace->peak_load_bytes / PEAK_PER_DRIFT;
}

/* They may also come where it is level. But a step commonly uses most of the memory. */
static bool may_be_part_of_a_step(const ebb_trace *trace, ebb_event_range stretch) {
    bool *used = EBB_NEW(bool, trace->blocks.count);
    uint64_t used_bytes = 0;
    for (size_t i = stretch.begin; i < stretch.end; i++) {
        const ebb_event *event = &trace->events.at[i];
        if (ebb_refers_to_block(event) && !used[event->subject]) {
            used[event->subject] = true;
            used_bytes += trace->blocks.at[event->subject].size_bytes;
        }
    }
    free(used);
    return 2 * used_bytes < trace->peak_load_bytes;
}

static const char *why_not_yet(const ebb_autoplan_request *q, const ebb_trace *trace,
                               const ebb_steps *steps) {
    if (steps->kind != EBB_STEPS_MARKED && steps->kind != EBB_STEPS_REPEATED)
        return "no step was seen to repeat";
    ebb_event_range model = steps->steady.at[steps->reference];
    bool few = steps->irregular || steps->steady.count < 2;
    if (steps->kind == EBB_STEPS_MARKED && few && !q->final_attempt)
        return "no two of the steps that were watched were alike";
    if (steps->kind == EBB_STEPS_MARKED && !ends_as_it_began(trace, model))
        return "no step ended with the memory that it began with";
    if (steps->kind == EBB_STEPS_MARKED && !q->covers_whole_step &&
        may_be_part_of_a_step(trace, model))
        return "what was watched used too little of the memory to be a whole step";
    if (q->device >= 0 && !ebb_trace_missing_data(trace) && !q->final_attempt &&
        trace->gpu.timed_events < steps->steady.at[0].begin + (model.end - model.begin) / 2)
        return "CUPTI had not yet handed over the times of a step";
    return NULL;
}

/* A block that is there for good, and shares its pages, cannot be swapped where it lies. */
static void hold_packed_blocks(ebb_trace *trace, const ebb_steps *steps) {
    size_t last_step = steps->steady.at[steps->steady.count - 1].begin;
    EBB_EACH (block, trace->blocks)
        if (block->free_event == EBB_NONE && block->alloc_event < last_step &&
            !ebb_gets_whole_pages(block->size_bytes, trace->origin.page_bytes))
            block->no_swap_reasons |= 1; /* any final reason would do */
}

static ebb_status plan_within(ebb_planning *p, uint64_t budget_bytes, ebb_error *err) {
    p->budget[0].bytes = budget_bytes;
    p->budget_parts = 1;
    p->budgets_bytes.count = 0;
    EBB_TRY(ebb_planning_compare(p, err));
    return p->comparison.winner ? EBB_OK : ebb_planning_fail_no_fit(p, err);
}

/* Slack that the plan leaves no room for is paged, which is still better than no plan. */
static ebb_status make_plan(const ebb_autoplan_request *q, ebb_planning *p, ebb_error *err) {
    if (q->device < 0)
        EBB_TRY(ebb_measure_disk_bandwidth(&p->request.link, err));
    p->request.winner_only = true;
    p->request.host_budget_bytes = UINT64_MAX;
    p->request.time_limit_ns = q->time_limit_ns;
    uint64_t slack_bytes = EBB_MIN(q->slack_bytes, q->budget_bytes / 2);
    ebb_status status = plan_within(p, q->budget_bytes - slack_bytes, err);
    if (status == EBB_NO_FIT && slack_bytes) {
        ebb_trace trace = p->study.trace;
        p->study.trace = (ebb_trace){0};
        ebb_comparison_free(&p->comparison);
        ebb_analyzed_trace_free(&p->study);
        p->study = (ebb_analyzed_trace){.trace = trace};
        status = plan_within(p, q->budget_bytes, err);
    }
    if (status == EBB_NO_FIT && p->study.scanned_bytes)
        ebb_error_set(err, "%s, but only by way of record, plan and run --validate", err->message);
    return status;
}

/* The runtime counts marks from the program's start, and the take from its own. */
static void shift_marks(ebb_compiled_plan *script, uint64_t marks) {
    EBB_EACH_COMPILED_VARIANT (each, script) {
        ebb_compiled_plan *part = (ebb_compiled_plan *)each;
        part->mark_phase = (uint32_t)((part->mark_phase + marks) % part->marks_per_cycle);
        part->first_mark += part->first_mark ? marks : 0;
    }
}

static ebb_status write_script(const ebb_autoplan_request *q, const ebb_plan *plan,
                               ebb_error *err) {
    ebb_compiled_plan *script;
    EBB_TRY(ebb_plan_compile(plan, &script, err));
    shift_marks(script, q->marks_before);
    ebb_status status = ebb_compiled_plan_check_budget(script, q->budget_bytes, err);
    if (status == EBB_OK && pwrite(STDOUT_FILENO, script, script->total_bytes,
                                   sizeof(ebb_planner_message)) != (ssize_t)script->total_bytes)
        status = ebb_fail(err, EBB_IO, "there was no room to hand the plan over");
    free(script);
    return status;
}

static ebb_planner_result result(ebb_planner_message *c, ebb_planning *p) {
    const ebb_autoplan_request *q = &c->request;
    ebb_trace *trace = &p->study.trace;
    if (read_take(q, trace, &c->why) != EBB_OK)
        return EBB_PLANNER_FAILED;
    ebb_steps steps;
    ebb_steps_find(trace, &steps);
    ebb_parts parts;
    ebb_parts_find(trace, &steps, &parts);
    const char *why = ebb_has_workers(&parts)
                          ? why_not_yet(q, &parts.list.at->subtrace.trace, &parts.list.at->steps)
                          : why_not_yet(q, trace, &steps);
    ebb_parts_free(&parts);
    if (!why)
        hold_packed_blocks(trace, &steps);
    c->step_count = steps.count;
    ebb_steps_free(&steps);
    if (why) {
        ebb_error_set(&c->why, "%s", why);
        return EBB_PLANNER_NEEDS_MORE_STEPS;
    }
    c->recording_read = true;
    bool planned = make_plan(q, p, &c->why) == EBB_OK &&
                   write_script(q, &p->comparison.winner->plan, &c->why) == EBB_OK;
    return planned ? EBB_PLANNER_SUCCEEDED : EBB_PLANNER_FAILED;
}

static ebb_planner_message *map_consultation(void) {
    struct stat info;
    ebb_planner_message *c = MAP_FAILED;
    if (fstat(STDOUT_FILENO, &info) == 0 && info.st_size == sizeof *c)
        c = mmap(NULL, sizeof *c, PROT_READ | PROT_WRITE, MAP_SHARED, STDOUT_FILENO, 0);
    return c != MAP_FAILED && c->magic == EBB_PLANNER_MAGIC ? c : NULL;
}

int ebb_command_consult(int argc, char **argv) {
    (void)argv;
    ebb_planner_message *c = argc == 1 ? map_consultation() : NULL;
    if (!c) {
        ebb_log("consult is for the library; 'ebbtide run --budget SIZE' uses it");
        return EBB_EXIT_BAD_INPUT;
    }
    /* It must neither outlive the program nor hold its pipes open. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != c->pid)
        return EBB_EXIT_BAD_INPUT;
#ifdef SYS_close_range
    syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
#endif
    ebb_planning p = {0};
    c->result = result(c, &p);
    ebb_planning_free(&p);
    return 0;
}
