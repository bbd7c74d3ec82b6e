#include "lib/autoplan/autoplan.h"

#include "lib/recorder/memory_recording.h"
#include "lib/recorder/recorder.h"
#include "lib/runtime/worker_registry.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define TAKE_BYTES (128 * EBB_MIB)
#define TIME_LIMIT_NS INT64_C(5000000000)

enum {
    FIRST_MARKS = 3, /* which is two whole steps, to compare */
    LAST_CALL_MARKS = 12,
    MOST_MARKS = 48,
    FIRST_PATIENCE = 5,
    MOST_PATIENCE = 1280,
    WINDOW_PER_PATIENCE = 10,
    MOST_REFINEMENTS = 2,
    REST_PER_TAKE = 8,
    MOST_DOUBLINGS = 3, /* of the time limit */
    BUDGET_PER_USE = 8, /* an unmarked process that needs less, as a loader does, is left alone */
};

enum { IDLE_MARKS = 4, IDLE_STEERS = 1024 };

static pthread_mutex_t steering = PTHREAD_MUTEX_INITIALIZER;
static ebb_autoplan *taker; /* the recorder makes one take at a time */
static _Atomic uint32_t gpu_count;

static void explain(const ebb_autoplan *p, const char *why) {
    ebb_run_stats *s = p->runtime->stats;
    snprintf(s->no_plan, sizeof s->no_plan, "%.*s", (int)sizeof s->no_plan - 1, why);
}

void ebb_autoplan_init(ebb_autoplan *p, ebb_runtime *runtime, const ebb_autoplan_hooks *hooks,
                       void *context, int device, bool waits) {
    *p = (ebb_autoplan){runtime,
                        hooks,
                        context,
                        device,
                        waits,
                        .watch_marks = FIRST_MARKS,
                        .patience = FIRST_PATIENCE,
                        .rested_bytes = UINT64_MAX};
    runtime->heap.plans_late = true;
    gpu_count += device >= 0;
    explain(p, "the program marked no step, and needed little of the budget");
}

static ebb_step_counts counts_of(const ebb_autoplan *p) {
    return (ebb_step_counts){p->runtime->stats->steps_on_plan, p->runtime->stats->steps_off_plan};
}

/* The functions from here to `decide` are under the runtime's lock. */

static void follow(ebb_autoplan *p, const ebb_compiled_plan *script) {
    ebb_runtime_set_plan(p->runtime, script);
    if (p->hooks->plan_changed)
        p->hooks->plan_changed(p);
    p->last_on = p->window = counts_of(p);
    p->last_on_beats = p->beats;
}

static int by_birth(const void *left, const void *right) {
    return EBB_COMPARE(((const ebb_heap_block *)left)->birth,
                       ((const ebb_heap_block *)right)->birth);
}

static void record_live_blocks(ebb_autoplan *p) {
    EBB_VEC(ebb_heap_block) live = {0};
    EBB_RESERVE(live, 1);
    EBB_EACH (block, p->runtime->heap.blocks)
        if (block->size_bytes)
            EBB_PUSH(live, *block);
    EBB_SORT(live, by_birth);
    EBB_EACH (block, live)
        p->hooks->record_block(p, p->runtime->pager.backend->base + block->offset_bytes,
                               block->size_bytes);
    free(live.at);
}

static void end_take(ebb_autoplan *p) {
    if (taker == p) {
        ebb_memory_recording_end();
        taker = NULL;
    }
    p->listening = false;
    ebb_map_free(&p->markers);
    free(p->cadence.beats.at);
    p->cadence = (ebb_repeat_detector){0};
}

/* Goes back to any earlier plan, and tries again later and later. */
static void give_up(ebb_autoplan *p, const char *why) {
    end_take(p);
    char whose[32] = "";
    if (p->device >= 0 && gpu_count > 1)
        snprintf(whose, sizeof whose, " for GPU %d", p->device);
    if (!p->failures)
        ebb_log("warning: no %splan was made%s, so %s: %s", p->script ? "new " : "", whose,
                p->script ? "the last one stays" : "the program is paged on demand", why);
    explain(p, why);
    uint64_t rest = (p->beats - p->take.beats + EBB_OPS_PER_POLL) * REST_PER_TAKE;
    p->due_beats = p->beats + (rest << EBB_MIN(p->failures, 16));
    p->failures++;
    p->rested_bytes = p->runtime->stats->paged_bytes;
    p->state = p->script ? EBB_AUTOPLAN_APPLYING : EBB_AUTOPLAN_BACKOFF;
    follow(p, p->script);
}

/* A GPU's pilot takes the recorder from the host's, whose budget it has taken too. */
static bool begin_take(ebb_autoplan *p, bool at_mark) {
    ebb_error err;
    taker = p;
    end_take(p);
    p->take = (__typeof__(p->take)){p->beats, p->runtime->births, at_mark, p->watch_marks, 0};
    follow(p, NULL);
    if (ebb_memory_recording_begin(TAKE_BYTES, &err) != EBB_OK) {
        give_up(p, err.message);
        return false;
    }
    taker = p;
    p->state = EBB_AUTOPLAN_RECORDING;
    p->listening = !p->marked;
    p->question.marks_before = p->runtime->workers.at[0]->marks; /* not yet with this mark */
    if (p->hooks->recording_begun)
        p->hooks->recording_begun(p);
    record_live_blocks(p);
    if (at_mark)
        ebb_record_step(ebb_gpu_bit(p->device));
    if (!p->failures)
        explain(p, "the program ended before its steps were seen to repeat");
    return true;
}

/* A plan expects its long-lived blocks to be packed together, and these were placed before it. */
static uint64_t slack_bytes(const ebb_autoplan *p) {
    const ebb_runtime *r = p->runtime;
    uint64_t young = p->take.births + (r->births - p->take.births) / 2, pages = 0, bytes = 0;
    bool *held = EBB_NEW(bool, r->pager.pages.count);
    EBB_EACH (block, r->heap.blocks) {
        if (!block->size_bytes || block->birth >= young)
            continue;
        uint64_t last = (block->offset_bytes + block->held_bytes - 1) >> r->pager.page_shift;
        for (uint64_t page = block->offset_bytes >> r->pager.page_shift; page <= last; page++) {
            pages += !held[page];
            held[page] = true;
        }
        bytes += ebb_round_up(block->size_bytes, r->heap.alignment_bytes);
    }
    free(held);
    return (pages - EBB_MIN(pages, ebb_divide_up(bytes, r->heap.page_bytes))) * r->heap.page_bytes;
}

/* Workers that mark their own steps must each have had time, and they begin out of step. */
static uint64_t marks_each(const ebb_autoplan *p) {
    uint64_t each = p->take.marks / EBB_MAX(p->markers.count, 1);
    return each - (each && p->markers.count > 1);
}

static bool put_question(ebb_autoplan *p) {
    uint64_t marks = marks_each(p);
    bool full = ebb_memory_recording_is_full();
    if (!full && !(p->marked ? marks >= p->take.due_marks : ebb_detect_repeats(&p->cadence)))
        return false;
    p->question = (ebb_autoplan_request){
        .budget_bytes = p->runtime->stats->limit_bytes,
        .page_bytes = p->runtime->heap.page_bytes,
        .slack_bytes = slack_bytes(p),
        .marks_before = p->question.marks_before,
        .time_limit_ns = TIME_LIMIT_NS << EBB_MIN(p->failures, MOST_DOUBLINGS),
        .device = p->device,
        .other_gpus = p->device < 0 ? 0 : gpu_count - 1,
        .last_call = full || marks >= LAST_CALL_MARKS,
        .lengthy = full || p->beats - p->take.beats >= FIRST_MARKS * p->first_beats,
    };
    p->take.due_marks = marks + marks / 2 + 1;
    p->take.asked_beats = p->beats;
    return true;
}

/* With no script the runtime could not count the steps of a program that marks none. */
static void count_unmarked_steps(ebb_autoplan *p, uint64_t watched) {
    uint64_t since = (p->beats - p->take.asked_beats) / EBB_MAX(p->script->op_count, 1);
    for (uint64_t step = 0; step < watched + since; step++)
        ebb_run_stats_count_off_plan(p->runtime->stats);
}

static void take_answer(ebb_autoplan *p, ebb_compiled_plan *script,
                        const ebb_planner_message *outcome) {
    ebb_run_stats *s = p->runtime->stats;
    s->planning_ns += p->consult.took_ns;
    if (p->outdated) {
        free(script);
        end_take(p);
        p->outdated = false;
        p->state = EBB_AUTOPLAN_BACKOFF;
    } else if (script) {
        end_take(p);
        free(p->script);
        p->script = script;
        if (!p->marked)
            count_unmarked_steps(p, outcome->step_count);
        follow(p, script);
        p->applied = counts_of(p);
        p->state = EBB_AUTOPLAN_APPLYING;
        p->failures = 0;
        s->plans++;
        s->times.begun = false;
        explain(p, "");
    } else if (outcome->answer == EBB_PLANNER_NEEDS_MORE_STEPS && taker == p &&
               !ebb_memory_recording_is_full()) {
        p->state = EBB_AUTOPLAN_RECORDING;
        explain(p, outcome->why.message);
    } else {
        give_up(p, outcome->why.message);
    }
}

/* Patience only grows, so that a program which goes to and fro, as between training and a long
 * evaluation, soon keeps one plan. A plan that misses now and then has seen too few steps. */
static bool needs_new_plan(ebb_autoplan *p) {
    ebb_step_counts now = counts_of(p);
    if (now.on != p->last_on.on) {
        p->last_on = now;
        p->last_on_beats = p->beats;
    }
    /* Without marks, a plan with room to spare is never left, and just waits for its next op. */
    uint64_t missed = p->marked ? now.off - p->last_on.off
                                : (p->beats - p->last_on_beats) / EBB_MAX(p->script->op_count, 1);
    uint64_t off = now.off - p->window.off, all = off + now.on - p->window.on;
    bool weighed = all >= WINDOW_PER_PATIENCE * p->patience;
    if (weighed)
        p->window = now;
    if (p->beats < p->due_beats)
        return false;
    if (missed >= p->patience || (weighed && 2 * off > all)) {
        bool served = now.on - p->applied.on >= FIRST_MARKS - 1;
        p->watch_marks = served ? FIRST_MARKS : EBB_MIN(2 * p->watch_marks, MOST_MARKS);
        p->patience = EBB_MIN(2 * p->patience, MOST_PATIENCE);
        return true;
    }
    if (!weighed || WINDOW_PER_PATIENCE * off <= all || !p->marked ||
        p->refinements == MOST_REFINEMENTS)
        return false;
    p->watch_marks = MOST_MARKS / (MOST_REFINEMENTS - p->refinements++);
    return true;
}

/* What repeated before it was set-up, or a part of the step. */
static void take_first_mark(ebb_autoplan *p) {
    ebb_run_stats *s = p->runtime->stats;
    p->marked = true;
    p->first_beats = p->beats;
    p->outdated = p->state == EBB_AUTOPLAN_PLANNING;
    end_take(p);
    follow(p, NULL);
    free(p->script);
    p->script = NULL;
    p->state = p->outdated ? EBB_AUTOPLAN_PLANNING : EBB_AUTOPLAN_BACKOFF;
    p->patience = FIRST_PATIENCE;
    p->due_beats = p->failures = 0;
    p->rested_bytes = UINT64_MAX;
    s->plans = s->steps_on_plan = s->steps_off_plan = s->attaches = s->predicted_bytes = 0;
    s->on_plan_ns = s->stall_ns = 0;
    s->times = (ebb_step_times){0};
    s->reason[0] = '\0';
}

static bool is_rested(const ebb_autoplan *p) {
    const ebb_run_stats *s = p->runtime->stats;
    return p->runtime->births && p->beats >= p->due_beats && s->paged_bytes != p->rested_bytes &&
           (p->marked || s->peak_bytes >= s->limit_bytes / BUDGET_PER_USE);
}

/* GPUs are watched in turn. One that has fallen idle loses its turn, unless the planner has yet to
 * read its take. */
static bool may_take(const ebb_autoplan *p) {
    if (!taker || taker == p || taker->device < 0)
        return true;
    if (p->state == EBB_AUTOPLAN_BACKOFF && !p->failures)
        explain(p, "another GPU was being watched");
    return p->device >= 0 && p->idle_marks >= (p->marked ? IDLE_MARKS : IDLE_STEERS) &&
           (taker->state != EBB_AUTOPLAN_PLANNING || taker->consult.shared->heard);
}

/* Counts this one's marks, or steers without any, since the taker's last turn. */
static void count_turn(ebb_autoplan *p, bool at_mark) {
    static uint64_t taker_turns;
    taker_turns += !taker || taker == p;
    p->idle_marks = p->taker_turns == taker_turns ? p->idle_marks + (at_mark || !p->marked) : 0;
    p->taker_turns = taker_turns;
}

/* Returns whether to ask the planner. */
static bool decide(ebb_autoplan *p, bool at_mark) {
    if (p->state == EBB_AUTOPLAN_PLANNING && p->consult.done) {
        ebb_planner_message outcome;
        ebb_compiled_plan *script = ebb_background_planner_end(&p->consult, &outcome);
        take_answer(p, script, &outcome);
    } else if (p->state == EBB_AUTOPLAN_PLANNING && p->consult.shared->heard) {
        end_take(p);
    }
    if (p->marked && !at_mark)
        return false;
    if (p->state == EBB_AUTOPLAN_RECORDING && taker == p)
        return put_question(p);
    if (p->state == EBB_AUTOPLAN_RECORDING) /* it has lost its turn */
        end_take(p);
    if (!may_take(p))
        return false;
    if (p->state == EBB_AUTOPLAN_RECORDING || (p->state == EBB_AUTOPLAN_BACKOFF && is_rested(p)) ||
        (p->state == EBB_AUTOPLAN_APPLYING && needs_new_plan(p)))
        begin_take(p, at_mark);
    return false;
}

static unsigned timed_take(void) {
    return taker && taker->hooks->time_work ? ebb_memory_recording_id() : 0;
}

/* `beat` is 1 for a mark that has yet to be counted. */
static bool turn(ebb_autoplan *p, bool at_mark, unsigned beat) {
    unsigned take = timed_take();
    if (!p->hooks->lock(p))
        return false;
    p->beats += beat;
    p->take.marks += beat;
    count_turn(p, at_mark);
    if (beat && taker == p)
        ebb_map_put(&p->markers, (uint64_t)ebb_own_tid(), 1);
    if (at_mark && !p->marked)
        take_first_mark(p);
    bool asking = decide(p, at_mark);
    p->hooks->unlock(p);
    unsigned next = timed_take();
    if (p->hooks->time_work && take && next != take)
        p->hooks->time_work(p, false);
    if (p->hooks->time_work && next && next != take)
        p->hooks->time_work(p, true);
    return asking;
}

static void ask(ebb_autoplan *p) {
    if (p->hooks->collect_times)
        p->hooks->collect_times(p);
    if (!p->failures)
        explain(p, "the program ended while its plan was being made");
    p->state = EBB_AUTOPLAN_PLANNING;
    p->question.last_order = ebb_memory_recording_last_order();
    ebb_background_planner_begin(&p->consult, &p->question);
    if (p->waits)
        ebb_background_planner_wait(&p->consult);
}

/* Another pilot may be waiting for its GPU, and that for work which this thread has yet to queue.
 * So a GPU's pilot gives up its turn, unless the program is meant to stand still. */
static bool take_helm(const ebb_autoplan *p) {
    return !(p->device < 0 || p->waits ? pthread_mutex_lock : pthread_mutex_trylock)(&steering);
}

void ebb_autoplan_poll(ebb_autoplan *p, bool at_mark) {
    if (!p->runtime || !take_helm(p))
        return;
    int saved_errno = errno, cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    if (p->state != EBB_AUTOPLAN_DISABLED && turn(p, at_mark, at_mark)) {
        ask(p);
        turn(p, at_mark, 0);
    }
    pthread_mutex_unlock(&steering);
    pthread_setcancelstate(cancelling, NULL);
    errno = saved_errno;
}

/* A planner that is at work is left to end by itself. */
void ebb_autoplan_disable(ebb_autoplan *p) {
    if (!p->runtime || p->state == EBB_AUTOPLAN_DISABLED)
        return;
    pthread_mutex_lock(&steering);
    if (p->state != EBB_AUTOPLAN_DISABLED && p->hooks->lock(p)) {
        bool timing = taker == p && p->hooks->time_work;
        end_take(p);
        follow(p, NULL);
        p->hooks->unlock(p);
        if (timing)
            p->hooks->time_work(p, false);
    }
    if (taker == p) {
        ebb_memory_recording_end();
        taker = NULL;
    }
    p->state = EBB_AUTOPLAN_DISABLED;
    pthread_mutex_unlock(&steering);
}
