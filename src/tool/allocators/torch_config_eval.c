#include "tool/allocators/torch_config_eval.h"

/* Ties between non-expandable segments are broken by driver addresses, which cannot be predicted.
 * Expandable segments have no such ties. */
enum { ORDINARY_ERROR_PERCENT = 3, EXPANDABLE_ERROR_PERCENT = 1 };

ebb_torch_outcome ebb_config_trial_run(const ebb_config_trial *trial, uint64_t room_bytes) {
    ebb_torch_run run = trial->run;
    if (room_bytes <= trial->failed_bytes ||
        room_bytes < trial->added_capacity_bytes + EBB_MAX(run.headroom->load_bytes, 1))
        return (ebb_torch_outcome){0};
    run.capacity_bytes = room_bytes - trial->added_capacity_bytes;
    return ebb_torch_replay(&run);
}

/* A memory fraction refuses a request by the size of the segment that it might need, so the peak
 * alone does not decide. */
static bool fits_without_flush(const ebb_config_trial *trial, const ebb_torch_setting *setting,
                               uint64_t bytes) {
    return bytes >= setting->reserved_bytes && trial->run.config.fraction >= 1;
}

static bool fits_with_margin(const ebb_config_trial *trial, const ebb_torch_setting *setting) {
    bool expandable = trial->run.config.expandable;
    uint64_t percent = expandable ? EXPANDABLE_ERROR_PERCENT : ORDINARY_ERROR_PERCENT;
    uint64_t room_bytes = trial->limit_bytes - trial->limit_bytes / 100 * percent;
    if (!fits_without_flush(trial, setting, room_bytes) &&
        !ebb_config_trial_run(trial, room_bytes).finished)
        return false;
    ebb_config_trial reversed = *trial;
    reversed.run.rising = !trial->run.rising;
    return expandable || trial->run.resumes || trial->run.by_age ||
           ebb_config_trial_run(&reversed, room_bytes).finished;
}

void ebb_torch_setting_evaluate(const ebb_config_trial *trial, ebb_torch_setting *setting) {
    uint64_t limit_bytes = trial->limit_bytes;
    uint64_t peak_bytes = ebb_torch_replay(&trial->run).reserved_bytes;
    peak_bytes = EBB_MAX(peak_bytes, trial->run.headroom->load_bytes) +
                 EBB_MAX(trial->added_peak_bytes, trial->added_capacity_bytes);
    if (trial->run.resumes) /* the history may not show all that was cached */
        peak_bytes = EBB_MAX(peak_bytes, trial->run.headroom->peak_reserved_bytes);
    if (trial->failed_bytes >= peak_bytes && peak_bytes)
        peak_bytes = ebb_round_up(trial->failed_bytes + 1, 2 * EBB_MIB);
    setting->reserved_bytes = peak_bytes;
    setting->fits = !limit_bytes || fits_without_flush(trial, setting, limit_bytes);
    if (!setting->fits) {
        ebb_torch_outcome outcome = ebb_config_trial_run(trial, limit_bytes);
        setting->fits = outcome.finished;
        if (outcome.finished)
            setting->flushes = EBB_MAX(outcome.flushes, (size_t)(peak_bytes > limit_bytes));
    }
    setting->fits_with_margin = setting->fits && (!limit_bytes || fits_with_margin(trial, setting));
}

/* A larger capacity is not always better, so bisection finds one that works, and maybe not the
 * smallest. The result stays on the same side of the limit as `fits`. */
void ebb_torch_setting_find_min_capacity(const ebb_config_trial *trial,
                                         ebb_torch_setting *setting) {
    uint64_t load_bytes = trial->run.headroom->load_bytes, limit_bytes = trial->limit_bytes;
    uint64_t low_bytes = EBB_MAX(load_bytes + trial->added_capacity_bytes, trial->failed_bytes);
    uint64_t high_bytes = setting->reserved_bytes;
    if (!setting->fits) {
        low_bytes = EBB_MAX(low_bytes, limit_bytes);
        high_bytes = EBB_MAX(high_bytes, limit_bytes + 1);
    } else if (limit_bytes) {
        high_bytes = EBB_MIN(high_bytes, limit_bytes);
    }
    while (high_bytes > low_bytes + ebb_capacity_step_bytes(load_bytes)) {
        if (ebb_now_ns() >= trial->deadline_ns)
            return;
        uint64_t middle_bytes = low_bytes + (high_bytes - low_bytes) / 2;
        ebb_torch_outcome outcome = ebb_config_trial_run(trial, middle_bytes);
        if (!outcome.finished) {
            low_bytes = middle_bytes;
            continue;
        }
        /* The replay would be identical with only the capacity that it used. */
        uint64_t used_bytes = outcome.reserved_bytes + trial->added_capacity_bytes;
        high_bytes =
            used_bytes > low_bytes && trial->run.config.fraction >= 1 ? used_bytes : middle_bytes;
    }
    setting->min_capacity_bytes = high_bytes;
}
