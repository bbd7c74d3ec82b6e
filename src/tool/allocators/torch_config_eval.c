#include "tool/allocators/torch_config_eval.h"

/* Ties between ordinary segments go by the addresses that the driver gives, which no one can
 * foresee. Expandable segments have no such ties. */
enum { ORDINARY_ERROR_PERCENT = 3, EXPANDABLE_ERROR_PERCENT = 1 };

ebb_torch_outcome ebb_config_trial_run(const ebb_config_trial *audition, uint64_t room_bytes) {
    ebb_torch_run run = audition->run;
    if (room_bytes <= audition->failed_bytes ||
        room_bytes < audition->added_room_bytes + EBB_MAX(run.headroom->load_bytes, 1))
        return (ebb_torch_outcome){0};
    run.capacity_bytes = room_bytes - audition->added_room_bytes;
    return ebb_torch_replay(&run);
}

/* A memory fraction refuses a request by the segment that it might need. */
static bool is_ample(const ebb_config_trial *audition, const ebb_torch_setting *setting,
                     uint64_t bytes) {
    return bytes >= setting->reserved_bytes && audition->run.config.fraction >= 1;
}

static bool is_clear(const ebb_config_trial *audition, const ebb_torch_setting *setting) {
    bool expandable = audition->run.config.expandable;
    uint64_t percent = expandable ? EXPANDABLE_ERROR_PERCENT : ORDINARY_ERROR_PERCENT;
    uint64_t room_bytes = audition->limit_bytes - audition->limit_bytes / 100 * percent;
    if (!is_ample(audition, setting, room_bytes) &&
        !ebb_config_trial_run(audition, room_bytes).finished)
        return false;
    ebb_config_trial reversed = *audition;
    reversed.run.rising = !audition->run.rising;
    return expandable || audition->run.resumes || audition->run.by_age ||
           ebb_config_trial_run(&reversed, room_bytes).finished;
}

void ebb_torch_setting_evaluate(const ebb_config_trial *audition, ebb_torch_setting *setting) {
    uint64_t limit_bytes = audition->limit_bytes;
    uint64_t peak_bytes = ebb_torch_replay(&audition->run).reserved_bytes;
    peak_bytes = EBB_MAX(peak_bytes, audition->run.headroom->load_bytes) +
                 EBB_MAX(audition->added_peak_bytes, audition->added_room_bytes);
    if (audition->run.resumes) /* the history may not show all that was cached */
        peak_bytes = EBB_MAX(peak_bytes, audition->run.headroom->peak_reserved_bytes);
    if (audition->failed_bytes >= peak_bytes && peak_bytes)
        peak_bytes = ebb_round_up(audition->failed_bytes + 1, 2 * EBB_MIB);
    setting->reserved_bytes = peak_bytes;
    setting->fits = !limit_bytes || is_ample(audition, setting, limit_bytes);
    if (!setting->fits) {
        ebb_torch_outcome outcome = ebb_config_trial_run(audition, limit_bytes);
        setting->fits = outcome.finished;
        if (outcome.finished)
            setting->flushes = EBB_MAX(outcome.flushes, (size_t)(peak_bytes > limit_bytes));
    }
    setting->fits_with_margin = setting->fits && (!limit_bytes || is_clear(audition, setting));
}

/* More room is not always better, so bisection finds a room that is enough, and perhaps not the
 * least. It keeps to the side of the limit that has been found. */
void ebb_torch_setting_find_min_capacity(const ebb_config_trial *audition,
                                         ebb_torch_setting *setting) {
    uint64_t load_bytes = audition->run.headroom->load_bytes, limit_bytes = audition->limit_bytes;
    uint64_t low_bytes = EBB_MAX(load_bytes + audition->added_room_bytes, audition->failed_bytes);
    uint64_t high_bytes = setting->reserved_bytes;
    if (!setting->fits) {
        low_bytes = EBB_MAX(low_bytes, limit_bytes);
        high_bytes = EBB_MAX(high_bytes, limit_bytes + 1);
    } else if (limit_bytes) {
        high_bytes = EBB_MIN(high_bytes, limit_bytes);
    }
    while (high_bytes > low_bytes + ebb_capacity_step_bytes(load_bytes)) {
        if (ebb_now_ns() >= audition->deadline_ns)
            return;
        uint64_t middle_bytes = low_bytes + (high_bytes - low_bytes) / 2;
        ebb_torch_outcome outcome = ebb_config_trial_run(audition, middle_bytes);
        if (!outcome.finished) {
            low_bytes = middle_bytes;
            continue;
        }
        /* It would have done the same in the room that it used. */
        uint64_t used_bytes = outcome.reserved_bytes + audition->added_room_bytes;
        high_bytes = used_bytes > low_bytes && audition->run.config.fraction >= 1 ? used_bytes
                                                                                  : middle_bytes;
    }
    setting->min_capacity_bytes = high_bytes;
}
