/* The recorded setting is replayed from the recorded state. Any other must start from an empty
 * cache, where the initial blocks pack tightly, which makes it look better than it is. So the
 * recorded setting is also replayed from empty, and the difference is added to the others.
 * Expandable segments unmap old holes when memory is short, so they are charged only for what is
 * too small to unmap. */
#include "tool/allocators/torch_advice.h"

#include "base/parallel.h"
#include "tool/allocators/torch_config_eval.h"
#include "tool/allocators/torch_history_limits.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_SPLITS = 5, MIN_SAVING_PERCENT = 3, MIN_SAVING_BYTES = 32 << 20, TIE_PERCENT = 3 };

typedef struct {
    ebb_advice *advice;
    ebb_config_trial recorded, from_empty;
    char *kept;           /* the recorded options that are not varied */
    size_t tried;         /* settings so far */
    uint64_t stuck_bytes; /* initial free bytes that expandable segments may not get back */
} adviser;

static void propose(adviser *a, const char *options) {
    char *text = ebb_format("%s%s%s", a->kept, *a->kept && *options ? "," : "", options);
    ebb_torch_config config = ebb_torch_config_parse(text), *was = &a->recorded.run.config;
    if (config.expandable == was->expandable && config.max_split_bytes == was->max_split_bytes &&
        config.max_slack_bytes == was->max_slack_bytes &&
        config.collect_above == was->collect_above &&
        memcmp(config.divisions, was->divisions, sizeof config.divisions) == 0)
        free(text);
    else
        EBB_PUSH(a->advice->settings, {.text = text});
}

static void propose_split(adviser *a, uint64_t split_bytes, const char *more) {
    char *options = ebb_format("max_split_size_mb:%" PRIu64 "%s", split_bytes / EBB_MIB, more);
    propose(a, options);
    free(options);
}

/* Proposes max_split_size_mb at the powers of two just below the sizes that account for most
 * requested bytes. */
static void propose_splits(adviser *a) {
    const ebb_trace *trace = a->recorded.run.trace;
    uint64_t min_bytes = a->recorded.run.config.large_segment_bytes + EBB_MIB, weights[64] = {0};
    EBB_EACH (block, trace->blocks)
        if (block->size_bytes >= min_bytes)
            weights[63 - __builtin_clzll(block->size_bytes)] += block->size_bytes;
    for (size_t power = 64; power-- > 0;) {
        size_t heavier = 0;
        for (size_t i = 0; i < 64; i++)
            heavier += weights[i] > weights[power] || (weights[i] == weights[power] && i < power);
        if (weights[power] && heavier < MAX_SPLITS)
            propose_split(a, EBB_MAX(UINT64_C(1) << power, min_bytes), "");
    }
}

/* Combines the best max_split_size_mb with the options that let more requests share a block. */
static void propose_pairs(adviser *a) {
    uint64_t split_bytes = 0, min_bytes = UINT64_MAX;
    EBB_EACH (setting, a->advice->settings) {
        uint64_t bytes = ebb_torch_config_parse(setting->text).max_split_bytes;
        if (bytes != UINT64_MAX && setting->min_capacity_bytes &&
            setting->min_capacity_bytes < min_bytes) {
            min_bytes = setting->min_capacity_bytes;
            split_bytes = bytes;
        }
    }
    if (!split_bytes)
        return;
    if (a->recorded.run.config.large_segment_bytes < 512 * EBB_MIB)
        propose_split(a, split_bytes, ",max_non_split_rounding_mb:512");
    propose_split(a, split_bytes, ",roundup_power2_divisions:8");
}

static ebb_config_trial trial_for(const adviser *a, const ebb_torch_setting *setting) {
    if (setting == a->advice->settings.at)
        return a->recorded;
    ebb_config_trial trial = a->from_empty;
    trial.run.config = ebb_torch_config_parse(setting->text);
    if (trial.run.config.expandable && !a->recorded.run.config.expandable)
        trial.added_capacity_bytes = EBB_MIN(trial.added_capacity_bytes, a->stuck_bytes);
    return trial;
}

static void evaluate_one(void *context, size_t index) {
    const adviser *a = context;
    ebb_torch_setting *setting = &a->advice->settings.at[index];
    ebb_config_trial trial = trial_for(a, setting);
    ebb_torch_setting_evaluate(&trial, setting);
}

static void minimize_one(void *context, size_t index) {
    const adviser *a = context;
    ebb_torch_setting *setting = &a->advice->settings.at[index];
    ebb_config_trial trial = trial_for(a, setting);
    ebb_torch_setting_find_min_capacity(&trial, setting);
}

static void measure_one(void *context, size_t index) {
    const adviser *a = context;
    if (ebb_now_ns() >= a->from_empty.deadline_ns)
        return;
    evaluate_one(context, a->tried + index);
    minimize_one(context, a->tried + index);
}

/* Measures the settings that are new, and drops those for which no time was left. */
static void measure(adviser *a) {
    ebb_torch_setting *settings = a->advice->settings.at;
    ebb_parallel(a->advice->settings.count - a->tried, measure_one, a);
    for (size_t i = a->tried; i < a->advice->settings.count; i++)
        if (settings[i].reserved_bytes)
            settings[a->tried++] = settings[i];
        else
            free(settings[i].text);
    a->advice->settings.count = a->tried;
}

static uint64_t excess_bytes(uint64_t bytes, uint64_t over_bytes) {
    return bytes > over_bytes ? bytes - over_bytes : 0;
}

/* Measures the bias of starting from empty, and corrects the settings tried so far. False if time
 * ran out. */
static bool calibrate(adviser *a) {
    const ebb_torch_setting *first = a->advice->settings.at;
    ebb_config_trial *from_empty = &a->from_empty;
    ebb_torch_setting control = {0};
    if (ebb_now_ns() >= from_empty->deadline_ns && !from_empty->run.trace->history.initial_blocks)
        return false;
    ebb_torch_setting_evaluate(from_empty, &control);
    ebb_torch_setting_find_min_capacity(from_empty, &control);
    from_empty->added_peak_bytes = excess_bytes(first->reserved_bytes, control.reserved_bytes);
    for (size_t i = 1; from_empty->added_peak_bytes && i < a->tried; i++)
        evaluate_one(a, i);
    if (!control.min_capacity_bytes)
        return false;
    from_empty->added_capacity_bytes =
        excess_bytes(first->min_capacity_bytes, control.min_capacity_bytes);
    /* A setting that changes nothing must not seem to help. */
    while (!first->fits && ebb_config_trial_run(from_empty, from_empty->limit_bytes).finished)
        from_empty->added_capacity_bytes += ebb_capacity_step_bytes(a->advice->load_bytes);
    for (size_t i = 1; from_empty->added_capacity_bytes && a->stuck_bytes && i < a->tried; i++) {
        a->advice->settings.at[i] = (ebb_torch_setting){.text = a->advice->settings.at[i].text};
        evaluate_one(a, i);
        minimize_one(a, i);
    }
    return true;
}

static size_t count_options(const ebb_torch_setting *setting) {
    size_t count = 0;
    for (const char *at = setting->text; *at; at++)
        count += *at == ':';
    return count;
}

static uint64_t needed_bytes(const ebb_torch_setting *setting) {
    return setting->min_capacity_bytes ? setting->min_capacity_bytes : setting->reserved_bytes;
}

/* Compares two settings that fit. If neither has a safe margin, the one that needs less wins. */
static int best_first(const ebb_torch_setting *a, const ebb_torch_setting *b) {
    EBB_ORDER_BY(b->fits_with_margin, a->fits_with_margin);
    if (!a->fits_with_margin)
        EBB_ORDER_BY(needed_bytes(a), needed_bytes(b));
    EBB_ORDER_BY(a->flushes > 0, b->flushes > 0);
    EBB_ORDER_BY(count_options(a), count_options(b));
    EBB_ORDER_BY(a->flushes, b->flushes);
    return EBB_COMPARE(a->reserved_bytes, b->reserved_bytes);
}

static const ebb_torch_setting *choose(const ebb_advice *advice) {
    const ebb_torch_setting *first = advice->settings.at, *best = NULL;
    if (advice->limit_bytes && first->fits)
        return first;
    uint64_t max_bytes = UINT64_MAX;
    if (!advice->limit_bytes) {
        EBB_EACH (setting, advice->settings)
            max_bytes = EBB_MIN(max_bytes, needed_bytes(setting));
        max_bytes += max_bytes / 100 * TIE_PERCENT;
        uint64_t min_saving_bytes =
            EBB_MAX(needed_bytes(first) / 100 * MIN_SAVING_PERCENT, MIN_SAVING_BYTES);
        max_bytes = EBB_MIN(max_bytes, excess_bytes(needed_bytes(first), min_saving_bytes));
    }
    EBB_EACH (setting, advice->settings)
        if (setting != first && setting->fits && needed_bytes(setting) <= max_bytes &&
            (!best || best_first(setting, best) < 0))
            best = setting;
    return best;
}

static bool is_from_windows(const ebb_trace *trace) {
    EBB_EACH (block, trace->blocks)
        if (block->site != EBB_NONE && ebb_has_gpu_data(trace->origin.source))
            return strchr(ebb_name(&trace->names, block->site), '\\');
    return false;
}

static void try_settings(adviser *a) {
    ebb_advice *advice = a->advice;
    const ebb_torch_config *recorded = &a->recorded.run.config;
    if (!advice->on_windows && !recorded->expandable)
        propose(a, "expandable_segments:True");
    ebb_parallel(a->tried = advice->settings.count, evaluate_one, a);
    ebb_parallel(a->tried, minimize_one, a);
    if (!calibrate(a) || ebb_is_history_short(a->recorded.run.trace))
        return;
    propose(a, "");
    if (recorded->expandable)
        propose(a, "expandable_segments:True");
    propose_splits(a);
    propose(a, "roundup_power2_divisions:4");
    propose(a, "roundup_power2_divisions:16");
    if (recorded->fraction < 1 && recorded->collect_above == 0) /* else it does nothing */
        propose(a, "garbage_collection_threshold:0.8");
    measure(a);
    propose_pairs(a);
    measure(a);
}

void ebb_advise(const ebb_trace *trace, uint64_t limit_bytes, int64_t deadline_ns,
                ebb_advice *advice) {
    static const char *const varied[] = {"expandable_segments", "max_split_size_mb",
                                         "max_non_split_rounding_mb", "roundup_power2_divisions",
                                         NULL};
    *advice = (ebb_advice){.limit_bytes = limit_bytes};
    if ((!ebb_has_gpu_data(trace->origin.source) && trace->origin.source != EBB_SOURCE_ACCESSES) ||
        ebb_is_profiled_host(trace) || ebb_is_snapshot_without_history(trace) ||
        (ebb_is_history_short(trace) && !ebb_last_oom(&trace->history)))
        return;
    ebb_headroom headroom;
    ebb_headroom_find(trace, &headroom);
    advice->limit_bytes = limit_bytes ? limit_bytes : headroom.room_bytes;
    advice->load_bytes = headroom.load_bytes;
    advice->on_windows = is_from_windows(trace);
    const char *text = trace->history.settings;
    ebb_config_trial recorded = {ebb_torch_as_recorded(trace), advice->limit_bytes,
                                 .deadline_ns = deadline_ns};
    recorded.run.headroom = &headroom;
    recorded.run.retries = true;
    adviser a = {advice, recorded, recorded, .kept = ebb_torch_config_without(text, varied)};
    a.stuck_bytes = ebb_initial_stuck_bytes(trace, &recorded.run.config);
    a.from_empty.run.resumes = false;
    a.recorded.failed_bytes = headroom.room_bytes;
    EBB_PUSH(advice->settings, {.text = ebb_torch_config_without(text, (const char *[]){NULL})});
    try_settings(&a);
    advice->timed_out = ebb_now_ns() >= deadline_ns;
    if (!advice->limit_bytes &&
        !advice->settings.at->min_capacity_bytes) /* compares like with like */
        EBB_EACH (setting, advice->settings)
            setting->min_capacity_bytes = 0;
    advice->best = choose(advice);
    free(a.kept);
    ebb_headroom_free(&headroom);
}

void ebb_advice_free(ebb_advice *advice) {
    EBB_EACH (setting, advice->settings)
        free(setting->text);
    free(advice->settings.at);
    *advice = (ebb_advice){0};
}
