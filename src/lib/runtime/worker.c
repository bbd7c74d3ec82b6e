#include "lib/runtime/attach.h"
#include "lib/runtime/runtime.h"
#include "lib/runtime/vacate.h"

#include <stdio.h>

/* Attaching costs copies, so a plan that keeps failing is tried less often. */
enum { ATTACHES_BEFORE_BACKOFF = 3, MAX_BOUNDARIES_SKIPPED = 16 };

/* Under a flexible plan, a step may page this fraction of the limit out, and back in. */
enum { LIMIT_PER_DISPLACED = 4 };

void ebb_worker_prepare(ebb_runtime *r, ebb_worker *w) {
    if (!r->plan)
        return;
    ebb_variant_predictor_init(&w->predictor, r->plan);
    EBB_EACH_COMPILED_PART (part, r->plan)
        if (r->plan->boundary == EBB_BEGINS_AFTER_OPS && r->plan->op_count) {
            EBB_PUSH(w->matchers, {0});
            ebb_step_matcher_init(&w->matchers.at[w->matchers.count - 1], part);
        }
}

static void close_arena(ebb_worker *w) {
    ebb_arena_close(&w->executor.arena);
    w->on_plan = false;
    w->open_unplanned_ops += w->executor.in_op;
}

void ebb_worker_clear(ebb_worker *w) {
    if (w->on_plan)
        close_arena(w);
    ebb_executor_free(&w->executor);
    EBB_EACH (matcher, w->matchers)
        ebb_step_matcher_free(matcher);
    free(w->matchers.at);
    free(w->predictor.all.at);
    ebb_map_free(&w->allocated);
    *w = (ebb_worker){w->thread, .marks = w->marks, .strayed_steps = w->strayed_steps,
                      .executor.step_alloc_order = UINT64_MAX,
                      .open_unplanned_ops = w->open_unplanned_ops};
}

static void set_reason(ebb_runtime *r, const char *reason) {
    snprintf(r->stats->reason, sizeof r->stats->reason, "%s", reason);
}

static void begin_step(const ebb_runtime *r, ebb_worker *w) {
    w->step_began_ns = ebb_now_ns();
    w->executor.step_alloc_order = r->alloc_count;
    w->step_paged_bytes = r->stats->paged_bytes;
    w->unplanned_bytes = 0;
    w->totals = (ebb_step_totals){0};
    w->executor.stall_ns = w->executor.check_ns = 0;
}

/* The blocks of an open, unplanned op could be swapped out while in use. Another thread's ops are
 * no danger, since accessing a block takes it from its owner. */
static bool has_open_ops(const ebb_runtime *r, const ebb_worker *w) {
    EBB_EACH (other, r->workers)
        if ((*other)->open_unplanned_ops && (*other == w || !w->thread || !(*other)->thread))
            return true;
    return false;
}

void ebb_worker_attach(ebb_runtime *r, ebb_worker *w, uint32_t part) {
    if (has_open_ops(r, w)) {
        set_reason(r, "an op was still open when a step ended");
        return;
    }
    if (r->attach_inhibits || r->has_lineage)
        return;
    if (w->boundaries_to_skip) {
        w->boundaries_to_skip--;
        return;
    }
    if (w->executor.arena.plan != w->predictor.all.at[part].part) {
        ebb_executor_free(&w->executor);
        ebb_executor_init(&w->executor, w->predictor.all.at[part].part, &r->pager, &r->heap);
    }
    bool first_step = w->marks && w->marks <= w->executor.arena.plan->marks_per_cycle;
    int64_t began_ns = ebb_now_ns();
    ebb_pager_finish_copies(&r->pager);
    const char *failure = ebb_attach(&w->executor.arena, w->thread, first_step);
    r->stats->times.attach_ns += ebb_now_ns() - began_ns;
    if (failure) {
        set_reason(r, failure);
        return;
    }
    if (!r->stats->attaches) /* earlier failures were only the warm-up */
        set_reason(r, "");
    if (!r->stats->attaches)
        r->stats->warm_up_steps = r->stats->steps_off_plan;
    else if (w->thread && !w->attach_id) /* each thread has a first step of its own */
        r->stats->warm_up_steps++;
    ebb_executor_rewind(&w->executor);
    w->on_plan = true;
    r->eviction_order.tracking = false;
    w->part = part;
    w->exact_steps = 0;
    w->attach_id = ++r->stats->attaches;
    w->failed_attaches++; /* until a step has ended */
    begin_step(r, w);
}

void ebb_worker_detach(ebb_runtime *r, ebb_worker *w, const char *reason) {
    close_arena(w);
    ebb_eviction_order_resume(&r->eviction_order, &w->executor);
    if (w->failed_attaches > ATTACHES_BEFORE_BACKOFF)
        w->boundaries_to_skip =
            EBB_MIN(w->failed_attaches - ATTACHES_BEFORE_BACKOFF, MAX_BOUNDARIES_SKIPPED);
    w->detach_reason = reason;
    w->reason_is_specific = false;
    if (!r->stats->steps_on_plan && !r->stats->reason[0])
        set_reason(r, reason);
}

/* The reason is reported only once a step ends, since every program leaves the plan at shutdown. */
static void count_step_off_plan(ebb_runtime *r, ebb_worker *w) {
    if (w->detach_reason && w->reason_is_specific)
        set_reason(r, w->detach_reason);
    else if (w->detach_reason)
        ebb_explain_off_plan(w->executor.arena.plan, w->totals, w->detach_reason, r->stats->reason,
                             sizeof r->stats->reason);
    ebb_run_stats_count_off_plan(r->stats, w->detach_reason ? r->stats->reason : NULL);
    w->detach_reason = NULL;
}

/* Returns whether a step has ended on plan. */
static bool finish_step(ebb_runtime *r, ebb_worker *w) {
    bool strayed = ebb_executor_has_strayed(&w->executor);
    bool left_window = w->executor.left_window;
    if (!ebb_executor_step(&w->executor, !w->matchers.count)) {
        ebb_detach_on_mismatch(r, w);
        return false;
    }
    w->strayed_steps += strayed;
    r->stats->steps_on_plan++;
    w->exact_steps = left_window ? 0 : w->exact_steps + 1;
    r->stats->exact_steps[w->part] = EBB_MAX(r->stats->exact_steps[w->part], w->exact_steps);
    ebb_step_time time = {ebb_now_ns() - w->step_began_ns - w->executor.check_ns,
                          w->executor.stall_ns};
    r->stats->times.check_ns += w->executor.check_ns;
    r->stats->on_plan_ns += time.step_ns;
    r->stats->stall_ns += time.stall_ns;
    ebb_step_times_add(&r->stats->times, w->executor.arena.plan, time);
    if ((r->replays || r->stats->swapped_bytes) && r->pager.backend->remaps)
        ebb_frame_order_note_step(&w->executor.arena, w->failed_attaches);
    w->failed_attaches = 0;
    if (!has_open_ops(r, w))
        ebb_executor_restore_slots(&w->executor);
    begin_step(r, w);
    return true;
}

/* Without marks, the steps off plan can only be estimated, from the number of ops. */
static void track_unmarked_steps(ebb_runtime *r, ebb_worker *w, uint64_t name_hash, bool matched) {
    uint32_t completed = EBB_NONE; /* the part whose step has just completed */
    for (uint32_t part = (uint32_t)w->matchers.count; part-- > 0;)
        completed = ebb_step_matcher_note(&w->matchers.at[part], name_hash) ? part : completed;
    if (matched && w->on_plan)
        finish_step(r, w);
    if (w->on_plan)
        return;
    if (completed == EBB_NONE && ++w->ops_off_plan < 2 * (uint64_t)r->plan->op_count)
        return;
    count_step_off_plan(r, w);
    w->ops_off_plan = completed == EBB_NONE ? r->plan->op_count : 0;
    if (completed != EBB_NONE)
        ebb_worker_attach(r, w, completed);
}

/* A step is on plan only while its surprises are cheap. The first after attaching also pages what
 * was there before. */
static void limit_surprises(ebb_runtime *r, ebb_worker *w) {
    const ebb_executor *e = &w->executor;
    uint64_t allowed_bytes = 2 * (e->sent_out_bytes + r->stats->limit_bytes / LIMIT_PER_DISPLACED);
    if (w->unplanned_bytes > e->planned_bytes / 2 + r->unplanned_limit_bytes)
        ebb_worker_detach(r, w, EBB_UNPLANNED_MISMATCH);
    else if (r->stats->paged_bytes - w->step_paged_bytes >
             allowed_bytes + (w->failed_attaches ? r->stats->limit_bytes : 0))
        ebb_worker_detach(r, w, "a step needed much more memory than the plan allows for");
}

void ebb_worker_note_op(ebb_runtime *r, ebb_worker *w, uint64_t name_hash, bool matched) {
    w->totals.ops++;
    if (ebb_worker_is_flexible(w))
        limit_surprises(r, w);
    w->predictor.ops_hash = ebb_rolling_hash(w->predictor.ops_hash, name_hash);
    if (w->matchers.count)
        track_unmarked_steps(r, w, name_hash, matched);
}

void ebb_worker_step(ebb_runtime *r, ebb_worker *w) {
    if (w->matchers.count)
        return;
    w->marks++;
    bool stayed_on_plan = w->on_plan && finish_step(r, w);
    if (!stayed_on_plan && w->on_plan)
        ebb_worker_detach(r, w, EBB_STEP_MISMATCH);
    if (!stayed_on_plan)
        count_step_off_plan(r, w);
    if (stayed_on_plan && r->plan->boundary == EBB_BEGINS_AT_START &&
        w->executor.next == w->executor.instrs)
        ebb_worker_detach(r, w, "the program ran past the end of the recording");
    if (!w->predictor.all.count || r->plan->boundary != EBB_BEGINS_AT_MARK)
        return;
    bool was_unrecognized = w->predictor.unrecognized;
    uint32_t part =
        ebb_predict_variant(&w->predictor, w->marks, stayed_on_plan ? w->part : EBB_NONE);
    if (was_unrecognized &&
        !w->predictor.unrecognized) /* the other work that made attaching fail is over */
        w->boundaries_to_skip = 0;
    if (stayed_on_plan && part == w->part)
        return;
    if (stayed_on_plan)
        close_arena(w);
    /* With several marks to a cycle, an extra one shifts the phase: try the next after a
     * failure. */
    const ebb_compiled_plan *next = w->predictor.all.at[part].part;
    uint64_t shift = w->failed_attaches / 2;
    if (w->marks % next->marks_per_cycle == (next->mark_phase + shift) % next->marks_per_cycle)
        ebb_worker_attach(r, w, part);
}
