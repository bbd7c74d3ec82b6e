/* `ebbtide ctl status`: the state of each recorder, as text or JSON. */
#include "base/rank.h"
#include "tool/cli/commands/ctl.h"
#include "tool/report/output/terminal.h"

static int64_t setting_value(const ebb_ctl_reply *reply, ebb_ctl_setting setting) {
    return reply->settings[setting] ? (int64_t)reply->settings[setting] : -1;
}

void ebb_recorders_print(const ebb_ctl_calls *calls) {
    static const ebb_column columns[] = {
        {"", "Pid", EBB_CELL_COUNT},      {"", "Rank", EBB_CELL_COUNT},
        {"", "State", EBB_CELL_TEXT},     {"", "Steps", EBB_CELL_COUNT},
        {"", "Recorded", EBB_CELL_COUNT}, {"", "Records", EBB_CELL_COUNT},
        {"", "Paused", EBB_CELL_NS},      {"", "Limit", EBB_CELL_COUNT},
        {"", "Pause at", EBB_CELL_COUNT}, {"", "Resume at", EBB_CELL_COUNT},
        {"", "Recording", EBB_CELL_PATH},
    };
    ebb_table_list tables = {0};
    ebb_table *table = EBB_ADD_TABLE(&tables, "recorders", "Recorders", columns);
    EBB_EACH (call, *calls) {
        const ebb_ctl_reply *r = &call->reply;
        if (call->answered)
            EBB_ADD_ROW(table, EBB_NUMBER_CELL(call->address.pid),
                        ebb_optional_cell(call->address.id.rank),
                        EBB_TEXT_CELL(ebb_recorder_state_names[r->state]),
                        EBB_NUMBER_CELL(r->steps), EBB_NUMBER_CELL(r->recorded_steps),
                        EBB_NUMBER_CELL(r->order), ebb_optional_cell(r->pauses ? r->paused_ns : -1),
                        ebb_optional_cell(setting_value(r, EBB_SETTING_STEPS)),
                        ebb_optional_cell(setting_value(r, EBB_SETTING_PAUSE_AT)),
                        ebb_optional_cell(setting_value(r, EBB_SETTING_RESUME_AT)),
                        EBB_TEXT_CELL(r->output[0] ? r->output : NULL));
    }
    if (ebb_table_rows(table))
        ebb_print_line(stdout, "Recorders on %s", ebb_own_rank().host);
    ebb_print_table(table, false, SIZE_MAX, stdout);
    ebb_table_list_free(&tables);
}

void ebb_recorder_json(const ebb_ctl_call *call, yajl_gen json) {
    static const char *const setting_keys[EBB_SETTING_COUNT] = {"step_limit", "pause_at",
                                                                "resume_at"};
    const ebb_ctl_reply *r = &call->reply;
    bool known = call->answered;
    ebb_json_number(json, "pid", call->address.pid);
    ebb_json_number(json, "rank", call->address.id.rank);
    ebb_json_text(json, "error", ebb_call_succeeded(call) ? NULL : call->error.message);
    ebb_json_text(json, "state", known ? ebb_recorder_state_names[r->state] : NULL);
    ebb_json_text(json, "recording", r->output[0] ? r->output : NULL);
    ebb_json_text(json, "spool", known ? r->spool : NULL);
    ebb_json_number(json, "steps", known ? (int64_t)r->steps : -1);
    ebb_json_number(json, "recorded_steps", known ? (int64_t)r->recorded_steps : -1);
    ebb_json_number(json, "records", known ? (int64_t)r->order : -1);
    ebb_json_number(json, "pauses", known ? (int64_t)r->pauses : -1);
    ebb_json_number(json, "paused_ns", known ? r->paused_ns : -1);
    for (ebb_ctl_setting setting = 0; setting < EBB_SETTING_COUNT; setting++)
        ebb_json_number(json, setting_keys[setting], setting_value(r, setting));
}
