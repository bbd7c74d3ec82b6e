#include "tool/cli/common/rank_inputs.h"

#include "tool/import/input.h"
#include "tool/report/ranks.h"
#include "tool/store/plan_tables.h"

/* Two inputs may be two jobs, so their traces wait until it is known whether a third comes. */
typedef struct {
    const ebb_analysis *options;
    ebb_rank_set *job;
    ebb_traces waiting[2];
    size_t input_count;
} reading;

static ebb_status add_all(ebb_rank_set *job, ebb_traces *traces, ebb_error *err) {
    ebb_status status = EBB_OK;
    EBB_EACH (trace, *traces)
        status = status == EBB_OK ? ebb_rank_set_add(job, trace, err) : status;
    ebb_traces_free(traces);
    *traces = (ebb_traces){0};
    return status;
}

static ebb_status add_waiting(reading *r, ebb_error *err) {
    EBB_TRY(add_all(r->job, &r->waiting[0], err));
    return add_all(r->job, &r->waiting[1], err);
}

static ebb_status take(void *context, ebb_traces *traces, ebb_error *err) {
    reading *r = context;
    ebb_source source = traces->at->origin.source;
    if (r->input_count++ < 2) {
        r->waiting[r->input_count - 1] = *traces;
        *traces = (ebb_traces){0};
        return EBB_OK;
    }
    if (!r->options->pick.ranks && !ebb_is_recording(source) && !ebb_is_from_torch(source))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "give one trace, or two to compare; if these are the ranks of one job, add "
                        "--ranks all");
    EBB_TRY(add_waiting(r, err));
    return add_all(r->job, traces, err);
}

static bool holds_a_rank_of(const ebb_traces *traces, const ebb_rank *rank) {
    EBB_EACH (trace, *traces)
        if (trace->origin.rank.number == rank->number)
            return true;
    return false;
}

/* Traces that have no ranks are so only if --ranks says it. */
static bool are_one_job(const reading *r) {
    const ebb_rank *first = &r->waiting[0].at->origin.rank;
    if (first->count < 2)
        return r->options->pick.ranks || (first->known && r->waiting[1].at->origin.rank.known &&
                                          !holds_a_rank_of(&r->waiting[1], first));
    EBB_EACH (trace, r->waiting[1])
        if (trace->origin.rank.count != first->count ||
            holds_a_rank_of(&r->waiting[0], &trace->origin.rank))
            return false;
    return true;
}

static ebb_status settle(ebb_rank_set *job, ebb_traces *traces, ebb_trace *worst, ebb_error *err) {
    if (traces->count == 1 && !job->members.count) {
        *worst = traces->at[--traces->count];
        return EBB_OK;
    }
    EBB_TRY(add_all(job, traces, err));
    ebb_rank_set_finish(job, worst);
    return EBB_OK;
}

static ebb_status conclude(reading *r, ebb_trace *trace, ebb_trace *before, ebb_error *err) {
    if (r->input_count != 2)
        return settle(r->job, &r->waiting[0], trace, err);
    if (are_one_job(r)) {
        EBB_TRY(add_all(r->job, &r->waiting[0], err));
    } else if (before) {
        ebb_rank_set earlier = {0};
        ebb_status status = settle(&earlier, &r->waiting[0], before, err);
        ebb_rank_set_free(&earlier);
        EBB_TRY(status);
    } else {
        return ebb_fail(err, EBB_BAD_INPUT, EBB_ONE_INPUT ", or the ranks of one job%s",
                        r->waiting[0].at->origin.rank.count > 1 ? "" : " with --ranks all");
    }
    return settle(r->job, &r->waiting[1], trace, err);
}

ebb_status ebb_read_job(const ebb_analysis *options, ebb_rank_set *job, ebb_trace *trace,
                        ebb_trace *before, ebb_error *err) {
    reading r = {.options = options, job};
    ebb_trace_filter pick = options->pick;
    pick.every_rank = true;
    ebb_status status =
        ebb_input_for_each(options->inputs, options->input_count, pick, take, &r, err);
    if (status == EBB_OK)
        status = conclude(&r, trace, before, err);
    ebb_traces_free(&r.waiting[0]);
    ebb_traces_free(&r.waiting[1]);
    return status;
}

ebb_status ebb_job_save(const ebb_rank_set *job, const ebb_plan *plan, const ebb_output *out,
                        ebb_error *err) {
    for (size_t i = 1; i < job->groups.count; i++) {
        if (job->groups.at[i].comparison.winner)
            continue;
        char *name = ebb_member_name(job, &job->members.at[job->groups.at[i].leader]);
        ebb_error_set(err, "no plan was found for %s; raise --time-limit", name);
        free(name);
        return EBB_NO_FIT;
    }
    ebb_plan_set set = {0}; /* it borrows the plans */
    EBB_PUSH(set.plans, *plan);
    for (size_t i = 1; i < job->groups.count; i++)
        EBB_PUSH(set.plans, job->groups.at[i].comparison.winner->plan);
    EBB_EACH (member, job->members)
        if (job->identifiable)
            EBB_PUSH(set.assignments, {job->unique_ranks ? member->rank.number : EBB_NONE,
                                       member->gpu, (uint32_t)member->group});
    ebb_status status = ebb_plan_set_save(&set, out, err);
    free(set.plans.at);
    free(set.assignments.at);
    return status;
}
