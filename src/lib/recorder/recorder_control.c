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
    uint64_t settings[EBB_SETTING_COUNT];
    uint64_t steps, recorded_steps, pauses, stats_order;
    ebb_gpu_set marked;     /* since the last step was counted */
    uint64_t skipped_steps; /* in this pause */
    int64_t paused_at_ns, paused_ns;
} control = {.lock = PTHREAD_MUTEX_INITIALIZER};

void ebb_recorder_control_init(const char *spool, int64_t began_ns, uint64_t step_limit) {
    control.spool = spool;
    control.output = spool ? ebb_own_output_path() : NULL;
    control.began_ns = began_ns;
    control.settings[EBB_SETTING_STEPS] = step_limit;
}

void ebb_recorder_on_flush(void (*flush)(void)) {
    control.flush = flush;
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
    control.pauses++;
    control.skipped_steps = 0;
    control.paused_at_ns = ebb_now_ns();
    ebb_pause_begin();
}

static void resume_now(void) {
    if (state() != EBB_RECORDER_PAUSED)
        return;
    ebb_pause_end(control.skipped_steps);
    control.paused_ns += ebb_now_ns() - control.paused_at_ns;
}

void ebb_recorder_skip_steps(uint64_t steps) {
    pthread_mutex_lock(&control.lock);
    control.settings[EBB_SETTING_RESUME_AT] = steps;
    pause_now();
    pthread_mutex_unlock(&control.lock);
}

static bool is_due(ebb_ctl_setting setting) {
    bool due = control.settings[setting] == control.steps;
    if (due)
        control.settings[setting] = 0;
    return due;
}

/* When GPUs are marked separately, a step is counted each time one of them is marked again. After
 * the first GPU mark, host-only marks do not count, or a busy host thread would use up the step
 * limit. */
static bool is_new_step(ebb_gpu_set gpus) {
    bool begins = !control.marked || control.marked & gpus;
    control.marked = begins ? gpus : control.marked | gpus;
    return begins;
}

/* A scheduled pause lies between the marks at its ends, so the steps on both sides are complete. */
static void count_step(ebb_gpu_set gpus) {
    bool recorded = state() == EBB_RECORDER_RECORDING;
    control.steps++;
    if (is_due(EBB_SETTING_RESUME_AT))
        resume_now();
    if (ebb_the_pause)
        control.skipped_steps++;
    else
        ebb_spool_put_now(EBB_EVENT_STEP, gpus, 0);
    ebb_spool_state writing = EBB_SPOOL_WRITING;
    if (recorded && ++control.recorded_steps == control.settings[EBB_SETTING_STEPS])
        atomic_compare_exchange_strong(&ebb_the_spool_state, &writing, EBB_SPOOL_FINISHED);
    if (is_due(EBB_SETTING_PAUSE_AT))
        pause_now();
}

void ebb_record_step(ebb_gpu_set gpus) {
    if (!control.spool) {
        ebb_spool_put_now(EBB_EVENT_STEP, gpus, 0);
        return;
    }
    pthread_mutex_lock(&control.lock);
    if (is_new_step(gpus))
        count_step(gpus);
    else if (!ebb_the_pause)
        ebb_spool_put_now(EBB_EVENT_STEP, gpus, 0);
    pthread_mutex_unlock(&control.lock);
}

/* Applies all of them or none. */
static void apply_settings(const ebb_ctl_value *values, ebb_ctl_reply *reply) {
    uint64_t resolved[EBB_SETTING_COUNT];
    for (size_t setting = 0; setting < EBB_SETTING_COUNT; setting++) {
        uint64_t past = setting == EBB_SETTING_STEPS ? control.recorded_steps : control.steps;
        resolved[setting] = values[setting].value + (values[setting].from_now ? past : 0);
        if (values[setting].given && resolved[setting] && resolved[setting] <= past) {
            snprintf(reply->error, sizeof reply->error,
                     "%s=%" PRIu64 " comes too late: it has %s %" PRIu64 " steps",
                     ebb_ctl_setting_names[setting], resolved[setting],
                     setting == EBB_SETTING_STEPS ? "recorded" : "made", past);
            return;
        }
    }
    for (size_t setting = 0; setting < EBB_SETTING_COUNT; setting++)
        if (values[setting].given)
            control.settings[setting] = resolved[setting];
}

static void run_command(const ebb_ctl_request *request, ebb_ctl_reply *reply) {
    bool restarts = request->command == EBB_CTL_RESUME || request->command == EBB_CTL_SET;
    if (restarts && state() >= EBB_RECORDER_FINISHED)
        snprintf(reply->error, sizeof reply->error, "its recording has stopped permanently, %s",
                 state() == EBB_RECORDER_FAILED ? "because the spool could not be written"
                                                : "at its step limit");
    else if (request->command == EBB_CTL_PAUSE)
        pause_now();
    else if (request->command == EBB_CTL_RESUME)
        resume_now();
    else if (request->command == EBB_CTL_SET)
        apply_settings(request->values, reply);
    else if (request->command == EBB_CTL_RESET && request->order <= ebb_the_spool_order)
        control.stats_order = EBB_MAX(control.stats_order, request->order);
}

void ebb_recorder_handle_request(const ebb_ctl_request *request, ebb_ctl_reply *reply) {
    void (*flush)(void) = control.flush;
    if (request->command == EBB_CTL_FLUSH && flush)
        flush();
    *reply = (ebb_ctl_reply){EBB_CONTROL_MAGIC, .pid = getpid(), control.began_ns};
    snprintf(reply->spool, sizeof reply->spool, "%s", control.spool);
    snprintf(reply->output, sizeof reply->output, "%s", control.output);
    pthread_mutex_lock(&control.lock);
    ebb_recorder_state before = state();
    run_command(request, reply);
    reply->state = state();
    reply->changed = request->command == EBB_CTL_SET ? !reply->error[0] : reply->state != before;
    reply->order = ebb_the_spool_order;
    reply->stats_order = control.stats_order;
    reply->steps = control.steps;
    reply->recorded_steps = control.recorded_steps;
    reply->pauses = control.pauses;
    reply->paused_ns =
        control.paused_ns + (ebb_the_pause ? ebb_now_ns() - control.paused_at_ns : 0);
    for (size_t setting = 0; setting < EBB_SETTING_COUNT; setting++)
        reply->settings[setting] = control.settings[setting];
    pthread_mutex_unlock(&control.lock);
}
