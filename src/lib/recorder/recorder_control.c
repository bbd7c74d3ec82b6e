#include "lib/recorder/recorder_control.h"

#include "lib/recorder/pause.h"
#include "lib/recorder/recorder.h"
#include "lib/recorder/spool_writer.h"
#include "protocol/control/recorder_id.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static struct {
    const char *spool, *output;
    int64_t began_ns;
    void (*_Atomic flush)(void);
    pthread_mutex_t lock; /* for the rest */
    uint64_t knobs[EBB_SETTING_COUNT];
    uint64_t steps, recorded_steps, pauses, stats_order;
    ebb_gpu_set marked;     /* since the last step was counted */
    uint64_t skipped_steps; /* in this pause */
    int64_t paused_at_ns, paused_ns;
} steering = {.lock = PTHREAD_MUTEX_INITIALIZER};

void ebb_recorder_control_init(const char *spool, int64_t began_ns, uint64_t step_limit) {
    steering.spool = spool;
    steering.output = spool ? ebb_own_output_path() : NULL;
    steering.began_ns = began_ns;
    steering.knobs[EBB_SETTING_STEPS] = step_limit;
}

void ebb_recorder_on_flush(void (*flush)(void)) {
    steering.flush = flush;
}

static ebb_recorder_state state(void) {
    ebb_spool_state spool = ebb_the_spool_state;
    if (spool != EBB_SPOOL_WRITING)
        return spool == EBB_SPOOL_FAILED ? EBB_RECORDER_FAILED : EBB_RECORDER_FINISHED;
    return ebb_the_pause ? EBB_RECORDER_PAUSED : EBB_RECORDER_RECORDING;
}

static void pause_now(void) {
    if (state() != EBB_RECORDER_RECORDING)
        return;
    steering.pauses++;
    steering.skipped_steps = 0;
    steering.paused_at_ns = ebb_now_ns();
    ebb_pause_begin();
}

static void resume_now(void) {
    if (state() != EBB_RECORDER_PAUSED)
        return;
    ebb_pause_end(steering.skipped_steps);
    steering.paused_ns += ebb_now_ns() - steering.paused_at_ns;
}

void ebb_recorder_skip_steps(uint64_t steps) {
    pthread_mutex_lock(&steering.lock);
    steering.knobs[EBB_SETTING_RESUME_AT] = steps;
    pause_now();
    pthread_mutex_unlock(&steering.lock);
}

static bool is_due(ebb_ctl_setting knob) {
    bool due = steering.knobs[knob] == steering.steps;
    if (due)
        steering.knobs[knob] = 0;
    return due;
}

/* Where each GPU is marked apart, a step is counted when one of them comes round again. Once
 * any is, marks for the host alone do not count, or a busy host thread would end a GPU's steps. */
static bool begins_round(ebb_gpu_set gpus) {
    bool begins = !steering.marked || steering.marked & gpus;
    steering.marked = begins ? gpus : steering.marked | gpus;
    return begins;
}

/* A pause that is set for a step lies inside the marks at its ends, so the steps on both sides of
 * it are whole. */
static void pass_mark(ebb_gpu_set gpus) {
    bool recorded = state() == EBB_RECORDER_RECORDING;
    steering.steps++;
    if (is_due(EBB_SETTING_RESUME_AT))
        resume_now();
    if (ebb_the_pause)
        steering.skipped_steps++;
    else
        ebb_spool_put_now(EBB_EVENT_STEP, gpus, 0);
    ebb_spool_state writing = EBB_SPOOL_WRITING;
    if (recorded && ++steering.recorded_steps == steering.knobs[EBB_SETTING_STEPS])
        atomic_compare_exchange_strong(&ebb_the_spool_state, &writing, EBB_SPOOL_FINISHED);
    if (is_due(EBB_SETTING_PAUSE_AT))
        pause_now();
}

void ebb_record_step(ebb_gpu_set gpus) {
    if (!steering.spool) {
        ebb_spool_put_now(EBB_EVENT_STEP, gpus, 0);
        return;
    }
    pthread_mutex_lock(&steering.lock);
    if (begins_round(gpus))
        pass_mark(gpus);
    else if (!ebb_the_pause)
        ebb_spool_put_now(EBB_EVENT_STEP, gpus, 0);
    pthread_mutex_unlock(&steering.lock);
}

/* All of them or none. */
static void turn_knobs(const ebb_ctl_value *turns, ebb_ctl_reply *reply) {
    uint64_t values[EBB_SETTING_COUNT];
    for (size_t knob = 0; knob < EBB_SETTING_COUNT; knob++) {
        uint64_t past = knob == EBB_SETTING_STEPS ? steering.recorded_steps : steering.steps;
        values[knob] = turns[knob].value + (turns[knob].from_now ? past : 0);
        if (turns[knob].given && values[knob] && values[knob] <= past) {
            snprintf(reply->error, sizeof reply->error,
                     "%s=%" PRIu64 " comes too late: it has %s %" PRIu64 " steps",
                     ebb_ctl_setting_names[knob], values[knob],
                     knob == EBB_SETTING_STEPS ? "recorded" : "made", past);
            return;
        }
    }
    for (size_t knob = 0; knob < EBB_SETTING_COUNT; knob++)
        if (turns[knob].given)
            steering.knobs[knob] = values[knob];
}

static void obey(const ebb_ctl_request *request, ebb_ctl_reply *reply) {
    bool restarts = request->command == EBB_CTL_RESUME || request->command == EBB_CTL_SET;
    if (restarts && state() >= EBB_RECORDER_FINISHED)
        snprintf(reply->error, sizeof reply->error, "its recording has stopped for good, %s",
                 state() == EBB_RECORDER_FAILED ? "since the spool could not be written"
                                                : "after the steps that were asked for");
    else if (request->command == EBB_CTL_PAUSE)
        pause_now();
    else if (request->command == EBB_CTL_RESUME)
        resume_now();
    else if (request->command == EBB_CTL_SET)
        turn_knobs(request->turns, reply);
    else if (request->command == EBB_CTL_RESET && request->order <= ebb_the_spool_order)
        steering.stats_order = EBB_MAX(steering.stats_order, request->order);
}

void ebb_recorder_handle_request(const ebb_ctl_request *request, ebb_ctl_reply *reply) {
    void (*flush)(void) = steering.flush;
    if (request->command == EBB_CTL_FLUSH && flush)
        flush();
    *reply = (ebb_ctl_reply){EBB_CONTROL_MAGIC, .pid = getpid(), steering.began_ns};
    snprintf(reply->spool, sizeof reply->spool, "%s", steering.spool);
    snprintf(reply->output, sizeof reply->output, "%s", steering.output);
    pthread_mutex_lock(&steering.lock);
    ebb_recorder_state before = state();
    obey(request, reply);
    reply->state = state();
    reply->changed = request->command == EBB_CTL_SET ? !reply->error[0] : reply->state != before;
    reply->order = ebb_the_spool_order;
    reply->stats_order = steering.stats_order;
    reply->steps = steering.steps;
    reply->recorded_steps = steering.recorded_steps;
    reply->pauses = steering.pauses;
    reply->paused_ns =
        steering.paused_ns + (ebb_the_pause ? ebb_now_ns() - steering.paused_at_ns : 0);
    for (size_t knob = 0; knob < EBB_SETTING_COUNT; knob++)
        reply->settings[knob] = steering.knobs[knob];
    pthread_mutex_unlock(&steering.lock);
}
