#include "tool/cli/common/rank_inputs.h"

#include "tool/import/input.h"
#include "tool/report/ranks.h"
#include "tool/store/plan_tables.h"

/* Two inputs may be two jobs to compare, so their traces are held until a third input, or the end,
 * decides that. */
typedef struct {
    const ebb_common_options *options;
    ebb_rank_set *job;
    ebb_traces waiting[2];
    size_t input_count;
} rank_reader;

static ebb_status add_all(ebb_rank_set *job, ebb_traces *traces, ebb_error *err) {
    ebb_status status = EBB_OK;
    EBB_EACH (trace, *traces)
        status = status == EBB_OK ? ebb_rank_set_add(job, trace, err) : status;
    ebb_traces_free(traces);
    *traces = (ebb_traces){0};
    return status;
}

static ebb_status add_waiting(rank_reader *r, ebb_error *err) {
    EBB_TRY(add_all(r->job, &r->waiting[0], err));
    return add_all(r->job, &r->waiting[1], err);
}

static ebb_status on_input(void *context, ebb_traces *traces, ebb_error *err) {
    rank_reader *r = context;
    ebb_source source = traces->at->origin.source;
    if (r->input_count++ < 2) {
        r->waiting[r->input_count - 1] = *traces;
        *traces = (ebb_traces){0};
        return EBB_OK;
    }
    if (!r->options->filter.ranks && !ebb_is_recording(source) && !ebb_is_from_torch(source))
        return ebb_fail(err, EBB_BAD_INPUT,
                        "give one trace, or two to compare; if these are the ranks of one job, add "
                        "--ranks all");
    EBB_TRY(add_waiting(r, err));
    return add_all(r->job, traces, err);
}

static bool contains_rank(const ebb_traces *traces, const ebb_rank *rank) {
    EBB_EACH (trace, *traces)
        if (trace->origin.rank.number == rank->number)
            return true;
    return false;
}

/* Traces without rank numbers count as one job only if --ranks is given. */
static bool are_one_job(const rank_reader *r) {
    const ebb_rank *first = &r->waiting[0].at->origin.rank;
    if (first->count < 2)
        return r->options->filter.ranks || (first->known && r->waiting[1].at->origin.rank.known &&
                                            !contains_rank(&r->waiting[1], first));
    EBB_EACH (trace, r->waiting[1])
        if (trace->origin.rank.count != first->count ||
            contains_rank(&r->waiting[0], &trace->origin.rank))
            return false;
    return true;
}

static ebb_status finish_rank_set(ebb_rank_set *job, ebb_traces *traces, ebb_trace *worst,
                                  ebb_error *err) {
    if (traces->count == 1 && !job->members.count) {
        *worst = traces->at[--traces->count];
        return EBB_OK;
    }
    EBB_TRY(add_all(job, traces, err));
    ebb_rank_set_finish(job, worst);
    return EBB_OK;
}

static ebb_status finish_reading(rank_reader *r, ebb_trace *trace, ebb_trace *before,
                                 ebb_error *err) {
    if (r->input_count != 2)
        return finish_rank_set(r->job, &r->waiting[0], trace, err);
    if (are_one_job(r)) {
        EBB_TRY(add_all(r->job, &r->waiting[0], err));
    } else if (before) {
        ebb_rank_set earlier = {0};
        ebb_status status = finish_rank_set(&earlier, &r->waiting[0], before, err);
        ebb_rank_set_free(&earlier);
        EBB_TRY(status);
    } else {
        return ebb_fail(err, EBB_BAD_INPUT, EBB_ONE_INPUT_TEXT ", or the ranks of one job%s",
                        r->waiting[0].at->origin.rank.count > 1 ? "" : " with --ranks all");
    }
    return finish_rank_set(r->job, &r->waiting[1], trace, err);
}

ebb_status ebb_read_ranks(const ebb_common_options *options, ebb_rank_set *job, ebb_trace *trace,
                          ebb_trace *before, ebb_error *err) {
    rank_reader r = {.options = options, job};
    ebb_trace_filter filter = options->filter;
    filter.every_rank = true;
    ebb_status status =
        ebb_input_for_each(options->inputs, options->input_count, filter, on_input, &r, err);
    if (status == EBB_OK)
        status = finish_reading(&r, trace, before, err);
    ebb_traces_free(&r.waiting[0]);
    ebb_traces_free(&r.waiting[1]);
    return status;
}

ebb_status ebb_save_rank_plans(const ebb_rank_set *job, const ebb_plan *plan, const ebb_output *out,
                               ebb_error *err) {
    for (size_t i = 1; i < job->groups.count; i++) {
        if (job->groups.at[i].comparison.winner)
            continue;
        char *name = ebb_rank_member_name(job, &job->members.at[job->groups.at[i].leader]);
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
