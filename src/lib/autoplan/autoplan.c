#include "lib/autoplan/autoplan.h"

#include "lib/recorder/memory_recording.h"
#include "lib/recorder/recorder.h"
#include "lib/runtime/worker_registry.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define MAX_RECORDING_BYTES (128 * EBB_MIB)
#define TIME_LIMIT_NS INT64_C(5000000000)

enum {
    FIRST_MARKS = 3, /* which is two whole steps, to compare */
    FINAL_ATTEMPT_MARKS = 12,
    MAX_MARKS = 48,
    FIRST_MISS_LIMIT = 5,
    MAX_MISS_LIMIT = 1280,
    WINDOW_PER_MISS_LIMIT = 10,
    MAX_REFINEMENTS = 2,
    BACKOFF_FACTOR = 8,
    MAX_DOUBLINGS = 3,  /* of the time limit */
    BUDGET_PER_USE = 8, /* an unmarked process that uses less (a loader) gets no plan */
};

enum { IDLE_MARKS = 4, IDLE_POLLS = 1024 };

static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;
static ebb_autoplan *recorder_owner; /* the recorder makes one recording at a time */
static _Atomic uint32_t gpu_count;

static void set_no_plan_reason(const ebb_autoplan *a, const char *why) {
    ebb_run_stats *s = a->runtime->stats;
    snprintf(s->no_plan, sizeof s->no_plan, "%.*s", (int)sizeof s->no_plan - 1, why);
}

void ebb_autoplan_init(ebb_autoplan *a, ebb_runtime *runtime, const ebb_autoplan_hooks *hooks,
                       void *context, int device, bool waits) {
    *a = (ebb_autoplan){runtime,
                        hooks,
                        context,
                        device,
                        waits,
                        .marks_to_record = FIRST_MARKS,
                        .miss_limit = FIRST_MISS_LIMIT,
                        .backoff_paged_bytes = UINT64_MAX};
    gpu_count += device >= 0;
    if (runtime->plan) {
        a->saved = runtime->plan;
        a->state = EBB_AUTOPLAN_STANDBY;
        return;
    }
    runtime->heap.plans_late = true;
    set_no_plan_reason(a, "the program marked no steps and used little of the budget");
}

/* A step that strayed from a fixed plan counts as off it, since a new plan would page less. */
static ebb_step_counts counts_of(const ebb_autoplan *a) {
    const ebb_run_stats *s = a->runtime->stats;
    uint64_t strayed = a->runtime->workers.at[0]->strayed_steps;
    return (ebb_step_counts){s->steps_on_plan - strayed, s->steps_off_plan + strayed};
}

/* The functions from here to `decide` are under the runtime's lock. */

static void install_plan(ebb_autoplan *a, const ebb_compiled_plan *plan) {
    ebb_runtime_set_plan(a->runtime, plan);
    if (a->hooks->plan_changed)
        a->hooks->plan_changed(a);
    a->last_on = a->window = counts_of(a);
    a->last_on_events = a->event_count;
}

static int by_alloc_order(const void *left, const void *right) {
    return EBB_COMPARE(((const ebb_heap_block *)left)->alloc_order,
                       ((const ebb_heap_block *)right)->alloc_order);
}

static void record_live_blocks(ebb_autoplan *a) {
    EBB_VEC(ebb_heap_block) live = {0};
    EBB_RESERVE(live, 1);
    EBB_EACH (block, a->runtime->heap.blocks)
        if (block->size_bytes)
            EBB_PUSH(live, *block);
    EBB_SORT(live, by_alloc_order);
    EBB_EACH (block, live)
        a->hooks->record_block(a, a->runtime->pager.backend->base + block->offset_bytes,
                               block->size_bytes);
    free(live.at);
}

static void end_recording(ebb_autoplan *a) {
    if (recorder_owner == a) {
        ebb_memory_recording_end();
        recorder_owner = NULL;
    }
    a->detecting = false;
    ebb_map_free(&a->marking_threads);
    free(a->detector.op_hashes.at);
    a->detector = (ebb_repeat_detector){0};
}

/* Returns to the previous plan, if any, and retries with exponential backoff. */
static void back_off(ebb_autoplan *a, const char *why) {
    end_recording(a);
    char gpu_text[32] = "";
    if (a->device >= 0 && gpu_count > 1)
        snprintf(gpu_text, sizeof gpu_text, " for GPU %d", a->device);
    if (!a->failures)
        ebb_log("warning: no %splan was made%s, so %s: %s", a->plan ? "new " : "", gpu_text,
                a->plan ? "the previous plan stays in use" : "the program is paged on demand", why);
    set_no_plan_reason(a, why);
    uint64_t backoff =
        (a->event_count - a->recording.event_count + EBB_OPS_PER_POLL) * BACKOFF_FACTOR;
    a->backoff_until = a->event_count + (backoff << EBB_MIN(a->failures, 16));
    a->failures++;
    a->backoff_paged_bytes = a->runtime->stats->paged_bytes;
    a->state = a->plan ? EBB_AUTOPLAN_APPLYING : EBB_AUTOPLAN_BACKOFF;
    install_plan(a, a->plan);
}

/* A GPU takes the recorder over from the host, as it has taken over the budget. */
static bool begin_recording(ebb_autoplan *a, bool at_mark) {
    ebb_error err;
    recorder_owner = a;
    end_recording(a);
    a->recording = (__typeof__(a->recording)){a->event_count, a->runtime->alloc_count, at_mark,
                                              a->marks_to_record, 0};
    install_plan(a, NULL);
    if (ebb_memory_recording_begin(MAX_RECORDING_BYTES, &err) != EBB_OK) {
        back_off(a, err.message);
        return false;
    }
    recorder_owner = a;
    a->state = EBB_AUTOPLAN_RECORDING;
    a->detecting = !a->marked;
    a->request.marks_before = a->runtime->workers.at[0]->marks; /* not yet with this mark */
    if (a->hooks->recording_begun)
        a->hooks->recording_begun(a);
    record_live_blocks(a);
    if (at_mark)
        ebb_record_step(ebb_gpu_bit(a->device));
    if (!a->failures)
        set_no_plan_reason(a, "the program ended before its steps were seen to repeat");
    return true;
}

/* A plan expects long-lived blocks to be packed together, but these were placed before it existed.
 * Returns the bytes that they waste. */
static uint64_t slack_bytes(const ebb_autoplan *a) {
    const ebb_runtime *r = a->runtime;
    uint64_t first_young =
                 a->recording.alloc_count + (r->alloc_count - a->recording.alloc_count) / 2,
             pages = 0, bytes = 0;
    bool *held = EBB_NEW(bool, r->pager.pages.count);
    EBB_EACH (block, r->heap.blocks) {
        if (!block->size_bytes || block->alloc_order >= first_young)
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

/* A saved plan packs the persistent blocks that it does not swap, whatever their size. */
static void list_packed_sizes(ebb_autoplan *a) {
    const ebb_heap *heap = &a->runtime->heap;
    ebb_autoplan_request *request = &a->request;
    ebb_map listed = {0};
    EBB_EACH (block, heap->blocks)
        if (block->size_bytes && block->alloc_order < a->recording.alloc_count &&
            (block->offset_bytes | block->held_bytes) % heap->page_bytes &&
            ebb_gets_whole_pages(block->size_bytes, heap->page_bytes) &&
            ebb_map_get(&listed, block->size_bytes) == EBB_NONE &&
            request->packed_count < EBB_MAX_PACKED_SIZES) {
            ebb_map_put(&listed, block->size_bytes, 1);
            request->packed_sizes[request->packed_count++] = block->size_bytes;
        }
    ebb_map_free(&listed);
}

/* Threads that mark their own steps each need enough marks, and do not start together. */
static uint64_t marks_per_thread(const ebb_autoplan *a) {
    uint64_t each = a->recording.marks / EBB_MAX(a->marking_threads.count, 1);
    return each - (each && a->marking_threads.count > 1);
}

static bool prepare_request(ebb_autoplan *a) {
    uint64_t marks = marks_per_thread(a);
    bool full = ebb_memory_recording_is_full();
    if (!full && !(a->marked ? marks >= a->recording.due_marks : ebb_detect_repeats(&a->detector)))
        return false;
    a->request = (ebb_autoplan_request){
        .budget_bytes = a->runtime->stats->limit_bytes,
        .page_bytes = a->runtime->heap.page_bytes,
        .slack_bytes = slack_bytes(a),
        .marks_before = a->request.marks_before,
        .time_limit_ns = TIME_LIMIT_NS << EBB_MIN(a->failures, MAX_DOUBLINGS),
        .device = a->device,
        .other_gpus = a->device < 0 ? 0 : gpu_count - 1,
        .final_attempt = full || marks >= FINAL_ATTEMPT_MARKS,
        .covers_whole_step =
            full || a->event_count - a->recording.event_count >= FIRST_MARKS * a->first_mark_events,
        .replaces_saved = a->saved,
        .swap_none = a->saved && a->saved->swap_none,
    };
    if (a->saved)
        list_packed_sizes(a);
    a->recording.due_marks = marks + marks / 2 + 1;
    a->recording.requested_events = a->event_count;
    return true;
}

/* Without a plan, the runtime could not count the steps of a program that marks none. */
static void count_unmarked_steps(ebb_autoplan *a, uint64_t recorded) {
    uint64_t since =
        (a->event_count - a->recording.requested_events) / EBB_MAX(a->plan->op_count, 1);
    for (uint64_t step = 0; step < recorded + since; step++)
        ebb_run_stats_count_off_plan(a->runtime->stats, NULL);
}

static void handle_reply(ebb_autoplan *a, ebb_compiled_plan *plan,
                         const ebb_planner_message *reply) {
    ebb_run_stats *s = a->runtime->stats;
    s->planning_ns += a->planner.took_ns;
    if (a->outdated) {
        free(plan);
        end_recording(a);
        a->outdated = false;
        a->state = EBB_AUTOPLAN_BACKOFF;
    } else if (plan) {
        end_recording(a);
        free(a->plan);
        a->plan = plan;
        if (!a->marked)
            count_unmarked_steps(a, reply->step_count);
        install_plan(a, plan);
        a->applied = counts_of(a);
        a->state = EBB_AUTOPLAN_APPLYING;
        a->failures = 0;
        s->plans++;
        s->times.begun = false;
        set_no_plan_reason(a, "");
    } else if (reply->result == EBB_PLANNER_NEEDS_MORE_STEPS && recorder_owner == a &&
               !ebb_memory_recording_is_full()) {
        a->state = EBB_AUTOPLAN_RECORDING;
        set_no_plan_reason(a, reply->error.message);
    } else {
        back_off(a, reply->error.message);
    }
}

/* The miss limit only grows, so a program that alternates, say between training and a long
 * evaluation, soon keeps one plan. A plan that misses occasionally was made from too few steps. */
static bool needs_new_plan(ebb_autoplan *a) {
    ebb_step_counts now = counts_of(a);
    if (now.on != a->last_on.on) {
        a->last_on = now;
        a->last_on_events = a->event_count;
    }
    /* Without marks, a plan with spare room is never detached; it keeps waiting for its next op. */
    uint64_t missed = a->marked
                          ? now.off - a->last_on.off
                          : (a->event_count - a->last_on_events) / EBB_MAX(a->plan->op_count, 1);
    uint64_t off = now.off - a->window.off, all = off + now.on - a->window.on;
    bool window_full = all >= WINDOW_PER_MISS_LIMIT * a->miss_limit;
    if (window_full)
        a->window = now;
    if (a->event_count < a->backoff_until)
        return false;
    if (missed >= a->miss_limit || (window_full && 2 * off > all)) {
        bool was_useful = now.on - a->applied.on >= FIRST_MARKS - 1;
        a->marks_to_record = was_useful ? FIRST_MARKS : EBB_MIN(2 * a->marks_to_record, MAX_MARKS);
        a->miss_limit = EBB_MIN(2 * a->miss_limit, MAX_MISS_LIMIT);
        return true;
    }
    if (!window_full || WINDOW_PER_MISS_LIMIT * off <= all || !a->marked ||
        a->refinements == MAX_REFINEMENTS)
        return false;
    a->marks_to_record = MAX_MARKS / (MAX_REFINEMENTS - a->refinements++);
    return true;
}

/* Discards the plan, and any recording or planning in progress. */
static void start_over(ebb_autoplan *a) {
    a->outdated = a->state == EBB_AUTOPLAN_PLANNING;
    end_recording(a);
    install_plan(a, NULL);
    free(a->plan);
    a->plan = NULL;
    a->state = a->outdated ? EBB_AUTOPLAN_PLANNING : EBB_AUTOPLAN_BACKOFF;
    a->miss_limit = FIRST_MISS_LIMIT;
    a->backoff_until = a->failures = 0;
    a->backoff_paged_bytes = UINT64_MAX;
}

static void handle_ban(ebb_autoplan *a) {
    a->has_new_ban = false;
    a->runtime->heap.plans_late = true;
    start_over(a);
    set_no_plan_reason(a, "the program ended before its steps were recorded again");
}

/* Whatever repeated before the first mark was setup or part of a step, so start over. */
static void handle_first_mark(ebb_autoplan *a) {
    ebb_run_stats *s = a->runtime->stats;
    a->marked = true;
    a->first_mark_events = a->event_count;
    if (a->state == EBB_AUTOPLAN_STANDBY)
        return;
    start_over(a);
    s->plans = s->steps_on_plan = s->steps_off_plan = s->attaches = s->predicted_bytes = 0;
    s->on_plan_ns = s->stall_ns = 0;
    s->times = (ebb_step_times){0};
    s->reason[0] = '\0';
}

static bool should_record(const ebb_autoplan *a) {
    const ebb_run_stats *s = a->runtime->stats;
    return a->runtime->alloc_count && a->event_count >= a->backoff_until &&
           s->paged_bytes != a->backoff_paged_bytes &&
           (a->marked || s->peak_bytes >= s->limit_bytes / BUDGET_PER_USE);
}

/* GPUs are recorded one at a time. An idle one loses the recorder, unless the planner has yet to
 * read its recording. */
static bool may_record(const ebb_autoplan *a) {
    if (!recorder_owner || recorder_owner == a || recorder_owner->device < 0)
        return true;
    if (a->state == EBB_AUTOPLAN_BACKOFF && !a->failures)
        set_no_plan_reason(a, "another GPU was being recorded");
    return a->device >= 0 && a->idle_marks >= (a->marked ? IDLE_MARKS : IDLE_POLLS) &&
           (recorder_owner->state != EBB_AUTOPLAN_PLANNING ||
            ebb_background_planner_has_steps(&recorder_owner->planner));
}

/* Counts this instance's marks (or polls, without marks) since the recorder's owner last polled. */
static void count_idle_polls(ebb_autoplan *a, bool at_mark) {
    static uint64_t owner_polls;
    owner_polls += !recorder_owner || recorder_owner == a;
    a->idle_marks = a->owner_polls == owner_polls ? a->idle_marks + (at_mark || !a->marked) : 0;
    a->owner_polls = owner_polls;
}

/* Returns whether to start the planner. */
static bool decide(ebb_autoplan *a, bool at_mark) {
    if (a->state == EBB_AUTOPLAN_PLANNING && a->planner.done) {
        ebb_planner_message reply;
        ebb_compiled_plan *plan = ebb_background_planner_end(&a->planner, &reply);
        handle_reply(a, plan, &reply);
    } else if (a->state == EBB_AUTOPLAN_PLANNING && ebb_background_planner_has_steps(&a->planner)) {
        end_recording(a);
    }
    if (a->marked && !at_mark)
        return false;
    if (a->state == EBB_AUTOPLAN_RECORDING && recorder_owner == a)
        return prepare_request(a);
    if (a->state == EBB_AUTOPLAN_RECORDING) /* another instance has taken the recorder */
        end_recording(a);
    if (!may_record(a))
        return false;
    if (a->state == EBB_AUTOPLAN_RECORDING ||
        (a->state == EBB_AUTOPLAN_BACKOFF && should_record(a)) ||
        (a->state == EBB_AUTOPLAN_APPLYING && needs_new_plan(a)))
        begin_recording(a, at_mark);
    return false;
}

static unsigned timed_recording_id(void) {
    return recorder_owner && recorder_owner->hooks->time_work ? ebb_memory_recording_id() : 0;
}

/* `new_marks` is 1 for a mark that has not been counted yet. */
static bool advance(ebb_autoplan *a, bool at_mark, unsigned new_marks) {
    unsigned recording = timed_recording_id();
    if (!a->hooks->lock(a))
        return false;
    a->event_count += new_marks;
    a->recording.marks += new_marks;
    count_idle_polls(a, at_mark);
    if (new_marks && recorder_owner == a)
        ebb_map_put(&a->marking_threads, (uint64_t)ebb_own_tid(), 1);
    if (at_mark && !a->marked)
        handle_first_mark(a);
    if (a->has_new_ban)
        handle_ban(a);
    bool should_plan = a->state != EBB_AUTOPLAN_STANDBY && decide(a, at_mark);
    a->hooks->unlock(a);
    unsigned next = timed_recording_id();
    if (a->hooks->time_work && recording && next != recording)
        a->hooks->time_work(a, false);
    if (a->hooks->time_work && next && next != recording)
        a->hooks->time_work(a, true);
    return should_plan;
}

static void start_planner(ebb_autoplan *a) {
    if (a->hooks->collect_times)
        a->hooks->collect_times(a);
    if (!a->failures)
        set_no_plan_reason(a, "the program ended while its plan was being made");
    a->state = EBB_AUTOPLAN_PLANNING;
    a->request.last_order = ebb_memory_recording_last_order();
    ebb_background_planner_begin(&a->planner, &a->request);
    if (a->waits)
        ebb_background_planner_wait(&a->planner);
}

/* The lock's holder may be waiting for its GPU, and that GPU for work which this thread has yet to
 * queue. So a GPU skips the poll rather than block, unless the user asked to wait for planning. */
static bool acquire_shared_lock(const ebb_autoplan *a) {
    return !(a->device < 0 || a->waits ? pthread_mutex_lock : pthread_mutex_trylock)(&shared_lock);
}

void ebb_autoplan_poll(ebb_autoplan *a, bool at_mark) {
    bool idle = a->state == EBB_AUTOPLAN_STANDBY && !a->has_new_ban && !at_mark;
    if (!a->runtime || idle || !acquire_shared_lock(a))
        return;
    int saved_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (a->state != EBB_AUTOPLAN_DISABLED && advance(a, at_mark, at_mark)) {
        start_planner(a);
        advance(a, at_mark, 0);
    }
    pthread_mutex_unlock(&shared_lock);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
}

/* A running planner is left to exit by itself. */
void ebb_autoplan_disable(ebb_autoplan *a) {
    if (!a->runtime || a->state == EBB_AUTOPLAN_DISABLED)
        return;
    pthread_mutex_lock(&shared_lock);
    if (a->state != EBB_AUTOPLAN_DISABLED && a->hooks->lock(a)) {
        bool timing = recorder_owner == a && a->hooks->time_work;
        end_recording(a);
        install_plan(a, NULL);
        a->hooks->unlock(a);
        if (timing)
            a->hooks->time_work(a, false);
    }
    if (recorder_owner == a) {
        ebb_memory_recording_end();
        recorder_owner = NULL;
    }
    a->state = EBB_AUTOPLAN_DISABLED;
    pthread_mutex_unlock(&shared_lock);
}
