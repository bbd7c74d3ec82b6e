/* Showing the state of recorders. */
#include "base/rank.h"
#include "tool/cli/commands/ctl.h"
#include "tool/report/output/terminal.h"

static int64_t knob_of(const ebb_ctl_reply *reply, ebb_ctl_setting knob) {
    return reply->settings[knob] ? (int64_t)reply->settings[knob] : -1;
}

void ebb_recorders_print(const ebb_ctl_calls *errands) {
    static const ebb_column columns[] = {
        {"", "Pid", EBB_CELL_COUNT},       {"", "Rank", EBB_CELL_COUNT},
        {"", "State", EBB_CELL_TEXT},      {"", "Steps", EBB_CELL_COUNT},
        {"", "Recorded", EBB_CELL_COUNT},  {"", "Records", EBB_CELL_COUNT},
        {"", "Paused", EBB_CELL_NS},       {"", "Limit", EBB_CELL_COUNT},
        {"", "Pause at", EBB_CELL_COUNT},  {"", "Resume at", EBB_CELL_COUNT},
        {"", "Recording", EBB_CELL_PLACE},
    };
    ebb_sheets sheets = {0};
    ebb_sheet *sheet = EBB_SHEET(&sheets, "recorders", "Recorders", columns);
    EBB_EACH (errand, *errands) {
        const ebb_ctl_reply *r = &errand->reply;
        if (errand->answered)
            EBB_ROW(sheet, EBB_NUMBER_CELL(errand->address.pid),
                    ebb_known_cell(errand->address.id.rank),
                    EBB_TEXT_CELL(ebb_recorder_state_names[r->state]), EBB_NUMBER_CELL(r->steps),
                    EBB_NUMBER_CELL(r->recorded_steps), EBB_NUMBER_CELL(r->order),
                    ebb_known_cell(r->pauses ? r->paused_ns : -1),
                    ebb_known_cell(knob_of(r, EBB_SETTING_STEPS)),
                    ebb_known_cell(knob_of(r, EBB_SETTING_PAUSE_AT)),
                    ebb_known_cell(knob_of(r, EBB_SETTING_RESUME_AT)),
                    EBB_TEXT_CELL(r->output[0] ? r->output : NULL));
    }
    if (ebb_sheet_rows(sheet))
        ebb_print_line(stdout, "Recorders on %s", ebb_own_rank().host);
    ebb_print_sheet(sheet, false, SIZE_MAX, stdout);
    ebb_sheets_free(&sheets);
}

void ebb_recorder_json(const ebb_ctl_call *errand, yajl_gen json) {
    static const char *const knob_keys[EBB_SETTING_COUNT] = {"step_limit", "pause_at", "resume_at"};
    const ebb_ctl_reply *r = &errand->reply;
    bool known = errand->answered;
    ebb_json_number(json, "pid", errand->address.pid);
    ebb_json_number(json, "rank", errand->address.id.rank);
    ebb_json_text(json, "error", ebb_has_obeyed(errand) ? NULL : errand->error.message);
    ebb_json_text(json, "state", known ? ebb_recorder_state_names[r->state] : NULL);
    ebb_json_text(json, "recording", r->output[0] ? r->output : NULL);
    ebb_json_text(json, "spool", known ? r->spool : NULL);
    ebb_json_number(json, "steps", known ? (int64_t)r->steps : -1);
    ebb_json_number(json, "recorded_steps", known ? (int64_t)r->recorded_steps : -1);
    ebb_json_number(json, "records", known ? (int64_t)r->order : -1);
    ebb_json_number(json, "pauses", known ? (int64_t)r->pauses : -1);
    ebb_json_number(json, "paused_ns", known ? r->paused_ns : -1);
    for (ebb_ctl_setting knob = 0; knob < EBB_SETTING_COUNT; knob++)
        ebb_json_number(json, knob_keys[knob], knob_of(r, knob));
}
