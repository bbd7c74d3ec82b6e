#include "lib/runtime/attach.h"
#include "lib/runtime/runtime.h"

#include <stdio.h>

/* Joining costs copies, so a plan that keeps failing is tried less often. */
enum { PATIENT_JOINS = 3, MAX_BOUNDARIES_SKIPPED = 16 };

void ebb_worker_prepare(ebb_runtime *r, ebb_worker *w) {
    if (!r->plan)
        return;
    ebb_variant_predictor_init(&w->shapes, r->plan);
    EBB_EACH_COMPILED_VARIANT (part, r->plan)
        if (r->plan->boundary == EBB_BEGINS_AFTER_OPS && r->plan->op_count) {
            EBB_PUSH(w->rhythms, {0});
            ebb_step_matcher_init(&w->rhythms.at[w->rhythms.count - 1], part);
        }
}

static void close_arena(ebb_worker *w) {
    ebb_arena_close(&w->follower.arena);
    w->on_plan = false;
    w->open_strays += w->follower.in_op;
}

void ebb_worker_clear(ebb_worker *w) {
    if (w->on_plan)
        close_arena(w);
    ebb_executor_free(&w->follower);
    EBB_EACH (rhythm, w->rhythms)
        ebb_step_matcher_free(rhythm);
    free(w->rhythms.at);
    free(w->shapes.all.at);
    ebb_map_free(&w->made);
    *w = (ebb_worker){w->thread, .marks = w->marks, .step_birth = UINT64_MAX,
                      .open_strays = w->open_strays};
}

static void note_reason(ebb_runtime *r, const char *reason) {
    snprintf(r->stats->reason, sizeof r->stats->reason, "%s", reason);
}

static void begin_step(const ebb_runtime *r, ebb_worker *w) {
    w->step_began_ns = ebb_now_ns();
    w->step_birth = r->births;
    w->stray_bytes = 0;
    w->follower.stall_ns = 0;
}

/* The blocks that such an op uses could be sent away under it. One thread's ops are no danger to
 * another thread, since naming a block takes it from its owner. */
static bool has_open_ops(const ebb_runtime *r, const ebb_worker *w) {
    EBB_EACH (other, r->workers)
        if ((*other)->open_strays && (*other == w || !w->thread || !(*other)->thread))
            return true;
    return false;
}

void ebb_worker_attach(ebb_runtime *r, ebb_worker *w, uint32_t part) {
    if (has_open_ops(r, w)) {
        note_reason(r, "an op was still open when a step ended");
        return;
    }
    if (r->attach_inhibits)
        return;
    if (w->boundaries_to_skip) {
        w->boundaries_to_skip--;
        return;
    }
    if (w->follower.arena.script != w->shapes.all.at[part].part) {
        ebb_executor_free(&w->follower);
        ebb_executor_init(&w->follower, w->shapes.all.at[part].part, &r->pager, &r->heap);
    }
    bool first_step = w->marks && w->marks <= w->follower.arena.script->marks_per_cycle;
    int64_t began_ns = ebb_now_ns();
    const char *refusal = ebb_attach(&w->follower.arena, w->thread, first_step);
    r->stats->times.attach_ns += ebb_now_ns() - began_ns;
    if (refusal) {
        note_reason(r, refusal);
        return;
    }
    if (!r->stats->attaches) /* what kept it from joining was only the warm-up */
        note_reason(r, "");
    ebb_executor_rewind(&w->follower);
    w->on_plan = true;
    w->part = part;
    w->join = ++r->stats->attaches;
    w->failed_joins++; /* until a step has ended */
    begin_step(r, w);
}

void ebb_worker_detach(ebb_runtime *r, ebb_worker *w, const char *reason) {
    close_arena(w);
    if (w->failed_joins > PATIENT_JOINS)
        w->boundaries_to_skip = EBB_MIN(w->failed_joins - PATIENT_JOINS, MAX_BOUNDARIES_SKIPPED);
    w->left_because = reason;
    if (!r->stats->steps_on_plan && !r->stats->reason[0])
        note_reason(r, reason);
}

/* The reason waits for a step to end, since every program leaves the plan as it shuts down. */
static void count_step_off_plan(ebb_runtime *r, ebb_worker *w) {
    ebb_run_stats_count_off_plan(r->stats);
    if (w->left_because)
        note_reason(r, w->left_because);
    w->left_because = NULL;
}

/* Returns whether a step has ended on plan. */
static bool pass_boundary(ebb_runtime *r, ebb_worker *w) {
    if (!ebb_executor_step(&w->follower, !w->rhythms.count)) {
        ebb_detach_on_mismatch(r, w);
        return false;
    }
    r->stats->steps_on_plan++;
    r->stats->steps_on_part[w->part]++;
    ebb_step_time time = {ebb_now_ns() - w->step_began_ns, w->follower.stall_ns};
    r->stats->on_plan_ns += time.step_ns;
    r->stats->stall_ns += time.stall_ns;
    ebb_step_times_add(&r->stats->times, w->follower.arena.script, time);
    w->failed_joins = 0;
    begin_step(r, w);
    return true;
}

/* Without marks, the steps off plan can only be estimated, from the number of ops. */
static void keep_time(ebb_runtime *r, ebb_worker *w, uint64_t name_hash, bool matched) {
    uint32_t whole = EBB_NONE; /* the part of which a whole step has just gone by */
    for (uint32_t part = (uint32_t)w->rhythms.count; part-- > 0;)
        whole = ebb_step_matcher_note(&w->rhythms.at[part], name_hash) ? part : whole;
    if (matched && w->on_plan)
        pass_boundary(r, w);
    if (w->on_plan)
        return;
    if (whole == EBB_NONE && ++w->ops_off_plan < 2 * (uint64_t)r->plan->op_count)
        return;
    count_step_off_plan(r, w);
    w->ops_off_plan = whole == EBB_NONE ? r->plan->op_count : 0;
    if (whole != EBB_NONE)
        ebb_worker_attach(r, w, whole);
}

void ebb_worker_note_op(ebb_runtime *r, ebb_worker *w, uint64_t name_hash, bool matched) {
    w->shapes.ops_hash = ebb_rolling_hash(w->shapes.ops_hash, name_hash);
    if (w->rhythms.count)
        keep_time(r, w, name_hash, matched);
}

void ebb_worker_step(ebb_runtime *r, ebb_worker *w) {
    if (w->rhythms.count)
        return;
    w->marks++;
    bool kept = w->on_plan && pass_boundary(r, w);
    if (!kept && w->on_plan)
        ebb_worker_detach(r, w, "a step's ops were not the plan's");
    if (!kept)
        count_step_off_plan(r, w);
    if (kept && r->plan->boundary == EBB_BEGINS_AT_START && w->follower.next == w->follower.cues)
        ebb_worker_detach(r, w, "the program went on past the end of what was recorded");
    if (!w->shapes.all.count || r->plan->boundary != EBB_BEGINS_AT_MARK)
        return;
    bool was_strange = w->shapes.strange;
    uint32_t part = ebb_predict_variant(&w->shapes, w->marks, kept ? w->part : EBB_NONE);
    if (was_strange && !w->shapes.strange) /* the other work that made the joins fail is over */
        w->boundaries_to_skip = 0;
    if (kept && part == w->part)
        return;
    if (kept)
        close_arena(w);
    /* With several marks to a cycle, a stray one shifts the phase: try the next after a failure. */
    const ebb_compiled_plan *next = w->shapes.all.at[part].part;
    uint64_t shift = w->failed_joins / 2;
    if (w->marks % next->marks_per_cycle == (next->mark_phase + shift) % next->marks_per_cycle)
        ebb_worker_attach(r, w, part);
}
